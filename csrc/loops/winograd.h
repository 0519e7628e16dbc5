// Convolution and its gradients by Winograd's minimal filtering. Four pixels take 16 products in
// place of 36 under a 3x3 kernel, 49 for 100 under 5x5, and 36 for 64 under 4x4 with a stride of 2.
#pragma once

#include "core/plan.h"
#include "loops/pooling.h"

namespace tinydnn::loops::winograd {

// All operands are float32, and there is one group. `result` and `input` are the convolution's, and
// channels-last. The weight is dense, and each row of its taps follows the one before.
//
// The method subtracts neighbouring elements, and so would turn an infinity into NaN. A run
// therefore returns whether its result is finite; if not, the caller computes it another way.
// Each planner returns nothing where the transforms cost more than they save.
using Attempt = std::function<bool(Data, Kept*)>;

// result <- input, weight, bias?
Attempt convolution(const Layout& result, const Layout& input, const Layout& weight,
                    const Windows& windows);
// input's gradient <- result's gradient, weight, null
Attempt input_gradient(const Layout& result, const Layout& input, const Layout& weight,
                       const Windows& windows);
// weight's gradient <- result's gradient, input
Attempt weight_gradient(const Layout& result, const Layout& input, const Layout& weight,
                        const Windows& windows);

}  // namespace tinydnn::loops::winograd
