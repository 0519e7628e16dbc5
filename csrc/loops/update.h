// Optimizer updates, each in one pass over a parameter and its state.
#pragma once

#include "core/plan.h"
#include "loops/index.h"

namespace tinydnn::loops {

// The operands are dense and have the same strides. The first two are always the parameter and its
// f32 master copy (null unless the parameter is bf16). State has the compute type.

// Further operands: momentum buffer or null, gradient.
// Scalars: lr, momentum, dampening, weight decay, nesterov, maximize.
Plan sgd(int64_t count, DType dtype);

// Plain SGD on the rows that a sparse gradient names. Further operands: rows, indices. Scalar: lr.
Plan sparse_sgd(const Lookup& lookup, int64_t row_length, DType dtype);

// Further operands: first moment, second moment, its maximum or null, f32 step count, gradient.
// Scalars: lr, beta1, beta2, eps, weight decay, decoupled decay, maximize.
Plan adam(int64_t count, DType dtype);

}  // namespace tinydnn::loops
