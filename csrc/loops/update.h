// Optimizer updates, each in one pass over a parameter and its state.
#pragma once

#include "core/plan.h"
#include "loops/index.h"

namespace tinydnn::loops {

// The operands are dense and have the same strides. The first two are always the parameter and its
// f32 master copy (null unless the parameter has 16 bits). State has the compute type.

// Further operands: momentum buffer or null, gradient.
// Scalars: lr, momentum, dampening, weight decay, nesterov, maximize.
Plan sgd(int64_t count, DType dtype);

// Plain SGD on the rows that a sparse gradient names. Further operands: rows, indices. Scalar: lr.
Plan sparse_sgd(const Lookup& lookup, int64_t row_length, DType dtype);

// Further operands: first moment, second moment, its maximum or null, f32 step count, gradient.
// Scalars: lr, beta1, beta2, eps, weight decay, decoupled decay, maximize.
Plan adam(int64_t count, DType dtype);

// Methods that scale each element's step by its own history. The comments name their buffers, and
// then their own scalars.
enum class Method {
  Adadelta,    // square_avg, acc_delta; rho
  Adagrad,     // sum; lr_decay
  RMSprop,     // square_avg, grad_avg or null, momentum_buffer or null; alpha, momentum
  SparseAdam,  // exp_avg, exp_avg_sq; beta1, beta2
};

// Further operands: three buffers or nulls, f32 step count, gradient, and with a lookup the indices
// of the gradient's rows. Rows with one index add up first, and all others keep their state.
// Scalars: lr, eps, weight decay, maximize, and two of the method's own.
Plan adaptive(Method method, int64_t count, DType dtype, const Lookup* lookup);

}  // namespace tinydnn::loops
