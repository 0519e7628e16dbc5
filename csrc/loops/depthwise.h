// The gradients of a convolution that has one filter for each channel.
#pragma once

#include "core/plan.h"
#include "loops/pooling.h"

namespace tinydnn::loops {

// All operands are float32. The images are channels-last, and the weight lies as [height, width,
// channels].

// input's gradient <- result's gradient, weight
Plan depthwise_input_gradient(const Layout& result, const Layout& input, const Windows& windows);
// weight's gradient <- result's gradient, input
Plan depthwise_weight_gradient(const Layout& result, const Layout& input, const Windows& windows);

}  // namespace tinydnn::loops
