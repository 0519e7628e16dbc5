// The exponential, the logarithm and their relatives, for float and double. They have no calls or
// tables, so loops over them vectorise, and they are good to a few units in the last place.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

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

// The polynomial whose coefficients are Coefficient{}(0) ... Coefficient{}(Terms - 1).
template <int Terms, class T, class Coefficient>
T series(T x, Coefficient) {
  return [x]<int... I>(std::integer_sequence<int, I...>) {
    constexpr double coefficients[] = {Coefficient{}(I)...};
    return polynomial(x, coefficients[I]...);
  }(std::make_integer_sequence<int, Terms>{});
}

constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

// The first for float, and the second for double.
template <class T, class Value>
constexpr Value either(Value for_float, Value for_double) {
  return std::is_same_v<T, float> ? for_float : for_double;
}

// Adding it to a small number leaves the nearest integer in the low bits.
template <class T>
constexpr T kRounder = T(either<T>(0x1.8p23, 0x1.8p52));

// log(2) in two parts. The first has few bits, so that its small multiples are exact.
template <class T>
constexpr T kLn2High = T(either<T>(0.693359375, 0x1.62e42feep-1));
template <class T>
constexpr T kLn2Low = T(either<T>(std::numbers::ln2 - 0.693359375, 0x1.a39ef35793c76p-33));

// Beyond these, the exponential is 0 or infinite.
template <class T>
constexpr T kLowestPower = T(either<T>(-104, -746));
template <class T>
constexpr T kHighestPower = T(either<T>(89, 710));

namespace detail {

// A double's exponents stay in doubles, since AVX2 can neither convert nor halve 64-bit integers.
template <class T>
using Exponent = std::conditional_t<std::is_same_v<T, float>, int32_t, double>;

inline float two_to(int32_t n) { return std::bit_cast<float>(uint32_t(n + 127) << 23); }
inline double two_to(double n) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(n + (kRounder<double> + 1023)) << 52);
}

// e^x = 2^(a + b) (1 + rest). Two halves, since 2^(a + b) itself may be out of range.
template <class T>
struct SplitExp {
  T rest;
  Exponent<T> a, b;
};

template <int Terms, class T>
T exp_tail(T r) {
  return r * r * series<Terms>(r, [](int i) { return 1 / factorial(i + 2); });
}

inline SplitExp<float> split_exp(float x) {
  const float shifted = x * std::numbers::log2e_v<float> + kRounder<float>;
  const float n = shifted - kRounder<float>;
  const float r = x - n * kLn2High<float> - n * kLn2Low<float>;
  const int32_t power = std::bit_cast<int32_t>(shifted) - std::bit_cast<int32_t>(kRounder<float>);
  return {r + exp_tail<6>(r), power >> 1, power - (power >> 1)};
}

// `excess` is a part of the argument that is too small to show in `x`.
inline SplitExp<double> split_exp(double x, double excess = -0.) {
  const double n = (x * std::numbers::log2e + kRounder<double>)-kRounder<double>;
  const double high = x - n * kLn2High<double>, low = excess - n * kLn2Low<double>;
  const double half = (n / 2 + kRounder<double>)-kRounder<double>;
  return {high + (low + exp_tail<12>(high + low)), half, n - half};
}

// log((1 + s) / (1 - s)) = 2 s + s log_tail(s)
template <int Terms, class T>
T log_tail(T s) {
  return s * s * series<Terms>(s * s, [](int i) { return 2. / (2 * i + 3); });
}

// x = 2^exponent mantissa for a positive finite x, with a mantissa between sqrt(1/2) and sqrt(2).
template <class T>
struct SplitLog {
  T exponent, mantissa;
};

inline SplitLog<float> split_log(float x) {
  const bool denormal = x < std::numeric_limits<float>::min();
  const int32_t bits = std::bit_cast<int32_t>(x * (denormal ? 0x1p24f : 1.f));
  const int32_t exponent = (bits - std::bit_cast<int32_t>(0.70710678f)) >> 23;
  return {float(exponent - (denormal ? 24 : 0)), std::bit_cast<float>(bits - (exponent << 23))};
}

