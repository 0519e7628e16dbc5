// Our own plans for a convolution and its gradients, for the shapes on which they beat oneDNN's.
#pragma once

#include "loops/pooling.h"
#include "onednn/layers.h"

namespace tinydnn::kernels {

loops::Windows windows_of(const onednn::Sliding& sliding, onednn::Pair size);

enum class Pass { Forward, InputGradient, WeightGradient };

// The operands are those of the pass's kernel.
std::optional<Plan> direct_convolution(Pass pass, const Problem& problem,
                                       const onednn::Convolution& settings);

// Winograd's method. Where its result is not finite, the plan that `direct` makes runs after it.
std::optional<Plan> winograd_convolution(Pass pass, const Problem& problem,
                                         const onednn::Convolution& settings,
                                         const std::function<Plan(const Problem&)>& direct);

// A plan for any shape, for where neither these nor oneDNN have one.
Plan general_convolution(Pass pass, const Problem& problem, const onednn::Convolution& settings);

}  // namespace tinydnn::kernels
