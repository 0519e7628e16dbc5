// Layers. Python checks their arguments and allocates their results, and composes a layer from
// other ops wherever its kernel declines.
#pragma once

#include "kernels/kernels.h"

namespace tinydnn::kernels {

std::span<const Kernel* const> layers();
std::span<const Kernel* const> loop_layers();

// Nothing if the kernel declines. Otherwise the workspace that its backward needs, which is the
// last output and is not among those passed; it is empty if the layer has none.
std::optional<Array> run_layer(const Kernel& layer, const MaybeArrays& outputs,
                               const MaybeArrays& inputs, const Dims& attributes);

}  // namespace tinydnn::kernels
