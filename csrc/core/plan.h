// The one door to all computation: `launch` finds the plan for a kernel call and runs it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/array.h"

namespace tinydnn {

// The address of each operand's first element, outputs first. Null for an absent operand.
using Data = std::byte* const*;

// A way to compute one problem. It holds no data, so it serves any arrays with those layouts, on
// several threads at once.
struct Plan {
  std::string name;  // the oneDNN implementation or the loop
  std::function<void(Data data, const double* scalars)> run;  // empty if the kernel declines
  int64_t workspace = 0;  // the bytes that it leaves for its backward kernel
};

// All that a plan may depend on, besides the thread count and the oneDNN switch.
struct Problem {
  Layouts operands;  // outputs first
  std::vector<bool> present;
  Dims attributes;
};

struct Kernel {
  const char* name;
  Plan (*plan)(const Problem&);
};

using Operands = SmallVector<const Array*, 6>;
using Scalars = SmallVector<double, 8>;

// Runs `kernel`, whose caller has checked the arguments. `outputs` are written, and may be read.
// `attributes` select the plan. `scalars` do not, so a changing learning rate makes no new plan.
// The caller holds the GIL, which guards the cache.
// False if the kernel declines the problem, which only oneDNN's layers do.
bool launch(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
            const Dims& attributes = {}, const Scalars& scalars = {});

void check_writable(const char* op, const Array& out);

// The plan that `launch` would run.
std::shared_ptr<const Plan> plan_for(const Kernel& kernel, const Operands& operands,
                                     const Dims& attributes);

// Wraps each long run. The bindings set it, to release the GIL.
inline void (*run_long)(const std::function<void()>&) = [](const auto& run) { run(); };

// For tests.
int64_t cached_plans();
const std::string& last_plan();

inline int64_t as_attribute(double value) { return std::bit_cast<int64_t>(value); }
inline double from_attribute(int64_t bits) { return std::bit_cast<double>(bits); }

template <class T>
T* as(std::byte* data) {
  return reinterpret_cast<T*>(data);
}

}  // namespace tinydnn
