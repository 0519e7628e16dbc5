// The inputs on which a fast but imperfect kernel is right.
#pragma once

#include <cmath>

namespace tinydnn {

// The inputs within [low, high], except those within (hole, 0). NaN is never included.
struct Trusted {
  float low = -INFINITY, high = INFINITY, hole = 0;

  // Returns a mask, all ones if `x` is not trusted, because AVX2 vectorises that form.
  int doubts(float x) const {
    return (x >= low ? 0 : -1) | (x <= high ? 0 : -1) | ((x > hole ? -1 : 0) & (x < 0 ? -1 : 0));
  }
};

}  // namespace tinydnn