inline SplitLog<double> split_log(double x) {
  constexpr auto bits_of = std::bit_cast<uint64_t, double>;
  constexpr uint64_t lowest = bits_of(std::numbers::sqrt2 / 2), fraction = (1ull << 52) - 1;
  const bool denormal = x < std::numeric_limits<double>::min();
  const uint64_t bits = bits_of(x * (denormal ? 0x1p54 : 1.)) + (bits_of(1.) - lowest);
  const double biased = std::bit_cast<double>(bits >> 52 | bits_of(0x1p52)) - 0x1p52;
  return {biased - (denormal ? 1023. + 54 : 1023.),
          std::bit_cast<double>((bits & fraction) + lowest)};
}

template <class T>
T log_of_mantissa(T mantissa) {
  const T f = mantissa - 1, s = f / (mantissa + 1);
  return f - s * (f - log_tail<either<T>(4, 10)>(s));
}

// `value` if the logarithm of `x` is a finite number, and else what it is.
template <class T>
T if_log_is_finite(T x, T value) {
  const T special = x == 0 ? -infinity<T> : (x < 0 ? not_a_number<T> : x);
  return (x > 0) & (x < infinity<T>) ? value : special;
}

}  // namespace detail

template <std::floating_point T>
T exp(T x) {
  // Underflowing to zero by arithmetic is slow on some CPUs, and masks make -inf common.
  const bool vanishes = x < kLowestPower<T>;
  const auto [rest, a, b] =
      detail::split_exp(vanishes ? T(0) : (x > kHighestPower<T> ? kHighestPower<T> : x));
  return (1 + rest) * detail::two_to(a) * (vanishes ? T(0) : detail::two_to(b));
}

// The same for x <= 0 or NaN, as in softmax, in fewer instructions.
template <std::floating_point T>
T exp_to_one(T x) {
  const bool vanishes = x < kLowestPower<T>;
  const auto [rest, a, b] = detail::split_exp(vanishes ? T(0) : x);
  const T scale = detail::two_to(a + b + 64);
  return (scale * rest + scale) * (vanishes ? T(0) : T(0x1p-64));
}

template <std::floating_point T>
T expm1(T x) {
  const auto [rest, a, b] = detail::split_exp(clamp(x, T(-40), kHighestPower<T>));
  const T scale = detail::two_to(a);
  return std::copysign((scale * rest + (scale - detail::two_to(-b))) * detail::two_to(b), x);
}

template <std::floating_point T>
T log(T x) {
  const auto [exponent, mantissa] = detail::split_log(x);
  const T low = exponent * kLn2Low<T> + detail::log_of_mantissa(mantissa);
  return detail::if_log_is_finite(x, exponent * kLn2High<T> + low);
}

template <std::floating_point T>
T log1p(T x) {
  const T sum = 1 + x;
  const T lost = (x - (sum - 1)) / sum;  // what rounding the sum took from the logarithm
  return std::copysign(log(sum) + ((sum > 0) & (sum < infinity<T>) ? lost : T(0)), x);
}

// log(1 + e^-|x|)
template <std::floating_point T>
T log1p_exp_tail(T x) {
  const T e = exp_to_one(-std::abs(x)), s = e / (2 + e);
  return 2 * s + s * detail::log_tail<either<T>(7, 16)>(s);
}

template <std::floating_point T>
T tanh(T x) {
  // expm1, for a range in which the power of two needs no halving.
  const T size = std::abs(x);
  const auto [rest, a, b] = detail::split_exp(-2 * (size > 20 ? T(20) : size));
  const T scale = detail::two_to(a + b), e = scale * rest + (scale - 1);
  return std::copysign(e / (2 + e), x);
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
