// Reductions along the middle axis of a contiguous [outer, length, inner] array.
#pragma once

#include "core/plan.h"
#include "loops/axis.h"

namespace tinydnn::loops {

// The last three add up x - center, its square and its magnitude, for float32 and float64.
enum class Reduction { Sum, Product, Max, Min, Deviations, Squares, Magnitudes };

// Reduces each `block` positions along the axis to one of `compute_type(from)`, over `divisor`.
// Operands: the result [outer, ceil(length / block), inner], the array, and for a reduction that
// has them the centers [outer, inner], or null for zeros.
Plan reduce(Reduction op, Axis axis, int64_t block, DType from, double divisor);

// Operands: int64 positions [outer, inner], the array, and values [outer, inner] that are in it.
// Finds where each value first stands; NaN matches NaN.
Plan locate(Axis axis, DType dtype);

}  // namespace tinydnn::loops
