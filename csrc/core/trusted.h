// The inputs on which a fast but imperfect kernel is right.
#pragma once

#include <cmath>

namespace tinydnn {

// The inputs within [low, high]. NaN is never included.
struct Trusted {
  float low = -INFINITY, high = INFINITY;

  // Returns a mask, all ones if `x` is not trusted, because AVX2 vectorises that form.
  int doubts(float x) const { return (x >= low ? 0 : -1) | (x <= high ? 0 : -1); }
};

}  // namespace tinydnn
