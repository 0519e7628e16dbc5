// The inputs on which a fast but imperfect kernel is right.
#pragma once

#include <cmath>

namespace tinydnn {

// Those within [low, high], less those within (hole, 0). Never NaN.
struct Trusted {
  float low = -INFINITY, high = INFINITY, hole = 0;

  // All ones if it does, the form in which AVX2 vectorises it.
  int doubts(float x) const {
    return (x >= low ? 0 : -1) | (x <= high ? 0 : -1) | ((x > hole ? -1 : 0) & (x < 0 ? -1 : 0));
  }
};

}  // namespace tinydnn
