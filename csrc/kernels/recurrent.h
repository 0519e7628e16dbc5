// Planning a recurrent layer: our loop between whole-sequence products, or oneDNN's primitive.
#pragma once

#include "onednn/layers.h"

namespace tinydnn::kernels {

// The two always make the same choice, because only each other's workspace makes sense to them.
std::optional<Plan> recurrent(const onednn::Call& call, const onednn::Recurrence& settings);
std::optional<Plan> recurrent_gradient(const onednn::Call& call,
                                       const onednn::Recurrence& settings);

}  // namespace tinydnn::kernels
