// Replaying a program.
#include "core/program.h"

#include <span>
#include <utility>

#include "core/timeline.h"

namespace tinydnn {

int Program::add_input(Use use) {
  blocks_.push_back({{}, use});
  return int(inputs_++);
}

int Program::add_held(const Array& array, Use use) {
  restore_order(array);
  const Layout bytes = Layout::contiguous({array.storage->bytes}, DType::UInt8);
  blocks_.push_back({{bytes, array.storage}, use});
  return int(blocks_.size()) - 1;
}

int Program::add_fresh(int64_t bytes, const std::optional<Reordering>& reordering) {
  blocks_.push_back({{}, {}, bytes, reordering});
  return int(blocks_.size()) - 1;
}

std::shared_ptr<const Plan> Program::plan(const Kernel& kernel,
                                          const std::vector<std::optional<Layout>>& operands,
                                          const Dims& attributes) {
  OperandLayouts layouts;
  for (const auto& layout : operands) layouts.push_back(layout ? &*layout : nullptr);
  auto found = plan_for(kernel, layouts, attributes);
  return found->run ? found : nullptr;
}

void Program::add_step(Step step) {
  Planned planned;
  std::vector<std::optional<Layout>> layouts;
  for (const auto& place : step.operands) {
    layouts.push_back(place ? std::optional(place->layout) : std::nullopt);
    planned.addresses.emplace_back(place ? place->block : -1,
                                   place ? place->offset * size_of(place->layout.dtype) : 0);
  }
  planned.plan = plan(*step.kernel, layouts, step.attributes);
  if (!planned.plan) fail("compile", step.kernel->name, " declined its operands");
  if (step.keeps) planned.kept.operand = step.kernel->index(step.kernel->keeps);
  step.operands = {};
  planned.step = std::move(step);
  steps_.push_back(std::move(planned));
}

// The steps were reordered and fused on the understanding that blocks are apart.
bool Program::shares_written_memory(const std::vector<Array>& inputs) const {
  struct Range {
    const std::byte *start, *end;
    bool written;
  };
  SmallVector<Range, 64> ranges;
  for (const Array& x : inputs)
    ranges.push_back(
        {x.data(), x.data() + x.extent() * size_of(x.dtype), blocks_[ranges.size()].use.written});
  for (const Block& block : blocks_)
    if (const Array& held = block.array; held.storage)
      ranges.push_back({held.data(), held.data() + held.bytes(), block.use.written});
  for (const Range& input : std::span(ranges.begin(), inputs_))
    for (const Range* other = &input + 1; other != ranges.end(); ++other)
      if ((input.written || other->written) && input.start < other->end && other->start < input.end)
        return true;
  return false;
}

bool Program::watched_arrays_changed() {
  int64_t writes = 0;
  bool unseen = false;
  for (const Block& block : blocks_) {
    if (!block.use.watched) continue;
    writes += block.array.storage->memory().writes;
    unseen |= block.array.storage->is_shared();
  }
  return std::exchange(watched_writes_, writes) != writes || unseen;
}

void Program::execute(const double* numbers, bool setup) {
  SmallVector<std::byte*, 24> data;
  for (Planned& planned : steps_) {
    const Step& step = planned.step;
    if (step.setup && !setup) continue;
    data.clear();
    for (const auto& [block, bytes] : planned.addresses)
      data.push_back(block < 0 ? nullptr : starts_[block] + bytes);
    planned.kept.valid &= !setup;
    const Span span(Activity::Kernel, step.name.c_str(), planned.plan->name, step.fused.c_str());
    planned.plan->run(data.begin(), {numbers + step.first_scalar, &planned.kept});
  }
}

std::optional<std::vector<Array>> Program::run(const std::vector<Array>& inputs,
                                               const std::vector<double>& numbers) {
  if (inputs.size() != inputs_) fail("compile", "expected ", inputs_, " inputs");
  for (const Array& input : inputs) restore_order(input);
  if (busy_ || shares_written_memory(inputs)) return std::nullopt;

  static const std::string implementation = "program";
  const Span span(Activity::Replay, "replay", implementation);
  std::vector<std::shared_ptr<Storage>> fresh(blocks_.size());
  auto array_of = [&](size_t i) -> const Array& {
    return i < inputs_ ? inputs[i] : blocks_[i].array;
  };
  starts_.resize(blocks_.size());
  for (size_t i = 0; i < blocks_.size(); ++i) {
    const Block& block = blocks_[i];
    if (block.fresh_bytes >= 0) {
      fresh[i] = Storage::allocate(block.fresh_bytes);
      starts_[i] = fresh[i]->data;
      if (block.reordering) fresh[i] = Storage::over(fresh[i], block.reordering);
      fresh[i]->version = 1;
      continue;
    }
    const Array& array = array_of(i);
    if (block.use.written) check_writable("compile", array);
    starts_[i] = array.data();
  }
  for (size_t i = 0; i < blocks_.size(); ++i) {
    if (!blocks_[i].use.written) continue;
    Storage& storage = *array_of(i).storage;
    storage.note_write();
    storage.version -= !blocks_[i].use.versioned;
  }

  const bool setup = watched_arrays_changed();
  std::exception_ptr error;
  busy_ = true;
  run_long([&] {
    try {
      execute(numbers.data(), setup);
    } catch (...) {
      error = std::current_exception();
    }
  });
  busy_ = false;
  if (error) {
    watched_writes_ = -1;  // the setup may not have finished
    std::rethrow_exception(error);
  }

  std::vector<Array> results;
  results.reserve(results_.size());
  for (const auto& [block, offset, layout] : results_)
    results.push_back(fresh[block] ? Array{layout, fresh[block], offset}
                                   : array_of(block).viewed(layout, offset));
  return results;
}

}  // namespace tinydnn
