// Elementary functions. The float ones have no calls or tables, so loops over them vectorise;
// they are good to a few units in the last place. The double ones are the C library's.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

namespace tinydnn::math {

template <class T>
constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();

// Both keep NaN.
template <class T>
T max(T a, T b) {
  return (a > b) | (a != a) ? a : b;
}
template <class T>
T min(T a, T b) {
  return (a < b) | (a != a) ? a : b;
}

// Keeps a NaN in `x`; the bounds are numbers.
template <class T>
T clamp(T x, T low, T high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

// c0 + c1 x + c2 x^2 + ...
template <class T, class... Rest>
T polynomial(T x, double c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0)
    return T(c0);
  else
    return T(c0) + x * polynomial(x, rest...);
}

namespace detail {

constexpr float kLn2High = 0.693359375f;  // few bits, so that small multiples are exact
constexpr float kLn2Low = float(std::numbers::ln2 - 0.693359375);

inline float two_to(int32_t n) { return std::bit_cast<float>(uint32_t(n + 127) << 23); }

// e^x = 2^(a + b) (1 + rest). Two halves, since 2^(a + b) itself may be out of range.
struct SplitExp {
  float rest;
  int32_t a, b;
};

inline SplitExp split_exp(float x) {
  constexpr float rounder = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  const float shifted = x * std::numbers::log2e_v<float> + rounder;
  const float n = shifted - rounder;
  const float r = x - n * kLn2High - n * kLn2Low;
  const int32_t power = std::bit_cast<int32_t>(shifted) - std::bit_cast<int32_t>(rounder);
  const float series = polynomial(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040);
  return {r + r * r * series, power >> 1, power - (power >> 1)};
}

// log((1 + s) / (1 - s)), for |s| <= 1/3.
template <class T>
T log_ratio(T s) {
  const T tail = polynomial(s * s, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15);
  return 2 * s + s * s * s * tail;
}

// x = 2^exponent (1 + s) / (1 - s) for a positive finite x, with |s| < 0.172.
template <class T>
struct SplitLog {
  T exponent, s;
};

template <class T>
SplitLog<T> split_log(float x) {
  const bool denormal = x < std::numeric_limits<float>::min();
  const int32_t bits = std::bit_cast<int32_t>(x * (denormal ? 0x1p24f : 1.f));
  const int32_t exponent = (bits - std::bit_cast<int32_t>(0.70710678f)) >> 23;
  const T mantissa = std::bit_cast<float>(bits - (exponent << 23));
  return {T(exponent - (denormal ? 24 : 0)), (mantissa - 1) / (mantissa + 1)};
}

// sin(x + quarters * pi / 2), for |x| <= kLargestFastAngle.
inline float sine(float x, int32_t quarters) {
  const float turns = (x * float(2 / std::numbers::pi) + 0x1.8p23f) - 0x1.8p23f;
  const float r = float(double(x) - double(turns) * (std::numbers::pi / 2)), r2 = r * r;
  const int32_t quadrant = int32_t(turns) + quarters;
  const float odd = r * polynomial(r2, 1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880);
  const float even = polynomial(r2, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800);
  const float value = quadrant & 1 ? even : odd;
  return quadrant & 2 ? -value : value;
}

}  // namespace detail

inline float exp(float x) {
  // Underflowing to zero by arithmetic is slow on some CPUs, and masks make -inf common.
  const bool vanishes = x < -104.f;
  const auto [rest, a, b] = detail::split_exp(vanishes ? 0.f : (x > 89.f ? 89.f : x));
  return (1 + rest) * detail::two_to(a) * (vanishes ? 0.f : detail::two_to(b));
}

// The same for x <= 0 or NaN, as in softmax, in fewer instructions.
inline float exp_to_one(float x) {
  const bool vanishes = x < -104.f;
  const auto [rest, a, b] = detail::split_exp(vanishes ? 0.f : x);
  const float scale = detail::two_to(a + b + 64);
  return (scale * rest + scale) * (vanishes ? 0.f : 0x1p-64f);
}

inline float expm1(float x) {
  const auto [rest, a, b] = detail::split_exp(clamp(x, -30.f, 89.f));
  const float scale = detail::two_to(a);
  return (scale * rest + (scale - detail::two_to(-b))) * detail::two_to(b);
}

inline float log(float x) {
  const auto [exponent, s] = detail::split_log<float>(x);
  const float value =
      exponent * detail::kLn2High + (exponent * detail::kLn2Low + detail::log_ratio(s));
  const float special = x == 0 ? -infinity<float> : (x < 0 ? not_a_number<float> : x);
  return (x > 0) & (x < infinity<float>) ? value : special;
}

inline float log1p(float x) {
  const float sum = 1 + x;
  const float lost = (x - (sum - 1)) / sum;  // what rounding the sum took from the logarithm
  return log(sum) + ((sum > 0) & (sum < infinity<float>) ? lost : 0.f);
}

// log(1 + e^-|x|)
inline float log1p_exp_tail(float x) {
  const float e = exp(-std::abs(x));
  return detail::log_ratio(e / (2 + e));
}

inline float tanh(float x) {
  // expm1, for a range in which the power of two needs no halving.
  const float size = std::abs(x);
  const auto [rest, a, b] = detail::split_exp(-2 * (size > 10.f ? 10.f : size));
  const float scale = detail::two_to(a + b), e = scale * rest + (scale - 1);
  return std::copysign(e / (2 + e), x);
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

inline float erf(float x) {
  const float series = polynomial(x * x, 1, -1. / 3, 1. / 10, -1. / 42, 1. / 216, -1. / 1320);
  const float near_zero = x * series * float(2 * std::numbers::inv_sqrtpi);
  return std::abs(x) < 0.5f ? near_zero : std::copysign(1 - erfc(std::abs(x), exp(-x * x)), x);
}

constexpr float kLargestFastAngle = 1e5f;
inline float sin(float x) { return detail::sine(x, 0); }
inline float cos(float x) { return detail::sine(x, 1); }

inline float pow(float x, float y) {
  // y log|x| in double, because the exponential magnifies its error.
  const float size = std::abs(x);
  const auto [exponent, s] = detail::split_log<double>(size);
  const double logarithm = exponent * std::numbers::ln2 + detail::log_ratio(s);
  const double power = y * logarithm;
  const float high = float(power), low = float(power - high);
  const float edge = y * (size == 0 ? -infinity<float> : size);
  const bool ordinary = (size > 0) & (size < infinity<float>);
  const float magnitude =
      exp(ordinary ? high : edge) * (ordinary & (std::abs(high) < 128) ? 1 + low : 1.f);
  const bool whole = std::trunc(y) == y, odd = whole & (std::trunc(y / 2) != y / 2);
  const float value = odd ? std::copysign(magnitude, x) : magnitude;
  const bool one = (y == 0) | (x == 1) | ((size == 1) & (std::abs(y) == infinity<float>));
  return one ? 1.f : ((x < 0) & ordinary & !whole ? not_a_number<float> : value);
}

inline float atan2(float y, float x) {
  const float a = std::abs(y), b = std::abs(x), low = a < b ? a : b, high = a < b ? b : a;
  const float ratio = low == high ? (high == 0 ? 0.f : 1.f) : low / high;
  // Halving the angle twice brings its tangent below 0.2, where the series is short.
  const float half = ratio / (1 + std::sqrt(1 + ratio * ratio));
  const float t = half / (1 + std::sqrt(1 + half * half));
  float angle = 4 * t * polynomial(t * t, 1, -1. / 3, 1. / 5, -1. / 7, 1. / 9);
  angle = a > b ? std::numbers::pi_v<float> / 2 - angle : angle;
  return std::copysign(std::copysign(1.f, x) < 0 ? std::numbers::pi_v<float> - angle : angle, y);
}

inline double atan2(double y, double x) { return std::atan2(y, x); }
inline double exp(double x) { return std::exp(x); }
inline double exp_to_one(double x) { return std::exp(x); }
inline double expm1(double x) { return std::expm1(x); }
inline double log(double x) { return std::log(x); }
inline double log1p(double x) { return std::log1p(x); }
inline double log1p_exp_tail(double x) { return std::log1p(std::exp(-std::abs(x))); }
inline double tanh(double x) { return std::tanh(x); }
inline double erfc(double x, double) { return std::erfc(x); }
inline double erf(double x) { return std::erf(x); }
inline double sin(double x) { return std::sin(x); }
inline double cos(double x) { return std::cos(x); }
inline double pow(double x, double y) { return std::pow(x, y); }

inline int64_t pow(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  int64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

template <class T>
T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

template <class T>
T softplus(T x) {
  return (x < 0 ? T(0) : x) + log1p_exp_tail(x);
}

}  // namespace tinydnn::math
