// Samplers that loop until they accept. Each is a formula of its parameters and a key, a uniform
// float64 that seeds the element's own stream, so threads and fusion do not change the result.
#include "loops/formula_loops.h"
#include "loops/gamma.h"
#include "loops/generate.h"

namespace tinydnn::loops {
namespace {

using std::numbers::pi;
constexpr double kNan = math::not_a_number<double>, kLargest = std::numeric_limits<double>::max();

class Draws {
 public:
  explicit Draws(double key) : stream_{mix(std::bit_cast<uint64_t>(key)), 0} {}

  // Strictly between 0 and 1.
  double uniform() { return (double(int64_t(stream_[taken_++] >> 12)) + 0.5) * 0x1p-52; }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * math::cos(2 * pi * uniform());
  }

 private:
  Stream stream_;
  int64_t taken_ = 0;
};

// The logarithm of a gamma variate, by Marsaglia and Tsang's method. The variate itself underflows
// half of the time at a concentration of 0.001.
[[gnu::noinline]] double log_gamma_draw(double a, double key) {
  if (!(a > 0 && a <= kLargest)) return a > 0 ? a : kNan;
  Draws draws(key);
  const double lowering = a < 1 ? std::log(draws.uniform()) / a : 0;
  const double d = (a < 1 ? a + 1 : a) - 1. / 3, c = 1 / (3 * std::sqrt(d));
  while (true) {
    const double z = draws.normal(), w = c * z, u = draws.uniform();
    if (w <= -1) continue;
    if (u < 1 - 0.0331 * (z * z) * (z * z) ||
        std::log(u) < z * z / 2 + d * (3 * std::log1p(w) - w * (3 + w * (3 + w))))
      return std::max(std::log(d * (1 + w) * (1 + w) * (1 + w)) + lowering, -kLargest);
  }
}

// The slope h = d log(x) / da of a gamma variate x at a fixed quantile is -(dP/da) / (x dP/dx),
// where P(a, x) is the distribution function. Three forms of it follow.

// From the series P = x^a e^-x / Gamma(a + 1) * sum of x^n / ((a + 1) ... (a + n)).
double slope_by_series(double a, double x, double log_x) {
  double term = 1, weight = math::digamma(a + 1) - log_x, total = weight;
  for (double n = 1; term > 1e-17; ++n) {
    const double inverse = 1 / (a + n);
    term *= x * inverse, weight += inverse, total += term * weight;
  }
  return total / a;
}

// From Legendre's continued fraction 1 - P = x^a e^-x / Gamma(a) / f, differentiated from its tail.
double slope_by_fraction(double a, double x, double log_x) {
  const int depth = 24 + int(120 / x);
  double f = x - a + 2 * depth + 1, slope = -1;
  for (int n = depth; n > 0; --n) {
    const double inverse = 1 / f, quotient = n * (a - n) * inverse;
    slope = (n - quotient * slope) * inverse - 1;
    f = x - a + 2 * n - 1 + quotient;
  }
  return (log_x - math::digamma(a) - slope / f) / f;
}

// Both need some sqrt(a) terms near the mean. With u = log(x / a), conservation of probability says
// a (e^u - 1) h = u + log(a) - digamma(a) + dh/du. Solving that for one power of 1 / a after
// another gives h as the sum of table[k][n] u^n / a^(k + 1).
constexpr int kOrders = 8, kPowers = 18;
constexpr auto kExpansion = [] {
  constexpr int kLength = kPowers + 2 * kOrders;  // each order uses up two powers
  std::array<std::array<double, kLength>, kOrders> table{};
  for (int k = 0; k < kOrders; ++k)
    for (int n = 0; n + 2 * k < kLength; ++n) {
      double rest = k ? (n + 2) * table[k - 1][n + 2] : n == 0, factorial = 1;
      for (int j = 1; j <= n; ++j) rest -= table[k][n - j] / (factorial *= j + 1);
      table[k][n] = rest;
    }
  return table;
}();

double slope_by_expansion(double a, double u) {
  std::array<double, kPowers> coefficients{};
  const double inverse = 1 / a;
  for (int k = kOrders; k--;)
    for (int n = 0; n < kPowers; ++n)
      coefficients[n] = (coefficients[n] + kExpansion[k][n]) * inverse;
  double total = 0;
  for (int n = kPowers; n--;) total = total * u + coefficients[n];
  return total;
}

[[gnu::noinline]] double log_gamma_draw_slope(double a, double log_x) {
  if (!(a > 0 && a <= kLargest && std::abs(log_x) <= kLargest)) return kNan;
  if (a >= 20)
    if (const double u = log_x - std::log(a); std::abs(u) < 1) return slope_by_expansion(a, u);
  const double x = std::exp(log_x);
  if (x > a + 4) return slope_by_fraction(a, x, log_x);
  // It stays finite, since it is multiplied by a variate that may have underflowed.
  return std::min(slope_by_series(a, x, log_x), kLargest);
}

// The logarithm of a Poisson probability, arranged so that large terms do not cancel.
double log_poisson(double k, double rate) {
  if (k < 16) return k * std::log(rate) - rate - math::lgamma(k + 1);
  const double tail = math::polynomial(1 / (k * k), 1. / 12, -1. / 360, 1. / 1260, -1. / 1680) / k;
  return (k - rate) - k * std::log1p((k - rate) / rate) - std::log(2 * pi * k) / 2 - tail;
}

// Walks up from 0, whose probability is `mass`. `ratio(k)` is P(k + 1) / P(k).
double by_inversion(Draws& draws, double mass, auto ratio) {
  while (true) {  // again only if rounding left the probabilities' sum below the draw
    double left = draws.uniform();
    for (double k = 0, p = mass; p > 0; p *= ratio(k), ++k)
      if ((left -= p) <= 0) return k;
  }
}

// Hoermann's transformed rejection with a squeeze, for means from 10 up.
struct Hat {
  double a, b, centre, squeeze, height;
};

double by_rejection(Draws& draws, const Hat& hat, double most, auto log_mass) {
  while (true) {
    const double u = draws.uniform() - 0.5, v = draws.uniform(), edge = 0.5 - std::abs(u);
    const double k = std::floor((2 * hat.a / edge + hat.b) * u + hat.centre);
    if (k < 0 || k > most) continue;
    if (edge >= 0.07 && v <= hat.squeeze) return k;
    if (std::log(v * hat.height / (hat.a / (edge * edge) + hat.b)) <= log_mass(k)) return k;
  }
}

[[gnu::noinline]] double poisson_draw(double rate, double key) {
  if (!(rate >= 0 && rate <= kLargest)) return rate > 0 ? rate : kNan;
  Draws draws(key);
  if (rate < 10)
    return by_inversion(draws, std::exp(-rate), [=](double k) { return rate / (k + 1); });
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const Hat hat{0.02483 * b - 0.059, b, rate + 0.43, 0.9277 - 3.6224 / (b - 2),
                1.1239 + 1.1328 / (b - 3.4)};
  return by_rejection(draws, hat, kLargest, [=](double k) { return log_poisson(k, rate); });
}

[[gnu::noinline]] double binomial_draw(double n, double p, double key) {
  if (!(n >= 0 && n <= kLargest && n == std::floor(n) && p >= 0 && p <= 1)) return kNan;
  if (p > 0.5) return n - binomial_draw(n, 1 - p, key);
  Draws draws(key);
  const double mean = n * p, odds = p / (1 - p);
  if (mean < 10)
    return by_inversion(draws, std::exp(n * std::log1p(-p)),
                        [=](double k) { return odds * (n - k) / (k + 1); });
  const double deviation = std::sqrt(mean * (1 - p)), b = 1.15 + 2.53 * deviation;
  const Hat hat{0.0248 * b + 0.01 * p - 0.0873, b, mean + 0.5, 0.92 - 4.2 / b,
                (2.83 + 5.1 / b) * deviation};
  // Successes and failures are independent Poisson counts, given their sum.
  const auto joint = [=](double k) { return log_poisson(k, mean) + log_poisson(n - k, n - mean); };
  const double mode = std::floor(mean + p);
  return by_rejection(draws, hat, n, [=](double k) { return joint(k) - joint(mode); });
}

}  // namespace

std::vector<Formula> samplers() {
  return {
      op<Float, 2>("log_gamma_draw", [](auto a, auto key) { return log_gamma_draw(a, key); }),
      op<Float, 2>("log_gamma_draw_slope",
                   [](auto a, auto log_x) { return log_gamma_draw_slope(a, log_x); }),
      op<Float, 2>("poisson_draw", [](auto rate, auto key) { return poisson_draw(rate, key); }),
      op<Float, 3>("binomial_draw",
                   [](auto n, auto p, auto key) { return binomial_draw(n, p, key); }),
  };
}

}  // namespace tinydnn::loops
