// Scaled dot-product attention in one piece, for f32 and bf16.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// All operands have one batch shape, and any strides. The mask is f32, and is added to the scores.
// With a seed, the weights go through dropout with that key and the probability `p`.
// Scalar: the scale.

// Operands: result; query, key, value, mask?, seed?
Plan attention(const Layouts& operands, bool causal, double p);
// Operands: the gradients of query, key and value; query, key, value, mask?, seed?, the result's
// gradient.
Plan attention_backward(const Layouts& operands, bool causal, double p);

}  // namespace tinydnn::loops
