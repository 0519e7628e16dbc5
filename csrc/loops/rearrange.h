// Moving the elements of contiguous arrays by a pattern that is known in advance.
#pragma once

#include "core/plan.h"
#include "loops/axis.h"

namespace tinydnn::loops {

// Along `axis`, the result's next `length` positions come from `start`, `start + step` and so on.
// The step is -1, 0 or 1. An axis without runs stays as it is.
struct Run {
  int64_t axis, start, step, length;

  void fields(auto field) {
    field("axis", axis);
    field("start", start);
    field("step", step);
    field("length", length);
  }
};
using Runs = std::vector<Run>;

// Operands: the result, and an array of `shape`.
Plan copy_runs(const Dims& shape, const Runs& runs, DType dtype);

// The gradient of `copy_runs` along one axis, for float32 or float64. Operands: the sums, whose
// shape `axis` describes, and what is added to them.
Plan add_runs(Axis axis, const Runs& runs, DType dtype);

// Keeps what lies on and above a diagonal of the last two dims, or on and below it, and zeroes the
// rest. Operands: the result, and the array.
Plan triangle(const Layout& layout, int64_t diagonal, bool upper);

}  // namespace tinydnn::loops
