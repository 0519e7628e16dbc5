// Softmax and cross-entropy over contiguous [rows, length] arrays of f32 or f64.
#pragma once

#include "core/plan.h"
#include "loops/axis.h"

namespace tinydnn::loops {

struct Rows {
  int64_t count, length;
};

// Operands: result, input.
Plan softmax(Rows rows, DType dtype, bool log);
// Operands: the input's gradient, the result's gradient, the result.
Plan softmax_backward(Rows rows, DType dtype, bool log);

// The same two along the middle axis of [outer, length, inner] arrays.
Plan softmax_columns(Axis axis, DType dtype, bool log);
Plan softmax_columns_backward(Axis axis, DType dtype, bool log);

enum class LossReduction { None, Mean, Sum };

struct ClassLoss {
  int64_t ignore_index;
  double smoothing;
  LossReduction reduction;
};

// Operands: the loss; what a mean divides by; log-probabilities; int64 classes; weights or null.
Plan nll_loss(Rows rows, DType dtype, ClassLoss loss);
// Operands: the logits' gradient; the loss's gradient; then nll_loss's from its second on.
Plan cross_entropy_backward(Rows rows, DType dtype, ClassLoss loss);

}  // namespace tinydnn::loops
