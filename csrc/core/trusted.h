// The inputs on which a fast but imperfect kernel is right.
#pragma once

#include <cmath>

namespace tinydnn {

// Those within [low, high], less those within (hole, 0). Never NaN.
struct Trusted {
  float low = -INFINITY, high = INFINITY, hole = 0;

  bool has(float x) const { return (x >= low) & (x <= high) & !((x > hole) & (x < 0)); }
};

}  // namespace tinydnn
