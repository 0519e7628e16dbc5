// The two ends of a region. Leaving one is the safe point at which Python compiles its segments.
#include "autograd/region.h"

namespace tinydnn::autograd {

bool enter_region(const std::shared_ptr<SegmentCache>& cache) {
  if (!cache || region.cache || region.suspended || !deferral_enabled) return false;
  if (lingering_cache() != cache) flush();
  region.cache = cache;
  return true;
}

void leave_region(bool may_linger) {
  const auto cache = std::move(region.cache);
  region.on_read = nullptr;
  may_linger ? linger() : flush();
  while (!cache->candidates.empty()) {
    Candidate candidate = std::move(cache->candidates.back());
    cache->candidates.pop_back();
    const Suspended suspended;
    const Observing paused(nullptr);
    const int64_t settings = candidate.settings;
    if (settings != plan_settings()) continue;
    std::vector<int64_t> key = std::move(candidate.key);
    const nb::object program = python.compile_segment(std::move(candidate));
    if (settings == plan_settings())
      cache->add(std::move(key), nb::cast<const ProgramHandle&>(program).program);
  }
}

nb::object call_in_region(const std::shared_ptr<SegmentCache>& cache, nb::handle function,
                          nb::tuple arguments, nb::dict keywords, nb::handle on_read) {
  auto call = [&] {
    PyObject* result = PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr());
    if (!result) throw nb::python_error();
    return nb::steal(result);
  };
  if (!region.cache) flush();
  if (!enter_region(cache)) return call();
  ++cache->calls;
  const std::function<void()> report = [&] { on_read(); };
  if (!on_read.is_none()) region.on_read = &report;
  const int64_t nodes = Node::count, passes = region.backward_passes;
  nb::object result;
  try {
    result = call();
  } catch (const nb::python_error&) {
    leave_region(false);
    throw;
  }
  // A forward pass waits for its loss and its backward pass.
  leave_region(Node::count != nodes && region.backward_passes == passes);
  return result;
}

}  // namespace tinydnn::autograd
