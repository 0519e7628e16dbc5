// Entering and leaving the region of a compiled function, in which kernels are deferred.
#pragma once

#include "autograd/tape.h"
#include "core/queue.h"

namespace tinydnn::autograd {

// Python's `_core.Program`.
struct ProgramHandle {
  std::shared_ptr<Program> program;
};

// False if there is no cache, if the thread is in a region already, or if none may begin.
bool enter_region(const std::shared_ptr<SegmentCache>& cache);
// Runs the calls that wait, or lets them `linger`. Then compiles the segments that have earned it.
void leave_region(bool may_linger);

// Calls `function(*arguments, **keywords)` in a region. `on_read` is None, or is called before each
// flush that reading a value forces.
nb::object call_in_region(const std::shared_ptr<SegmentCache>& cache, nb::handle function,
                          nb::tuple arguments, nb::dict keywords, nb::handle on_read);

// For the length of a scope, this thread's kernels run at once, and no region begins.
struct Suspended {
  Suspended() : before(std::exchange(region, {.suspended = true})) {}
  Suspended(const Suspended&) = delete;
  ~Suspended() { region = std::move(before); }
  Region before;
};

}  // namespace tinydnn::autograd
