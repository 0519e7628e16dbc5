// Elementwise formulas that few models use.
#include "loops/formula_loops.h"
#include "loops/gamma.h"

namespace tinydnn::loops {
namespace {

using std::numbers::pi;

// Beside its square, 1 is lost even in a double.
constexpr float kLarge = 1e9f;

template <class T>
T asinh(T x) {
  const T size = std::abs(x), near = size + size * size / (1 + std::sqrt(size * size + 1));
  const bool large = size > kLarge;
  return std::copysign(math::log1p(large ? size - 1 : near) + (large ? std::numbers::ln2_v<T> : 0),
                       x);
}

template <class T>
T acosh(T x) {
  const T near = x - 1 + std::sqrt((x - 1) * (x + 1));
  const T value =
      math::log1p(x > kLarge ? x - 1 : near) + (x > kLarge ? std::numbers::ln2_v<T> : 0);
  return x < 1 ? math::not_a_number<T> : value;
}

// A whole power is exact, since the exponential is left with 0.
template <class T>
T exp2(T x) {
  const T limit = T(math::either<T>(250, 2000)), inside = math::clamp(x, -limit, limit);
  const T whole = inside == inside ? std::nearbyint(inside) : 0, half = std::floor(whole / 2);
  using Exponent = math::detail::Exponent<T>;
  return math::exp((inside - whole) * std::numbers::ln2_v<T>) *
         math::detail::two_to(Exponent(half)) * math::detail::two_to(Exponent(whole - half));
}

// Scaling by a power of two keeps the squares in range, and is exact.
template <class T>
T hypot(T a, T b) {
  const T larger = math::max(std::abs(a), std::abs(b));
  const T far = T(math::either<T>(0x1p50, 0x1p500)), up = T(math::either<T>(0x1p90, 0x1p600));
  const T scale = larger > far ? 1 / up : larger < 1 / far ? up : 1;
  const T length = std::sqrt((a * scale) * (a * scale) + (b * scale) * (b * scale)) / scale;
  const bool infinite = (std::abs(a) == math::infinity<T>) | (std::abs(b) == math::infinity<T>);
  return infinite ? math::infinity<T> : length;
}

// Winitzki's approximation is within 0.2%, and each step of Halley's method triples the digits.
template <class T>
T erfinv(T x) {
  const T size = std::abs(x);
  const T spread = size < T(0.01) ? -size * size : math::log((1 - size) * (1 + size));
  const T middle = spread / 2 + T(2 / (pi * 0.147)), scaled = spread / T(-0.147);
  T y = std::sqrt(scaled / (std::sqrt(middle * middle + scaled) + middle));
  constexpr int kSteps = math::either<T>(1, 3);
#pragma GCC unroll 3
  for (int i = 0; i < kSteps; ++i) {
    const T gaussian = math::exp_to_one(-y * y);
    const T miss = size < T(0.5) ? math::erf(y) - size : (1 - size) - math::erfc(y, gaussian);
    const T step = miss / (gaussian * T(2 * std::numbers::inv_sqrtpi));
    y -= step / (1 + y * step);
  }
  return std::copysign(size == 1 ? math::infinity<T> : y, x);
}

// In a dtype with these limits, which may be narrower than T. A step of just over half the gap
// rounds to the neighbour, and scaling keeps small steps exact.
template <class T>
T nextafter(T x, T goal, T largest, T eps, T smallest_normal) {
  const bool small = std::abs(x) < 1;
  const T scaled = x * (small ? T(0x1p60) : 1);
  const T least = small ? smallest_normal * T(0x1p60) * eps : 0;
  const T step = std::max(std::abs(scaled) * (eps / 2 * (1 + eps)), least);
  const T moved = (goal > x ? scaled + step : scaled - step) * (small ? T(0x1p-60) : 1);
  const T next = std::abs(x) == math::infinity<T> ? largest : moved;
  return (x == goal) | (goal != goal) ? goal : std::copysign(next, x == 0 ? goal : x);
}

// A negative number of places counts as all of them.
int64_t left_shift(int64_t x, int64_t places) { return uint64_t(places) < 64 ? x << places : 0; }
int64_t right_shift(int64_t x, int64_t places) { return x >> std::min<uint64_t>(places, 63); }

}  // namespace

std::vector<Formula> rare() {
  return {
      op<Float, 1>("asinh", [](auto x) { return asinh(x); }),
      op<Float, 1>("acosh", [](auto x) { return acosh(x); }),
      op<Float, 1>("logit", [](auto p) { return math::log(p / (1 - p)); }),
      op<Float, 1>("erfinv", [](auto x) { return erfinv(x); }),
      op<Float, 1>("lgamma", [](auto x) { return math::lgamma(x); }),
      op<Float, 1>("digamma", [](auto x) { return math::digamma(x); }),
      op<Float, 1>("exp2", [](auto x) { return exp2(x); }),
      op<FloatOnly, 1>("frac", [](auto x) { return x - std::trunc(x); }),
      op<Float, 2>("hypot", [](auto a, auto b) { return hypot(a, b); }),
      op<Float, 2>("copysign", [](auto a, auto b) { return std::copysign(a, b); }),
      op<Float, 2>("xlogy",
                   [](auto x, auto y) { return (x == 0) & (y == y) ? 0 : x * math::log(y); }),
      op<FloatOnly, 3, 2>("nextafter", [](auto... operands) { return nextafter(operands...); }),
      op<IntOnly, 2>("bitwise_left_shift",
                     [](auto x, auto places) { return left_shift(x, places); }),
      op<IntOnly, 2>("bitwise_right_shift",
                     [](auto x, auto places) { return right_shift(x, places); }),
  };
}

}  // namespace tinydnn::loops
