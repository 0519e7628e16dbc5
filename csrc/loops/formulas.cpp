// Each elementwise op as one scalar formula. A `_backward` takes the gradient first.
#include "loops/formulas.h"

#include <utility>
#include <vector>

#include "core/error.h"
#include "loops/math.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

using enum Typing;

template <class F, class T, size_t... I, size_t... P>
void apply(int64_t n, T* out, const void* const* inputs, const Parameters& parameters,
           std::index_sequence<I...>, std::index_sequence<P...>) {
  [&](auto*... in) {
    [&](auto... constants) {
#pragma GCC ivdep
      for (int64_t i = 0; i < n; ++i) out[i] = T(F{}(in[i]..., constants...));
    }(T(parameters[P])...);
  }(static_cast<const T*>(inputs[I])...);
}

template <class F, class T, int Inputs, int Constants>
void vector_loop(int64_t n, void* out, const void* const* inputs, const Parameters& parameters) {
  apply<F>(n, static_cast<T*>(out), inputs, parameters, std::make_index_sequence<Inputs>{},
           std::make_index_sequence<Constants>{});
}

template <Typing Rule, int Inputs, int Constants = 0, class F>
Formula op(const char* name, F) {
  Formula entry{name, Rule, Inputs, Constants, nullptr, nullptr, nullptr};
  if constexpr (Rule != IntOnly) {
    entry.f32 = vectorised<vector_loop<F, float, Inputs, Constants>>();
    entry.f64 = vectorised<vector_loop<F, double, Inputs, Constants>>();
  }
  if constexpr (Rule != Float && Rule != FloatOnly)
    entry.i64 = vectorised<vector_loop<F, int64_t, Inputs, Constants>>();
  return entry;
}

// The vector sine cannot reduce huge angles; a vector that holds one is computed in double.
template <class F>
void angle_loop(int64_t n, void* out, const void* const* inputs, const Parameters& parameters) {
  const float* x = static_cast<const float*>(inputs[0]);
  int huge = 0;
  for (int64_t i = 0; i < n; ++i) huge |= std::abs(x[i]) > math::kLargestFastAngle;
  if (!huge) return vector_loop<F, float, 1, 0>(n, out, inputs, parameters);
  for (int64_t i = 0; i < n; ++i) static_cast<float*>(out)[i] = float(F{}(double(x[i])));
}

template <class F>
Formula periodic(const char* name, F) {
  return {name, Float, 1, 0, vectorised<angle_loop<F>>(), vector_loop<F, double, 1, 0>, nullptr};
}

// Rounding leaves integers as they are.
template <class F>
Formula rounding(const char* name, F) {
  return op<Numeric, 1>(name, []<class T>(T x) {
    if constexpr (std::is_integral_v<T>)
      return x;
    else
      return F{}(x);
  });
}

// Quotient towards zero. The hardware traps on both of the cases set apart.
int64_t quotient(int64_t a, int64_t b) {
  if (b == 0) fail("div", "ZeroDivisionError: integer division of ", a, " by zero");
  return b == -1 ? -a : a / b;
}

template <class T>
T fmod(T a, T b) {
  if constexpr (std::is_integral_v<T>)
    return a - quotient(a, b) * b;
  else
    return std::fmod(a, b);
}

// With the sign of the divisor, like Python's %.
template <class T>
T remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
T floor_divide(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return quotient(a, b) - (remainder(a, b) != fmod(a, b));
  } else {
    const T rest = fmod(a, b);
    return b == 0 ? a / b : std::nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
  }
}

template <class T>
T trunc_divide(T a, T b) {
  if constexpr (std::is_integral_v<T>)
    return quotient(a, b);
  else
    return std::trunc(a / b);
}

// The standard normal distribution's CDF and density, from one exponential.
template <class T>
std::pair<T, T> normal(T x) {
  const T gaussian = math::exp(T(-0.5) * x * x);
  return {T(0.5) * math::erfc(-x * T(std::numbers::sqrt2 / 2), gaussian),
          gaussian * T(std::numbers::inv_sqrtpi / std::numbers::sqrt2)};
}

// gelu's tanh form is x sigmoid(x (kGeluLinear + kGeluCubic x^2)).
constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;

template <class T>
T gelu_gate(T x) {
  return math::sigmoid(x * (T(kGeluLinear) + T(kGeluCubic) * x * x));
}

// tanh(softplus(x)), from one exponential.
template <class T>
T mish_gate(T x) {
  const T e = math::exp(x > 30 ? T(30) : x), n = e * (e + 2);
  return n / (n + 2);
}

