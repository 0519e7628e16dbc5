// Launching kernels, and the plan cache: bounded, least recently used first out.
#include "core/launch.h"

#include <list>
#include <unordered_map>
#include <utility>

#include "core/batching.h"
#include "core/cpu.h"
#include "core/queue.h"
#include "core/threads.h"
#include "core/timeline.h"

namespace tinydnn {
namespace {

constexpr size_t kMostPlans = 1024;

using Key = SmallVector<int64_t, 48>;

struct HashKey {
  size_t operator()(const Key& key) const { return hash_of(key); }
};

struct Cache {
  // Shared, because another thread may evict a plan while it runs.
  using Entry = std::pair<Key, std::shared_ptr<const Planned>>;
  std::list<Entry> recent;
  std::unordered_map<Key, std::list<Entry>::iterator, HashKey> index;
  int64_t made = 0;

  template <class Make>
  std::shared_ptr<const Planned> find(const Key& key, const Make& make) {
    if (auto found = index.find(key); found != index.end()) {
      recent.splice(recent.begin(), recent, found->second);
    } else {
      recent.emplace_front(key, make());
      index.emplace(key, recent.begin());
      if (recent.size() > kMostPlans) {
        index.erase(recent.back().first);
        recent.pop_back();
      }
    }
    return recent.front().second;
  }
};

// Never destroyed: oneDNN may be gone before static destructors run.
Cache& cache = *new Cache;

}  // namespace

int64_t plan_settings() {
  return 16 * num_threads() + 4 * int(preference()) + 2 * native_bf16() + layer_kernels_enabled();
}

int64_t evicted_plans() { return cache.made - cached_plans(); }

std::shared_ptr<const Planned> plan_for(const Kernel& kernel, const OperandLayouts& operands,
                                        int outputs, const Dims& attributes) {
  Key key{reinterpret_cast<int64_t>(&kernel), plan_settings(), outputs, attributes.size()};
  key.append(attributes);
  for (const Layout* array : operands) {
    key.push_back(array ? array->rank() * kDTypes + int(array->dtype) : -1);
    if (!array) continue;
    key.append(array->shape);
    key.append(array->strides);
  }
  return cache.find(key, [&] {
    Problem problem{.signature = &kernel, .operands = {}, .present = {}};
    Planned planned{kernel, attributes, {}, outputs};
    for (int i = 0; const Layout* array : operands) {
      problem.operands.push_back(array ? *array : Layout{});
      problem.present.push_back(array);
      planned.operands.push_back(array ? std::optional(*array) : std::nullopt);
      if (array) planned.elements = std::max(planned.elements, array->numel());
      if (i++ < outputs && array) planned.yields_integers &= category(array->dtype) == 1;
    }
    planned.plan = kernel.plan(problem, attributes);
    planned.op = kernel.op(attributes);
    planned.must_run = kernel.must_run(attributes);
    planned.id = cache.made++;
    return std::make_shared<const Planned>(std::move(planned));
  });
}

void Planned::run(Data data, const double* scalars, bool keep_gil) const {
  auto timed = [&] {
    const Span span(Activity::Kernel, op, plan.name);
    plan.run(data, scalars);
  };
  elements < kLongRun || keep_gil ? timed() : run_long(timed);
}

void submit(const std::shared_ptr<const Planned>& planned, std::span<const Address> operands,
            std::span<const double> scalars, bool keep_gil) {
  if (defer(planned, operands, scalars)) return;
  SmallVector<std::byte*, 16> data;
  for (const Address& operand : operands) data.push_back(operand.data());
  for (const Address& output : operands.first(planned->outputs))
    if (output.memory) ++(*output.memory)->writes;
  planned->run(data.begin(), scalars.data(), keep_gil);
}

void expose(const Array& x, bool write) {
  if (x.storage->is_batched())
    fail("vmap",
         "this needs a tensor's values, as item(), if, numpy(), nonzero() and indexing by a ",
         "mask do, but they differ among the samples; use where(), or return the tensor");
  if (write || x.numel() != 1) restore_order(x);
  if (observer) observer->exposed(x);
  settle(*std::shared_ptr(x.memory()), write);
  if (write) ++x.memory()->writes;
}

void check_writable(const char* op, const Array& out) {
  if (out.storage->read_only)
    fail(op, "the tensor shares a read-only NumPy array; clone() it first");
  if (out.is_expanded())
    fail(op, "elements of the expanded tensor of shape ", out.shape,
         " share memory, so it cannot be written; clone() it first");
}

void restore_order(const Array& x) {
  while (Storage* reordered = x.storage->reordered()) {
    const Reordering order = *reordered->reordering;
    const Array from{{order.shape, order.actual, x.dtype}, reordered->origin};
    const Array to = Array::empty({order.shape, order.shown, x.dtype});
    // To a recording, memory that is older than itself has always been in order.
    const bool is_old = observer && from.storage->id < observer->first_new;
    const Observing pause(is_old ? nullptr : observer);
    const int64_t writes = from.storage->writes;
    launch(Kernel::named("copy"), {&to}, {&from});
    // Meanwhile another thread may have written it, or restored it.
    if (reordered->origin != from.storage || from.storage->writes != writes) continue;
    if (is_old) to.storage->id = from.storage->id;
    if (is_old) pause.before->restored(*from.storage, *to.storage);
    reordered->origin = to.storage;
    reordered->reordering.reset();
  }
}

namespace {

bool launch_as_stored(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
                      const Dims& attributes, const Scalars& scalars, bool keep_gil) {
  OperandLayouts layouts;
  SmallVector<Address, 8> addresses;
  bool batched = false;
  for (const Operands* side : {&outputs, &inputs}) {
    for (const Array* x : *side) {
      layouts.push_back(x);
      batched |= x && x->storage->is_batched();
      addresses.push_back(x ? Address{&x->memory(), x->offset * size_of(x->dtype)} : Address{});
    }
  }

  bool writes = false;
  for (const Array* output : outputs) {
    if (!output) continue;
    if (output->storage->read_only || output->is_expanded())
      check_writable(kernel.op(attributes), *output);
    writes |= output->numel() > 0;
  }
  if (batched && writes) {
    if (!launch_batched(kernel, outputs, inputs, attributes, scalars)) return false;
    writes = false;
  }
  const auto planned = writes ? plan_for(kernel, layouts, outputs.size(), attributes) : nullptr;
  if (planned && !planned->plan.run) return false;
  if (planned && observer) observer->launched(planned, outputs, inputs, scalars);
  for (const Array* output : outputs)
    if (output) ++output->storage->version();
  if (!planned) return true;

  auto run = [&] { submit(planned, addresses, scalars, keep_gil); };
  inspector ? inspector(kernel, planned->op, outputs, inputs, run) : run();
  return true;
}

bool is_reordered(const Array* x) { return x && x->storage->reordered(); }

}  // namespace

bool launch(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
            const Dims& attributes, const Scalars& scalars) {
  if (std::ranges::none_of(outputs, is_reordered) && std::ranges::none_of(inputs, is_reordered))
    return launch_as_stored(kernel, outputs, inputs, attributes, scalars, false);

  // Restoring comes first, since it moves the other operands that share the storage.
  for (const Operands* side : {&outputs, &inputs})
    for (const Array* x : *side)
      if (is_reordered(x) && (!x->as_stored() || (observer && observer->needs_plain_order &&
                                                  x->memory()->id < observer->first_new)))
        restore_order(*x);

  // If another thread restored an output's order while the kernel ran, the write would be lost.
  bool keep_gil = false;
  for (const Array* x : outputs) {
    if (!is_reordered(x)) continue;
    check_writable(kernel.op(attributes), *x);
    keep_gil |= x->storage->version()++ > 0 || x->storage.use_count() > 1;
  }
  std::vector<Array> translated;  // they also keep the memory alive until the kernel ends
  translated.reserve(outputs.size() + inputs.size());
  Operands stored[] = {outputs, inputs};
  for (Operands& side : stored)
    for (const Array*& x : side)
      if (is_reordered(x)) x = &translated.emplace_back(*x->as_stored());
  return launch_as_stored(kernel, stored[0], stored[1], attributes, scalars, keep_gil);
}

int64_t cached_plans() { return int64_t(cache.recent.size()); }

const std::string& last_plan() {
  static const std::string none;
  return cache.recent.empty() ? none : cache.recent.front().second->plan.name;
}

}  // namespace tinydnn
