// Reductions along the middle axis of a contiguous [outer, length, inner] array.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

enum class Reduction { Sum, Product, Max, Min };

struct Axis {
  int64_t outer, length, inner;

  static Axis of(const Dims& shape, int axis) {
    return {product(shape, 0, axis), shape[axis], product(shape, axis + 1, shape.size())};
  }
  int64_t numel() const { return outer * length * inner; }
};

// Reduces each `block` positions along the axis to one of `compute_type(from)`, over `divisor`.
// The result is [outer, ceil(length / block), inner].
Plan reduce(Reduction op, Axis axis, int64_t block, DType from, double divisor);

// Operands: int64 positions [outer, inner], the array, and values [outer, inner] that are in it.
// Finds where each value first stands; NaN matches NaN.
Plan locate(Axis axis, DType dtype);

// Running sums or products, in a compute type. Operands: the result, and the array.
Plan cumulate(Axis axis, DType dtype, bool multiply);

}  // namespace tinydnn::loops
