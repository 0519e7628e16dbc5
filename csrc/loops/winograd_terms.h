// The products from which Winograd's method builds a 2x2 tile of a convolution's result.
//
// Along one axis, two neighbouring results are m0 + m1 + m2 and m1 - m2 - m3. Three taps that lie
// a stride apart add one product to each of these four points, in place of six products; two such
// taps add three, in place of four. A kernel of any size and stride is a sum of such groups, as in
// Huang et al., "DWM: A Decomposable Winograd Method for Convolution Acceleration". Larger tiles
// would save more, but these scale only by 1/2, and so are as accurate as the direct sum.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace tinydnn::loops::winograd {

constexpr int kPoints = 16;

// Result i is the sum over the taps of input[i * stride + offset] * weight[index].
struct Axis {
  struct Tap {
    int64_t offset, index;
  };
  std::vector<Tap> taps;  // by rising offset
  int64_t stride;
};

struct Terms {
  // The input's factor along one axis is input[first] + sign * input[second].
  struct Pair {
    int64_t first, second;
    float sign;
  };
  // The weight's factor is a sum of these.
  struct Share {
    int64_t tap;  // numbered row by row
    float factor;
  };
  struct Term {
    Pair down, across;
    std::vector<Share> shares;
  };

  // `width` is the kernel's.
  Terms(const Axis& down, const Axis& across, int64_t width);

  int64_t count() const { return std::ssize(all); }
  int64_t at(int point) const { return starts[point + 1] - starts[point]; }

  std::vector<Term> all;  // point by point
  std::array<int64_t, kPoints + 1> starts{};
  std::array<int64_t, 2> stride;
  std::vector<int64_t> taps;  // those in use, in the order of their offsets
  bool is_3x3;                // with a stride of 1, for which the transforms are spelled out
};

}  // namespace tinydnn::loops::winograd
