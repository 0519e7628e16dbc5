// Reading contiguous images or volumes, [batch, channels, sizes...], at the points of a contiguous
// grid, [batch, points..., coordinates]. A point's first coordinate is along the last axis.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

struct Sampling {
  enum Mode { Nearest, Linear, Cubic };
  enum Padding { Zeros, Border, Reflection };
  Mode mode;
  Padding padding;
  bool aligned;  // whether -1 and 1 are the outer pixels' centres, or else their edges

  void fields(auto field) {
    field("mode", mode, {"nearest", "bilinear", "bicubic"});
    field("padding", padding, {"zeros", "border", "reflection"});
    field("aligned", aligned);
  }
};

// An image must have fewer than 2^31 pixels, and fewer than 2^24 along an axis.
// Operands: the contiguous result, input, grid.
Plan sample(const Layout& in, const Layout& grid, const Sampling& settings);

// Operands: the gradients of the grid and of the input, of which the last is optional; the
// result's gradient, input, grid.
Plan sample_gradient(const Layout& in, const Layout& grid, const Sampling& settings);

}  // namespace tinydnn::loops
