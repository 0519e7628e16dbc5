// Hiding and showing a batch, and launching a kernel on one.
#include "core/batching.h"

#include "core/views.h"

namespace tinydnn {
namespace {

Storage* holder_of(Level level, Storage* storage) {
  while (storage && !(storage->batch && storage->batch->level == level))
    storage = storage->origin.get();
  return storage;
}

// The same chain of batches, without the link `holder`.
std::shared_ptr<Storage> without(const Storage& holder, const Storage& storage) {
  if (&storage == &holder) return holder.origin;
  const auto rest = without(holder, *storage.origin);
  return storage.batch ? Storage::over(rest, *storage.batch) : rest;
}

Array copied(const Array& x) {
  const Array copy = Array::empty(x.dense_as(x.dtype));
  launch(Kernel::named("copy"), {&copy}, {&x});
  return copy;
}

}  // namespace

bool Batching::is_running(Level level) const {
  return std::ranges::count(running, level, &Running::level);
}

std::vector<Level> levels_of(const Array& x) {
  std::vector<Level> levels;
  for (const Storage* storage = x.storage.get(); storage->origin; storage = storage->origin.get())
    if (storage->batch && storage->batch->level.id) levels.push_back(storage->batch->level);
  return levels;
}

Array hide_batch(const Array& x, Level level) {
  if (!x.rank() || x.shape[0] != level.size || holder_of(level, x.storage.get()))
    fail("vmap", "shape ", x.shape, " does not start with a batch of ", level.size);
  restore_order(x);
  const Layout sample{
      {x.shape.begin() + 1, x.shape.end()}, {x.strides.begin() + 1, x.strides.end()}, x.dtype};
  const Batch batch{level, x.strides[0] * size_of(x.dtype)};
  return {sample, Storage::over(x.storage, batch), x.offset, x.tag};
}

Array show_batch(const Array& x, Level level) {
  const Storage* holder = holder_of(level, x.storage.get());
  if (holder && x.storage->reordered()) return show_batch(copied(x), level);
  Array shown = unsqueeze(x, 0);
  if (!holder) return shown;
  shown.shape[0] = level.size;
  shown.strides[0] = holder->batch->stride / size_of(x.dtype);
  shown.storage = without(*holder, *x.storage);
  return shown;
}

void make_batched(const char* op, const Array& x, Level level) {
  if (holder_of(level, x.storage.get())) return;
  Storage* slot = holder_of({}, x.storage.get());
  if (!slot || slot->batch->born < level.id || slot->is_shared())
    fail(op,
         "under vmap, the samples' different values cannot be written into one tensor of shape ",
         x.shape, "; use an op that is not in place, or pass that tensor to vmap too (for ",
         "BatchNorm's statistics, see func.replace_all_batch_norm_modules_)");
  const std::shared_ptr<Storage> old = slot->origin;
  const int64_t count = old->bytes / size_of(x.dtype);
  const Array all = Array::empty({level.size, count}, x.dtype);
  const Array one{Layout::contiguous({count}, x.dtype), old};
  if (old->writes) launch(Kernel::named("copy"), {&all}, {&one});
  all.storage->version() = old->version();
  all.storage->batch->born = slot->batch->born;
  slot->origin = all.storage;
  slot->batch = {level, old->bytes};
}

bool launch_batched(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
                    const Dims& attributes, const Scalars& scalars) {
  const char* op = kernel.op(attributes);
  // One level at a time, the innermost first. The call that results sees to the others.
  Level level;
  for (const Operands* side : {&outputs, &inputs})
    for (const Array* x : *side)
      if (x && x->storage->origin)
        for (const Level each : levels_of(*x)) level = std::max(level, each);
  if (!batching.is_running(level) && !batching.in_backward)
    fail(op, "a tensor has escaped from vmap; return it from the mapped function instead");
  // All samples draw from one generator.
  for (int i = 0; i < (kernel.draws ? 1 : outputs.size()); ++i)
    if (outputs[i]) make_batched(op, *outputs[i], level);
  if (level.size == 0) return true;

  std::vector<Array> shown;
  shown.reserve(outputs.size() + inputs.size());
  Operands written, read;
  for (const Array* x : outputs)
    written.push_back(x ? &shown.emplace_back(show_batch(*x, level)) : nullptr);
  for (const Array* x : inputs) {
    read.push_back(x ? &shown.emplace_back(show_batch(*x, level)) : nullptr);
    if (!x) continue;
    Array& input = shown.back();
    while (kernel.broadcasts && input.rank() < written[0]->rank()) input = unsqueeze(input, 1);
    // The caller has looked for overlap within one sample only.
    if (written[0]->overlaps(input) && !written[0]->same_elements(input)) input = copied(input);
  }
  return (kernel.broadcasts ? static_cast<decltype(batching_rule)>(launch) : batching_rule)(
      kernel, written, read, attributes, scalars);
}

}  // namespace tinydnn