std::vector<Formula> arithmetic() {
  return {
      op<Common, 2>("add", [](auto a, auto b) { return a + b; }),
      op<Numeric, 2>("sub", [](auto a, auto b) { return a - b; }),
      op<Common, 2>("mul", [](auto a, auto b) { return a * b; }),
      op<Float, 2>("div", [](auto a, auto b) { return a / b; }),
      op<Common, 3>("add_product", [](auto a, auto b, auto c) { return a + b * c; }),
      op<Numeric, 2>("floor_divide", [](auto a, auto b) { return floor_divide(a, b); }),
      op<Numeric, 2>("trunc_divide", [](auto a, auto b) { return trunc_divide(a, b); }),
      op<Numeric, 2>("remainder", [](auto a, auto b) { return remainder(a, b); }),
      op<Common, 2>("pow", [](auto a, auto b) { return math::pow(a, b); }),
      op<Common, 2>("maximum", [](auto a, auto b) { return math::max(a, b); }),
      op<Common, 2>("minimum", [](auto a, auto b) { return math::min(a, b); }),
      op<Common, 3>("clamp",
                    [](auto x, auto low, auto high) { return math::min(math::max(x, low), high); }),
      op<Select, 3>("where", [](auto condition, auto a, auto b) { return condition != 0 ? a : b; }),
      op<Numeric, 1>("neg", [](auto x) { return -x; }),
      op<Numeric, 1>("abs", [](auto x) { return std::abs(x); }),
      op<Common, 1>("sign", []<class T>(T x) { return x > 0 ? T(1) : (x < 0 ? T(-1) : T(0)); }),
      rounding("floor", [](auto x) { return std::floor(x); }),
      rounding("ceil", [](auto x) { return std::ceil(x); }),
      rounding("round", [](auto x) { return std::nearbyint(x); }),
      rounding("trunc", [](auto x) { return std::trunc(x); }),
      op<Float, 1>("sqrt", [](auto x) { return std::sqrt(x); }),
      op<Float, 1>("rsqrt", [](auto x) { return 1 / std::sqrt(x); }),
      op<Float, 1>("exp", [](auto x) { return math::exp(x); }),
      op<Float, 1>("expm1", [](auto x) { return math::expm1(x); }),
      op<Float, 1>("log", [](auto x) { return math::log(x); }),
      op<Float, 1>("log1p", [](auto x) { return math::log1p(x); }),
      op<Float, 1>("erf", [](auto x) { return math::erf(x); }),
      op<Float, 2>("atan2", [](auto y, auto x) { return math::atan2(y, x); }),
      op<Numeric, 2>("fmod", [](auto a, auto b) { return fmod(a, b); }),
      op<FloatOnly, 1, 2>(
          "keep", []<class T>(T uniform, T p, T scale) { return uniform < p ? T(0) : scale; }),
      op<FloatOnly, 1>("identity", [](auto x) { return x; }),
      op<FloatOnly, 1>("round_to_bfloat16", []<class T>(T x) { return cast<T>(cast<bf16>(x)); }),
      periodic("sin", [](auto x) { return math::sin(x); }),
      periodic("cos", [](auto x) { return math::cos(x); }),
  };
}

std::vector<Formula> logic() {
  return {
      op<Predicate, 2>("eq", [](auto a, auto b) { return a == b; }),
      op<Predicate, 2>("ne", [](auto a, auto b) { return a != b; }),
      op<Predicate, 2>("lt", [](auto a, auto b) { return a < b; }),
      op<Predicate, 2>("le", [](auto a, auto b) { return a <= b; }),
      op<Predicate, 2>("gt", [](auto a, auto b) { return a > b; }),
      op<Predicate, 2>("ge", [](auto a, auto b) { return a >= b; }),
      op<IntOnly, 2>("bitwise_and", [](auto a, auto b) { return a & b; }),
      op<IntOnly, 2>("bitwise_or", [](auto a, auto b) { return a | b; }),
      op<IntOnly, 2>("bitwise_xor", [](auto a, auto b) { return a ^ b; }),
  };
}

