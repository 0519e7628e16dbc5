// Layers that only oneDNN computes. Python checks their arguments and allocates their results, and
// composes a layer from other ops wherever its kernel declines.
#pragma once

#include <string_view>

#include "kernels/kernels.h"

namespace tinydnn::kernels {

struct Layer {
  Kernel kernel;
  // A letter for each operand: (a)ctivation, channels-last; (p)lain; plain (f)32; (w)orkspace.
  std::string_view outputs, inputs;
  size_t settings;
};

std::span<const Layer> layers();

// Nothing if the kernel declines. Otherwise the workspace that its backward needs, which is the
// last output and is not among those passed; it is empty if the layer has none.
std::optional<Array> run_layer(const Layer& layer, const MaybeArrays& outputs,
                               const MaybeArrays& inputs, const std::vector<double>& settings);

}  // namespace tinydnn::kernels
