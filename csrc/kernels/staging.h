// Running a plan on operands that do not have the layouts or dtypes it wants.
#pragma once

#include "core/launch.h"
#include "onednn/planners.h"

namespace tinydnn::kernels {

// A copy between layouts of one shape: a oneDNN reorder, or a loop.
Plan plan_copy(const Layout& to, const Layout& from);

// The plans of the matmul and reduce kernels, for other planners to build on.
Plan plan_product(const Layout& out, const Layout& a, const Layout& b, bool bias);
Plan plan_sum(const Layout& out, const Layout& in);

struct Outputs {
  int count = 1;
  bool read = false;  // whether the plan reads them before it writes
};

// Passes each operand that is not as `wanted` through a temporary that is.
Plan staged(Plan plan, const Layouts& actual, const Layouts& wanted, Outputs outputs = {});

// Runs one plan and then the other on the same operands.
Plan in_sequence(Plan first, Plan second);

// Runs a plan on some of the operands, given by their positions.
constexpr int kAbsent = -1;
Plan on_operands(Plan plan, std::vector<int> positions);

// Each operand's shape, contiguous, in `dtype`.
Layouts all_contiguous(const Layouts& operands, DType dtype);

// The layout without gaps, in `dtype`. Axes along which it is expanded stay so.
Layout packed(const Layout& layout, DType dtype);

// The layout in which to add `added` values to a table, at most `terms` of them to one element.
Layout table_for_sums(const Layout& table, int64_t terms, int64_t added);
// The dtype in which a scatter takes the values that it adds to such a table.
constexpr DType type_of_terms(DType table, DType values) {
  const bool narrow = table == DType::Float64 && is_float(values) && values != table;
  return narrow ? DType::Float32 : table;
}

// The plan that `make(wanted)` gets from oneDNN, if oneDNN serves `dtype`. On a CPU
// without bf16 it is the f32 primitive between conversions; nothing else tells the two apart.
template <class Make>
std::optional<Plan> on_onednn(DType dtype, const Layouts& actual, Layouts wanted, const Make& make,
                              Outputs outputs = {}) {
  if (!onednn::takes(dtype)) return std::nullopt;
  for (Layout& layout : wanted) layout.dtype = onednn::working_type(layout.dtype);
  // Parts of oneDNN count in 32 bits, and crash on more.
  for (const Layout& layout : wanted)
    if (std::max(layout.numel(), layout.extent()) > INT32_MAX) return std::nullopt;
  const std::optional<Plan> plan = make(wanted);
  if (!plan) return std::nullopt;
  return staged(*plan, actual, wanted, outputs);
}

}  // namespace tinydnn::kernels