// Where a comparison with NaN picks a branch, it picks the one that PyTorch does.
std::vector<Formula> activations() {
  return {
      op<Numeric, 1>("relu", []<class T>(T x) { return x < 0 ? T(0) : x; }),
      op<FloatOnly, 2>("relu_backward", []<class T>(T g, T y) { return y <= 0 ? T(0) : g; }),
      op<Numeric, 1, 2>("hardtanh",
                        [](auto x, auto low, auto high) { return math::clamp(x, low, high); }),
      op<FloatOnly, 2, 2>(
          "hardtanh_backward",
          []<class T>(T g, T x, T low, T high) { return (x <= low) | (x >= high) ? T(0) : g; }),
      op<FloatOnly, 1, 1>("leaky_relu", [](auto x, auto slope) { return x > 0 ? x : x * slope; }),
      op<FloatOnly, 2, 1>("leaky_relu_backward",
                          [](auto g, auto x, auto slope) { return x > 0 ? g : g * slope; }),
      op<FloatOnly, 1, 1>("elu",
                          [](auto x, auto alpha) { return x > 0 ? x : alpha * math::expm1(x); }),
      op<FloatOnly, 2, 1>(
          "elu_backward",
          [](auto g, auto x, auto alpha) { return x > 0 ? g : g * alpha * math::exp(x); }),
      op<Float, 1>("sigmoid", [](auto x) { return math::sigmoid(x); }),
      op<FloatOnly, 2>("sigmoid_backward", [](auto g, auto y) { return g * (1 - y) * y; }),
      op<Float, 1>("tanh", [](auto x) { return math::tanh(x); }),
      op<FloatOnly, 2>("tanh_backward", [](auto g, auto y) { return g * (1 - y * y); }),
      op<FloatOnly, 1>("hardsigmoid", []<class T>(T x) { return math::clamp<T>(x + 3, 0, 6) / 6; }),
      op<FloatOnly, 2>("hardsigmoid_backward",
                       []<class T>(T g, T x) { return std::abs(x) < 3 ? g * T(1. / 6) : T(0); }),
      op<FloatOnly, 1>("hardswish",
                       []<class T>(T x) { return x * (math::clamp<T>(x + 3, 0, 6) * T(1. / 6)); }),
      op<FloatOnly, 2>("hardswish_backward",
                       []<class T>(T g, T x) {
                         return x <= -3 ? T(0) : (x >= 3 ? g : g * (x * T(1. / 3) + T(0.5)));
                       }),
      op<FloatOnly, 1, 2>("softplus",
                          [](auto x, auto beta, auto threshold) {
                            return x * beta > threshold ? x : math::softplus(x * beta) / beta;
                          }),
      op<FloatOnly, 2, 2>("softplus_backward",
                          [](auto g, auto x, auto beta, auto threshold) {
                            return x * beta > threshold ? g : g * math::sigmoid(x * beta);
                          }),
      op<FloatOnly, 1>("logsigmoid", [](auto x) { return -math::softplus(-x); }),
      op<FloatOnly, 2>("logsigmoid_backward", [](auto g, auto x) { return g * math::sigmoid(-x); }),
      op<FloatOnly, 1>("silu", [](auto x) { return x * math::sigmoid(x); }),
      op<FloatOnly, 2>("silu_backward",
                       [](auto g, auto x) {
                         const auto gate = math::sigmoid(x);
                         return g * gate * (1 + x * (1 - gate));
                       }),
      op<FloatOnly, 1>("gelu", [](auto x) { return x * normal(x).first; }),
      op<FloatOnly, 2>("gelu_backward",
                       [](auto g, auto x) {
                         const auto [cdf, density] = normal(x);
                         return g * (cdf + x * density);
                       }),
      op<FloatOnly, 1>("gelu_tanh", [](auto x) { return x * gelu_gate(x); }),
      op<FloatOnly, 2>("gelu_tanh_backward",
                       []<class T>(T g, T x) {
                         const T gate = gelu_gate(x);
                         const T slope = T(kGeluLinear) + T(3 * kGeluCubic) * x * x;
                         return g * (gate + x * gate * (1 - gate) * slope);
                       }),
      op<FloatOnly, 1>("softplus_tanh", [](auto x) { return mish_gate(x); }),
      op<FloatOnly, 1>("mish", [](auto x) { return x * mish_gate(x); }),
      op<FloatOnly, 2>("mish_backward",
                       [](auto g, auto x) {
                         const auto gate = mish_gate(x);
                         return g * (gate + x * (1 - gate * gate) * math::sigmoid(x));
                       }),
  };
}

}  // namespace

std::span<const Formula> formulas() {
  static const std::vector<Formula> table = [] {
    std::vector<Formula> all;
    for (const auto& group : {arithmetic(), logic(), activations()})
      all.insert(all.end(), group.begin(), group.end());
    return all;
  }();
  return table;
}

const Formula& formula(std::string_view name) {
  for (const Formula& entry : formulas())
    if (entry.name == name) return entry;
  fail("formula", "there is none called ", name);
}

}  // namespace tinydnn::loops
