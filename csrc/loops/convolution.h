// Convolution in one group, and its weight gradient, vectorised over the result's channels.
#pragma once

#include "core/plan.h"
#include "loops/pooling.h"

namespace tinydnn::loops {

// oneDNN vectorises over the input's channels too, and so wastes most of each vector on a few.
constexpr int64_t kFewChannels = 4;

// The result is channels-last, and the input contiguous or channels-last; both are float32 or both
// bfloat16. Weight and bias are float32, the weight lying as `weight_layout` says.
// Each planner returns nothing where oneDNN's float32 primitive is faster.
Layout weight_layout(const Dims& shape);

// result <- input, weight, bias?
std::optional<Plan> convolution(const Layout& result, const Layout& input, const Windows& windows);
// weight's gradient, bias's gradient? <- result's gradient, input
std::optional<Plan> convolution_weight_gradient(const Layout& result, const Layout& input,
                                                const Windows& windows);

}  // namespace tinydnn::loops
