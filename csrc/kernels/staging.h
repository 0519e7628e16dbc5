// Running a plan on operands that do not have the layouts or dtypes it wants.
#pragma once

#include "core/plan.h"
#include "onednn/planners.h"

namespace tinydnn::kernels {

// A copy between layouts of one shape: a oneDNN reorder, or a loop.
Plan plan_copy(const Layout& to, const Layout& from);

struct Outputs {
  int count = 1;
  bool read = false;  // whether the plan reads them before it writes
};

// Passes each operand that is not as `wanted` through a temporary that is.
Plan staged(Plan plan, const Layouts& actual, const Layouts& wanted, Outputs outputs = {});

// Runs one plan and then the other on the same operands.
Plan in_sequence(Plan first, Plan second);

// Each operand's shape, contiguous, in `dtype`.
Layouts all_contiguous(const Layouts& operands, DType dtype);

// The plan that `make(wanted)` gets from oneDNN, if oneDNN serves the inputs' dtype. On a CPU
// without bf16 it is the f32 primitive between conversions; nothing else tells the two apart.
template <class Make>
std::optional<Plan> on_onednn(const Layouts& actual, Layouts wanted, const Make& make) {
  if (!onednn::takes(wanted[1].dtype)) return std::nullopt;
  for (Layout& layout : wanted) layout.dtype = onednn::working_type(layout.dtype);
  const std::optional<Plan> plan = make(wanted);
  if (!plan) return std::nullopt;
  return staged(*plan, actual, wanted);
}

}  // namespace tinydnn::kernels
