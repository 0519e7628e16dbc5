// Pooling and resampling of channels-last images, for any windows and any compute type.
#pragma once

#include <array>

#include "core/plan.h"

namespace tinydnn::loops {

// Which elements of the input each element of the result takes, along one axis.
struct Taps {
  enum Kind {
    Window,        // `size` of them, `dilation` apart; an average leaves the padding out
    PaddedWindow,  // the same, but an average counts the padding as zeros
    Adaptive,      // windows that are sized to cover the axis
    Nearest,
    NearestExact,
    NearestExactRounded,  // PyTorch's kernel for large images rounds once more
    Linear,
    LinearAligned,
    Cubic,
    CubicAligned,
    // When these shrink an axis, their filters widen to cover all of it.
    AntialiasedLinear,
    AntialiasedCubic,
    AntialiasedLanczos,
  };
  Kind kind;
  int64_t size, stride, dilation, padding;
  double step;  // of resampling: how far one step in the result moves in the input

  void fields(auto field) {
    field("kind", kind,
          {"window", "padded_window", "adaptive", "nearest", "nearest_exact",
           "nearest_exact_rounded", "linear", "linear_aligned", "cubic", "cubic_aligned",
           "antialiased_linear", "antialiased_cubic", "antialiased_lanczos"});
    field("size", size), field("stride", stride), field("dilation", dilation);
    field("padding", padding), field("step", step);
  }
};
using ImageTaps = std::array<Taps, 2>;  // for the height and the width

// Each pixel's weighted mean of its taps. That is a linear map, whose transpose is its gradient.
// Operands: result, input.
Plan mix_taps(const Layout& out, const Layout& in, const ImageTaps& taps, bool transposed);

// Operands: each pixel's largest tap, its int64 place in the image (-1 if it has none), input.
// A float32 image must have fewer than 2^31 pixels.
Plan largest_tap(const Layout& out, const Layout& in, const ImageTaps& taps);

}  // namespace tinydnn::loops
