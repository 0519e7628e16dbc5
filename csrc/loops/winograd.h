// 3x3 convolutions with a stride of 1, by Winograd's minimal filtering F(2x2, 3x3): 16 products
// for four pixels, in place of 36.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops::winograd {

// All operands are float32, and there is one group. Images are channels-last, and the weight's rows
// follow each other without gaps. `padding` is that above and to the left of the input.
//
// The method subtracts neighbouring elements, and so would turn an infinity into NaN. A run
// therefore returns whether its result is finite; if not, the caller computes it another way.
// Each planner returns nothing where the transforms cost more than they save.
using Attempt = std::function<bool(Data, Kept*)>;

// result <- input, weight, bias?
// With `flipped`, the weight is turned by 180 degrees, as it is in the gradient of the input.
Attempt convolution(const Layout& result, const Layout& input, const Layout& weight,
                    std::array<int64_t, 2> padding, bool flipped);
// weight's gradient <- result's gradient, input
Attempt weight_gradient(const Layout& result, const Layout& input, const Layout& weight,
                        std::array<int64_t, 2> padding);

}  // namespace tinydnn::loops::winograd
