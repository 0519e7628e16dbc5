// Powers, other logarithms, the error function and trigonometry, in the manner of math.h.
#pragma once

#include "loops/math.h"

namespace tinydnn::math {
namespace detail {

// A number with twice a double's digits.
struct Wide {
  double high, low;
};

// Exact, if `a` is 0 or the larger.
inline Wide wide_sum(double a, double b) {
  const double high = a + b;
  return {high, b - (high - a)};
}

inline Wide wide_product(Wide a, double b, double b_low = 0) {
  const double high = a.high * b;
  return {high, std::fma(a.high, b, -high) + (a.low * b + a.high * b_low)};
}

// The logarithm of a positive finite number, with about twice its digits. An exponential would
// magnify the error of a plain one.
inline double wide_log(float x) {
  const auto [exponent, mantissa] = split_log(x);
  const double s = (mantissa - 1.) / (mantissa + 1.);
  return exponent * std::numbers::ln2 + (2 * s + s * log_tail<7>(s));
}

inline Wide wide_log(double x) {
  const auto [exponent, mantissa] = split_log(x);
  const Wide sum = wide_sum(1, mantissa);
  const double f = mantissa - 1, inverse = 1 / sum.high, s = f * inverse;
  const Wide ratio{s, (std::fma(-s, sum.high, f) - s * sum.low) * inverse};
  // 2 s + 2/3 s^3 + ..., with the first two terms wide.
  const Wide square = wide_product(ratio, s, ratio.low);
  const Wide cubic =
      wide_product(wide_product(square, s, ratio.low), 2. / 3, 0x1.5555555555555p-55);
  const double rest = series<10>(square.high, [](int i) { return 2. / (2 * i + 5); });
  const Wide first = wide_sum(exponent * kLn2High<double>, 2 * s);
  const Wide second = wide_sum(first.high, cubic.high);
  const double small = first.low + second.low + cubic.low + 2 * ratio.low;
  return wide_sum(second.high,
                  small + exponent * kLn2Low<double> + s * square.high * square.high * rest);
}

// size^y, for a size that is positive and finite. The float one is nearly always rounded correctly.
inline float power(float size, float y) {
  const double x = clamp(y * wide_log(size), -110., 90.);
  const double n = (x * std::numbers::log2e + kRounder<double>)-kRounder<double>;
  const double r = x - n * std::numbers::ln2;
  return float((1 + r + exp_tail<7>(r)) * two_to(n));
}

inline double power(double size, double y) {
  const auto [high, low] = wide_product(wide_log(size), y);
  const bool vanishes = high<kLowestPower<double>, overflows = high> kHighestPower<double>;
  const auto [rest, a, b] =
      split_exp(vanishes | overflows ? 0 : high, vanishes | overflows ? 0 : low);
  return (1 + rest) * two_to(a) * (vanishes ? 0 : overflows ? infinity<double> : two_to(b));
}

// x = turns pi / 2 + angle, for |x| <= kLargestFastAngle.
template <class T>
struct Quadrant {
  T sine, cosine;                                                          // of the angle
  std::conditional_t<std::is_same_v<T, float>, uint32_t, uint64_t> turns;  // in the low bits
};

template <class T>
Quadrant<T> quadrant(T x) {
  const T shifted = x * T(2 / std::numbers::pi) + kRounder<T>;
  const double turns = shifted - kRounder<T>;
  T r;
  if constexpr (std::is_same_v<T, float>)
    r = float(x - turns * 0x1.921fb544p0 - turns * 0x1.0b4611a626331p-34);
  else  // pi / 2 in three parts, whose first two have exact multiples
    r = x - turns * 0x1.921fb544p0 - turns * 0x1.0b4611a6p-34 - turns * 0x1.3198a2e037073p-69;
  const T minus_square = -r * r;
  const T odd =
      series<either<T>(5, 9)>(minus_square, [](int i) { return 1 / factorial(2 * i + 1); });
  const T even = series<either<T>(6, 9)>(minus_square, [](int i) { return 1 / factorial(2 * i); });
  return {r * odd, even, std::bit_cast<decltype(Quadrant<T>::turns)>(shifted)};
}

// sin(x + quarters * pi / 2)
template <class T>
T sine(T x, unsigned quarters) {
  const auto [odd, even, turns] = quadrant(x);
  const T value = (turns + quarters) & 1 ? even : odd;
  return (turns + quarters) & 2 ? -value : value;
}

}  // namespace detail

template <std::floating_point T>
T pow(T x, T y) {
  const T size = std::abs(x);
  const bool ordinary = (size > 0) & (size < infinity<T>);
  const T edge = y * (size == 0 ? -infinity<T> : size);
  const T magnitude = ordinary ? detail::power(size, y) : (edge < 0 ? T(0) : edge);
  const bool whole = std::nearbyint(y) == y, odd = whole & (std::nearbyint(y / 2) != y / 2);
  const T value = odd ? std::copysign(magnitude, x) : magnitude;
  const bool one = (y == 0) | (x == 1) | ((size == 1) & (std::abs(y) == infinity<T>));
  return one ? T(1) : ((x < 0) & ordinary & !whole ? not_a_number<T> : value);
}

inline int64_t pow(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  int64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

// Both give whole numbers for powers of their base.
template <class T>
T log2(T x) {
  const auto [exponent, mantissa] = detail::split_log(x);
  const T fraction = detail::log_of_mantissa(mantissa) * std::numbers::log2e_v<T>;
  return detail::if_log_is_finite(x, exponent + fraction);
}

template <class T>
T log10(T x) {
  // log10(2) in two parts, the first with exact multiples.
  constexpr T high = T(either<T>(0x1.344p-2, 0x1.34413508p-2));
  constexpr T low = T(either<T>(0x1.3509f79fef312p-18, 0x1.f79fef311f12bp-34));
  const auto [exponent, mantissa] = detail::split_log(x);
  const T fraction = detail::log_of_mantissa(mantissa) * std::numbers::log10e_v<T>;
  return detail::if_log_is_finite(x, exponent * high + (exponent * low + fraction));
}

// From e^(|x| / 2), since these are still finite where e^|x| has overflowed.
template <class T>
T sinh(T x) {
  const T e = expm1(std::abs(x) / 2), whole = e * (e + 2);  // expm1(|x|)
  const T value = std::abs(x) > 40 ? e * (e / 2 + 1) : (whole + whole / (whole + 1)) / 2;
  return std::copysign(value, x);
}

template <class T>
T cosh(T x) {
  const T root = exp(std::abs(x) / 2), half = root * (root / 2);
  return half + T(0.25) / half;
}

template <class T>
T atanh(T x) {
  const T size = std::abs(x);
  return std::copysign(log1p(2 * size / (1 - size)) / 2, x);
}

// erfc(x), given e^(-x^2), which a caller may need too.
inline float erfc(float x, float gaussian) {
  // A least-squares fit of erfc(z) e^(z^2) / t, within 6e-8 for z up to 10.4.
  const float t = 2 / (2 + std::abs(x));
  const float fit = polynomial(t, 0.282081961, 0.282461166, 0.242423445, 0.205591805, -0.0339681884,
                               0.289371332, -0.497601939, 0.289829639, -0.0601892704);
  const float tail = gaussian * t * fit;
  return x < 0 ? 2 - tail : tail;
}

inline double erfc(double x, double gaussian) {
  // A Chebyshev fit of erfc(z) e^(z^2) / t, within 2e-17 for z up to 27.3.
  const double t = 1 / (3.5 + std::abs(x));
  const double fit = polynomial(
      1 - 7 * t, 1.08705558926226, -0.937799724567112, 0.6941136466346445, -0.43525602671688707,
      0.22573862164740896, -0.09231870663851963, 0.026518619881682366, -0.0031770503424609774,
      -0.0013053546917882644, 0.0007145316863235731, -4.206216574633903e-05, -7.477710167288466e-05,
      1.8647194802842205e-05, 7.244211263649345e-06, -3.3920338678155293e-06, -7.96462774482471e-07,
      5.505300844119471e-07, 1.1619925172310234e-07, -8.35036726289028e-08, -2.1769960494460356e-08,
      9.03672996122364e-09, 3.2950866556691942e-09);
  const double tail = gaussian * t * fit;
  return x < 0 ? 2 - tail : tail;
}

template <class T>
T erf(T x) {
  const T sum =
      series<either<T>(6, 12)>(-x * x, [](int i) { return 1 / (factorial(i) * (2 * i + 1)); });
  const T near_zero = x * sum * T(2 * std::numbers::inv_sqrtpi);
  const T far = 1 - erfc(std::abs(x), exp_to_one(-x * x));
  return std::abs(x) < T(0.5) ? near_zero : std::copysign(far, x);
}

constexpr float kLargestFastAngle = 1e5f;
template <class T>
T sin(T x) {
  return detail::sine(x, 0);
}
template <class T>
T cos(T x) {
  return detail::sine(x, 1);
}
template <class T>
T tan(T x) {
  const auto [sine, cosine, turns] = detail::quadrant(x);
  return (turns & 1 ? -cosine : sine) / (turns & 1 ? sine : cosine);
}

template <class T>
T atan2(T y, T x) {
  constexpr T pi = std::numbers::pi_v<T>;
  const T a = std::abs(y), b = std::abs(x), low = a < b ? a : b, high = a < b ? b : a;
  const T ratio = low == high ? (high == 0 ? T(0) : T(1)) : low / high;
  // Turning back by pi / 4 keeps the tangent under sqrt(2) - 1, where a Chebyshev fit is short.
  const bool turned = ratio > std::numbers::sqrt2_v<T> - 1;
  const T t = turned ? (ratio - 1) / (ratio + 1) : ratio, square = t * t;
  const T fit =
      std::is_same_v<T, float>
          ? polynomial(square, -0.333333318, 0.199995402, -0.142639464, 0.107436316, -0.0645159726)
          : polynomial(square, -0.3333333333333333, 0.19999999999995513, -0.1428571428466518,
                       0.11111111015146714, -0.0909090457366906, 0.07692183087342026,
                       -0.06664509989818045, 0.058581362519061465, -0.05085383488842831,
                       0.03922974453661223, -0.019174543572021332);
  T angle = (turned ? pi / 4 : T(0)) + (t + t * square * fit);
  angle = a > b ? pi / 2 - angle : angle;
  return std::copysign(std::copysign(T(1), x) < 0 ? pi - angle : angle, y);
}

// Whether `fmod` cannot serve: the quotient is too large to be exact, or something is not finite.
template <class T>
bool is_hard_to_divide(T a, T b) {
  return !(std::abs(a) < std::abs(b) * T(either<T>(0x1p22, 0x1p51))) | (std::abs(b) == infinity<T>);
}

template <class T>
T fmod(T a, T b) {
  // The rounded quotient may be one too large. The multiply-add is exact.
  const T size = std::abs(a), step = std::abs(b);
  const T rest = std::fma(-std::nearbyint(size / step), step, size);
  return std::copysign(rest < 0 ? rest + step : rest, a);
}

}  // namespace tinydnn::math
