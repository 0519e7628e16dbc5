// Any convolution in one group, as a matrix product for each tap and row of pixels. Winograd's
// method falls back on it for values that are not finite, where neither oneDNN nor a faster loop
// serves.
#pragma once

#include "core/plan.h"
#include "loops/pooling.h"

namespace tinydnn::loops::tap_products {

// The layouts are the forward convolution's. All are float32, and the images are channels-last.

// result <- input, weight, bias?
Plan convolution(const Layout& result, const Layout& input, const Layout& weight,
                 const Windows& windows);
// input's gradient <- result's gradient, weight
Plan input_gradient(const Layout& result, const Layout& input, const Layout& weight,
                    const Windows& windows);
// weight's gradient, an operand that it leaves alone <- result's gradient, input
Plan weight_gradient(const Layout& result, const Layout& input, const Layout& weight,
                     const Windows& windows);

}  // namespace tinydnn::loops::tap_products
