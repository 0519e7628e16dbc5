// Scaled dot-product attention in one piece, for f32 and bf16.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// All operands have one batch shape, and any strides. The mask is f32, and is added to the scores.
// Scalar: the scale.

// Operands: result; query, key, value, mask or null.
Plan attention(const Layouts& operands, bool causal);
// Operands: the gradients of query, key and value; query, key, value, mask or null, the result's
// gradient.
Plan attention_backward(const Layouts& operands, bool causal);

}  // namespace tinydnn::loops
