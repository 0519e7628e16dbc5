// The logarithm of the gamma function, and its derivative.
#pragma once

#include "loops/special.h"

namespace tinydnn::math {

// Stirling's series is exact in a double from 10 up. A smaller argument is first raised by 10, and
// a negative one is reflected.
struct Raised {
  double z, product = 1, slope = 0;  // of z (z + 1) ... (z + 9), which raising divides out

  explicit Raised(double x) : z(x < 0 ? 1 - x : x) {
#pragma GCC unroll 10
    for (int i = 0; i < 10; ++i) slope = slope * (z + i) + product, product *= z + i;
    const bool raise = z < 10;
    product = raise ? product : 1, slope = raise ? slope : 0, z = raise ? z + 10 : z;
  }
};

inline double lgamma(double x) {
  using std::numbers::pi;
  const Raised raised(x);
  const double z = raised.z, inverse = 1 / z;
  const double series = polynomial(inverse * inverse, 1. / 12, -1. / 360, 1. / 1260, -1. / 1680,
                                   1. / 1188, -691. / 360360, 1. / 156);
  const double stirling = (z - 0.5) * log(z) - z + 0.91893853320467274 + series * inverse;
  const double sine = std::abs(sin(pi * (x - std::nearbyint(x))));
  const double rest = log(x < 0 ? sine / (pi * raised.product) : std::abs(raised.product));
  const double value = x < 0 ? -stirling - rest : stirling - rest;
  return std::abs(x) == infinity<double> ? std::abs(x) : (x == 1) | (x == 2) ? 0 : value;
}

inline double digamma(double x) {
  using std::numbers::pi;
  const Raised raised(x);
  const double inverse = 1 / raised.z, square = inverse * inverse;
  const double series =
      polynomial(square, 1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132, -691. / 32760, 1. / 12);
  const double value =
      log(raised.z) - inverse / 2 - series * square - raised.slope / raised.product;
  const double offset = x - std::nearbyint(x);
  const double reflected = offset == 0 ? not_a_number<double> : value - pi / tan(pi * offset);
  return x < 0 ? reflected : x == 0 ? -1 / x : value;
}

}  // namespace tinydnn::math
