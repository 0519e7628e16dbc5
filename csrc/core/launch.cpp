// Launching kernels, and the plan cache: bounded, least recently used first out.
#include "core/launch.h"

#include <list>
#include <unordered_map>
#include <utility>

#include "core/cpu.h"
#include "core/threads.h"
#include "core/timeline.h"

namespace tinydnn {
namespace {

constexpr size_t kMostPlans = 1024;
// Calls that touch fewer elements end sooner than another thread could use the GIL.
constexpr int64_t kLongRun = 1 << 17;

using Key = SmallVector<int64_t, 48>;

struct HashKey {
  size_t operator()(const Key& key) const {
    uint64_t hash = 0;
    for (int64_t word : key) hash = (std::rotl(hash, 23) ^ uint64_t(word)) * 0x9e3779b97f4a7c15;
    return hash;
  }
};

struct Cache {
  // Shared, because another thread may evict a plan while it runs.
  using Entry = std::pair<Key, std::shared_ptr<const Plan>>;
  std::list<Entry> recent;
  std::unordered_map<Key, std::list<Entry>::iterator, HashKey> index;

  template <class Make>
  std::shared_ptr<const Plan> find(const Key& key, const Make& make) {
    if (auto found = index.find(key); found != index.end()) {
      recent.splice(recent.begin(), recent, found->second);
    } else {
      recent.emplace_front(key, std::make_shared<const Plan>(make()));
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

std::shared_ptr<const Plan> plan_for(const Kernel& kernel, const OperandLayouts& operands,
                                     const Dims& attributes) {
  Key key{reinterpret_cast<int64_t>(&kernel),
          4 * num_threads() + 2 * native_bf16() + onednn_enabled(), attributes.size()};
  key.append(attributes);
  for (const Layout* array : operands) {
    key.push_back(array ? array->rank() * 8 + int(array->dtype) : -1);
    if (!array) continue;
    key.append(array->shape);
    key.append(array->strides);
  }
  return cache.find(key, [&] {
    Problem problem{.signature = &kernel, .operands = {}, .present = {}};
    for (const Layout* array : operands) {
      problem.operands.push_back(array ? *array : Layout{});
      problem.present.push_back(array);
    }
    return kernel.plan(problem, attributes);
  });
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
    struct Resume {
      Observer* paused;
      ~Resume() { observer = paused; }
    } resume{std::exchange(observer, is_old ? nullptr : observer)};
    const int64_t writes = from.storage->writes;
    launch(Kernel::named("copy"), {&to}, {&from});
    // Meanwhile another thread may have written it, or restored it.
    if (reordered->origin != from.storage || from.storage->writes != writes) continue;
    if (is_old) to.storage->id = from.storage->id;
    reordered->origin = to.storage;
    reordered->reordering.reset();
  }
}

namespace {

bool launch_as_stored(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
                      const Dims& attributes, const Scalars& scalars, bool keep_gil) {
  OperandLayouts layouts;
  SmallVector<std::byte*, 8> data;
  int64_t elements = 0;
  for (const Operands* side : {&outputs, &inputs}) {
    for (const Array* array : *side) {
      layouts.push_back(array);
      data.push_back(array ? array->data() : nullptr);
      if (array) elements = std::max(elements, array->numel());
    }
  }

  const char* op = kernel.op(attributes);
  bool writes = false;
  for (const Array* output : outputs) {
    if (!output) continue;
    check_writable(op, *output);
    writes |= output->numel() > 0;
  }
  const auto plan = writes ? plan_for(kernel, layouts, attributes) : nullptr;
  if (plan && !plan->run) return false;
  if (plan && observer) observer->launched(kernel, outputs, inputs, attributes, scalars);
  for (const Array* output : outputs)
    if (output) output->storage->note_write();
  if (!plan) return true;

  auto run = [&] {
    const Span span(Activity::Kernel, op, plan->name);
    plan->run(data.begin(), scalars.begin());
  };
  auto run_here = [&] { elements < kLongRun || keep_gil ? run() : run_long(run); };
  inspector ? inspector(kernel, op, outputs, inputs, run_here) : run_here();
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
      if (is_reordered(x) &&
          (!x->as_stored() || (observer && x->storage->memory().id < observer->first_new)))
        restore_order(*x);

  // If another thread restored an output's order while the kernel ran, the write would be lost.
  bool keep_gil = false;
  for (const Array* x : outputs) {
    if (!is_reordered(x)) continue;
    check_writable(kernel.op(attributes), *x);
    keep_gil |= x->storage->version++ > 0 || x->storage.use_count() > 1;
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
  return cache.recent.empty() ? none : cache.recent.front().second->name;
}

}  // namespace tinydnn
