// A convolution's gradients as products with the matrix of its windows, a few windows at a time.
#pragma once

#include "core/plan.h"
#include "loops/pooling.h"

namespace tinydnn::loops {

// All operands are float32 and channels-last, the weight too, and there is one group. `result` and
// `input` are the convolution's. Each planner returns nothing where oneDNN is faster.

// input's gradient <- result's gradient, weight
std::optional<Plan> col2im_input_gradient(const Layout& result, const Layout& input,
                                          const Windows& windows);
// weight's gradient <- result's gradient, input
std::optional<Plan> im2col_weight_gradient(const Layout& result, const Layout& input,
                                           const Windows& windows);

}  // namespace tinydnn::loops
