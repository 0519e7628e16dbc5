// The innermost loops of convolution in bands: a few pixels by a few vectors of filters, whose sums
// stay in registers from the bias to the activation. They need AVX2, AVX-512 or NEON.
#pragma once

#include <span>

#include "core/small_vector.h"
#include "loops/lanes.h"
#include "loops/registers.h"

namespace tinydnn::loops::bands {

// Adjacent elements that a pixel is summed over. Pixel i's start at `data + i * step`.
struct Run {
  const float* data;
  int64_t step, length;
};

// `Loop<N>::run`, compiled for this CPU's vectors of N floats.
template <template <int> class Loop>
static auto for_this_cpu() {
  if constexpr (kWidestBytes == 64)
    return vector_bytes() == 64 ? compiled_for<64, Loop<16>::run>()
                                : compiled_for<32, Loop<8>::run>();
  else
    return compiled_for<16, Loop<4>::run>();
}

// An activation that is cheap enough to apply in registers. Each keeps NaN.
struct Finish {
  enum { None, Clamp, Hardswish } kind = None;
  float low = 0, high = 0;

  template <int N, int Count>
  void apply(typename Lanes<N>::Floats (&x)[Count]) const {
    using Floats = typename Lanes<N>::Floats;
    if (kind == Clamp) {
      unrolled<Count>([&]<int I>() { clamp_lanes(x[I], low, high); });
    } else if (kind == Hardswish) {
      unrolled<Count>([&]<int I>() {
        Floats gate = x[I] * (1.f / 6) + 0.5f;
        clamp_lanes(gate, 0, 1);
        x[I] *= gate;
      });
    }
  }
};

struct Product {
  std::span<const Run> runs;
  const float *weights, *bias;  // padded to whole vectors; the bias may be null
  float* out;
  int64_t pitch;  // from one pixel of `out` to the next
  Finish finish{};
};

// Calls `visit(first filter, width)` for each panel of filters. Packed weights lie panel by panel,
// and each panel is a matrix [depth, width] in which the width is whole vectors.
void each_panel(int64_t filters, const auto& visit) {
  const int64_t lanes = vector_bytes() / 4, vectors = (filters + lanes - 1) / lanes;
  const int64_t most = lanes == 16 && vectors == 5 ? 5 : vector_registers(vector_bytes()) / 8;
  for (int64_t left = (vectors + most - 1) / most, first = 0; left > 0; --left) {
    const int64_t width = (vectors - first + left - 1) / left;
    visit(first * lanes, width * lanes);
    first += width;
  }
}

// How products of one size are cut into tiles.
class Multiplier {
 public:
  // Each filter sums over all the runs, whose lengths add up to `depth`.
  static Multiplier dense(int64_t pixels, int64_t filters, int64_t depth);
  // Each filter sums over its own channel of the runs, which are the taps and hold whole vectors.
  // The weights lie vector by vector, and within that tap by tap.
  static Multiplier depthwise(int64_t pixels, int64_t filters);
  // On AVX-512, one run by 16 x 16 weights, without gaps between pixels, a bias or an activation.
  static Multiplier square(int64_t pixels);

  void operator()(const Product& product) const {
    for (const Pass& pass : passes_) pass.loop(product, pass);
  }

  // Tiles of one size, side by side.
  struct Pass {
    void (*loop)(const Product&, const Pass&);
    int64_t begin, end;       // pixels
    int64_t first, filters;   // the first filter, and how many are stored
    int64_t skipped_weights;  // those of the earlier panels
  };

 private:
  void cover(Pass pass, std::span<const decltype(Pass::loop)> by_height);

  SmallVector<Pass, 8> passes_;
};

}  // namespace tinydnn::loops::bands
