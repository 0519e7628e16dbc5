// A convolution that has one filter for each channel, and its gradients.
#pragma once

#include "core/plan.h"
#include "loops/pooling.h"

namespace tinydnn::loops {

// The operands are all float32 or all float64. The images are channels-last, and the weight lies as
// [height, width, channels].

// result <- input, weight, bias?
Plan depthwise(const Layout& result, const Layout& input, const Windows& windows);
// input's gradient <- result's gradient, weight
Plan depthwise_input_gradient(const Layout& result, const Layout& input, const Windows& windows);
// weight's gradient <- result's gradient, input
Plan depthwise_weight_gradient(const Layout& result, const Layout& input, const Windows& windows);

}  // namespace tinydnn::loops
