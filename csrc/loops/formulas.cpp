// Each elementwise op as one scalar formula. A `_backward` takes the gradient first.
#include "loops/formulas.h"

#include <utility>
#include <vector>

#include "core/cpu.h"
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

Formula with_binary(dnnl_alg_kind_t algorithm, Formula formula) {
  formula.binary = algorithm;
  return formula;
}

Formula dividing(Formula formula) {
  formula.divides = true;
  return formula;
}

std::vector<Formula> arithmetic() {
  return {
      with_binary(dnnl_binary_add, op<Common, 2>("add", [](auto a, auto b) { return a + b; })),
      with_binary(dnnl_binary_sub, op<Numeric, 2>("sub", [](auto a, auto b) { return a - b; })),
      with_binary(dnnl_binary_mul, op<Common, 2>("mul", [](auto a, auto b) { return a * b; })),
      with_binary(dnnl_binary_div, op<Float, 2>("div", [](auto a, auto b) { return a / b; })),
      op<Common, 3>("add_product", [](auto a, auto b, auto c) { return a + b * c; }),
      dividing(op<Numeric, 2>("floor_divide", [](auto a, auto b) { return floor_divide(a, b); })),
      dividing(op<Numeric, 2>("trunc_divide", [](auto a, auto b) { return trunc_divide(a, b); })),
      dividing(op<Numeric, 2>("remainder", [](auto a, auto b) { return remainder(a, b); })),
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
      dividing(op<Numeric, 2>("fmod", [](auto a, auto b) { return fmod(a, b); })),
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

using Found = std::optional<EltwiseAlgorithm>;

// For the backward primitives that take NaN for a positive number.
constexpr Trusted kAllButNan{};

// oneDNN's softplus has no threshold. Stopping just short of it leaves the edge to the formula.
Found soft_relu(float beta, float threshold, float lowest) {
  if (!(beta > 0)) return std::nullopt;
  const float highest = threshold / beta - 1e-5f * std::abs(threshold / beta);
  return {{dnnl_eltwise_soft_relu, beta, 0, Trusted{lowest, highest}}};
}

// Each entry has an activation's formula, its gradient's, and its traits.
// Where a comparison with NaN picks a branch, it picks the one that PyTorch does.
// oneDNN's relu, hardtanh and hardsigmoid are not used: forward they lose NaN, and backward they
// turn an infinite gradient into NaN where they are flat. Several others lose precision in a tail.
struct ActivationEntry {
  Formula forward;
  std::optional<Formula> gradient;
  Activation traits{};
};

std::vector<ActivationEntry> activations() {
  return {
      // The post-op is x * clamp(2^127 x, 0, 1), a relu that keeps NaN. It makes NaN of -inf.
      {op<Numeric, 1>("relu", []<class T>(T x) { return x < 0 ? T(0) : x; }),
       op<FloatOnly, 2>("relu_backward", []<class T>(T g, T y) { return y <= 0 ? T(0) : g; }),
       {.gradient_takes = GradientTakes::Either,
        .post_op = [](float, float) -> Found { return {{dnnl_eltwise_hardswish, 0x1p127f}}; }}},
      {op<Numeric, 1, 2>("hardtanh",
                         [](auto x, auto low, auto high) { return math::clamp(x, low, high); }),
       op<FloatOnly, 2, 2>(
           "hardtanh_backward",
           []<class T>(T g, T x, T low, T high) { return (x <= low) | (x >= high) ? T(0) : g; })},
      {op<FloatOnly, 1, 1>("leaky_relu", [](auto x, auto slope) { return x > 0 ? x : x * slope; }),
       op<FloatOnly, 2, 1>("leaky_relu_backward",
                           [](auto g, auto x, auto slope) { return x > 0 ? g : g * slope; }),
       {.forward = [](float slope, float) -> Found {
          if (slope == 0) return std::nullopt;
          return {{dnnl_eltwise_relu, slope}};
        },
        .backward = [](float slope, float) -> Found {
          return {{dnnl_eltwise_relu, slope, 0, kAllButNan}};
        }}},
      // Just below zero, oneDNN subtracts nearly equal numbers.
      {op<FloatOnly, 1, 1>("elu",
                           [](auto x, auto alpha) { return x > 0 ? x : alpha * math::expm1(x); }),
       op<FloatOnly, 2, 1>(
           "elu_backward",
           [](auto g, auto x, auto alpha) { return x > 0 ? g : g * alpha * math::exp(x); }),
       {.forward = [](float alpha, float) -> Found {
          return {{dnnl_eltwise_elu, alpha, 0, Trusted{.hole = -0.003f}}};
        },
        .backward = [](float alpha, float) -> Found {
          return {{dnnl_eltwise_elu, alpha, 0, kAllButNan}};
        }}},
      {op<Float, 1>("sigmoid", [](auto x) { return math::sigmoid(x); }),
       op<FloatOnly, 2>("sigmoid_backward", [](auto g, auto y) { return g * (1 - y) * y; }),
       {.gradient_takes = GradientTakes::Result,
        .gated = "silu",
        .forward = [](float, float) -> Found { return {{dnnl_eltwise_logistic}}; },
        .backward = [](float, float) -> Found {
          return {{dnnl_eltwise_logistic_use_dst_for_bwd}};
        }}},
      {op<Float, 1>("tanh", [](auto x) { return math::tanh(x); }),
       op<FloatOnly, 2>("tanh_backward", [](auto g, auto y) { return g * (1 - y * y); }),
       {.gradient_takes = GradientTakes::Result,
        .forward = [](float, float) -> Found { return {{dnnl_eltwise_tanh}}; },
        .backward = [](float, float) -> Found { return {{dnnl_eltwise_tanh_use_dst_for_bwd}}; }}},
      {op<FloatOnly, 1>("hardsigmoid",
                        []<class T>(T x) { return math::clamp<T>(x + 3, 0, 6) / 6; }),
       op<FloatOnly, 2>("hardsigmoid_backward",
                        []<class T>(T g, T x) { return std::abs(x) < 3 ? g * T(1. / 6) : T(0); }),
       {.gated = "hardswish"}},
      {op<FloatOnly, 1>("hardswish",
                        []<class T>(T x) { return x * (math::clamp<T>(x + 3, 0, 6) * T(1. / 6)); }),
       op<FloatOnly, 2>("hardswish_backward",
                        []<class T>(T g, T x) {
                          return x <= -3 ? T(0) : (x >= 3 ? g : g * (x * T(1. / 3) + T(0.5)));
                        }),
       {.forward = [](float, float) -> Found { return {{dnnl_eltwise_hardswish, 1.f / 6, 0.5f}}; },
        .backward = [](float, float) -> Found {
          return {{dnnl_eltwise_hardswish, 1.f / 6, 0.5f, kAllButNan}};
        }}},
      {op<FloatOnly, 1, 2>("softplus",
                           [](auto x, auto beta, auto threshold) {
                             return x * beta > threshold ? x : math::softplus(x * beta) / beta;
                           }),
       op<FloatOnly, 2, 2>("softplus_backward",
                           [](auto g, auto x, auto beta, auto threshold) {
                             return x * beta > threshold ? g : g * math::sigmoid(x * beta);
                           }),
       {.forward = [](float beta, float threshold) -> Found {
          return soft_relu(beta, threshold, -3.5f / beta);
        },
        .backward = [](float beta, float threshold) -> Found {
          return soft_relu(beta, threshold, -INFINITY);
        }}},
      {op<FloatOnly, 1>("logsigmoid", [](auto x) { return -math::softplus(-x); }),
       op<FloatOnly, 2>("logsigmoid_backward",
                        [](auto g, auto x) { return g * math::sigmoid(-x); }),
       {.forward = [](float, float) -> Found {
          return {{dnnl_eltwise_soft_relu, -1, 0, Trusted{.high = 3.5f}}};
        },
        .backward = [](float, float) -> Found { return {{dnnl_eltwise_soft_relu, -1}}; }}},
      {op<FloatOnly, 1>("silu", [](auto x) { return x * math::sigmoid(x); }),
       op<FloatOnly, 2>("silu_backward",
                        [](auto g, auto x) {
                          const auto gate = math::sigmoid(x);
                          return g * gate * (1 + x * (1 - gate));
                        }),
       {.forward = [](float, float) -> Found { return {{dnnl_eltwise_swish, 1}}; },
        .backward = [](float, float) -> Found { return {{dnnl_eltwise_swish, 1}}; }}},
      // oneDNN's gradients of both gelus lose the lower tail, and take twice as long as our loop.
      {op<FloatOnly, 1>("gelu", [](auto x) { return x * normal(x).first; }),
       op<FloatOnly, 2>("gelu_backward",
                        [](auto g, auto x) {
                          const auto [cdf, density] = normal(x);
                          return g * (cdf + x * density);
                        }),
       {.forward = [](float, float) -> Found {
         return {{dnnl_eltwise_gelu_erf, 0, 0, Trusted{-4, 1e30f}}};
       }}},
      {op<FloatOnly, 1>("gelu_tanh", [](auto x) { return x * gelu_gate(x); }),
       op<FloatOnly, 2>("gelu_tanh_backward",
                        []<class T>(T g, T x) {
                          const T gate = gelu_gate(x);
                          const T slope = T(kGeluLinear) + T(3 * kGeluCubic) * x * x;
                          return g * (gate + x * gate * (1 - gate) * slope);
                        }),
       {.forward = [](float, float) -> Found {
         return {{dnnl_eltwise_gelu_tanh, 0, 0, Trusted{-4}}};
       }}},
      // Only the compiler uses this one, so it needs no gradient.
      {op<FloatOnly, 1>("softplus_tanh", [](auto x) { return mish_gate(x); }),
       std::nullopt,
       {.gated = "mish"}},
      // oneDNN's gradient overflows far from zero.
      {op<FloatOnly, 1>("mish", [](auto x) { return x * mish_gate(x); }),
       op<FloatOnly, 2>("mish_backward",
                        [](auto g, auto x) {
                          const auto gate = mish_gate(x);
                          return g * (gate + x * (1 - gate * gate) * math::sigmoid(x));
                        }),
       {.forward = [](float, float) -> Found {
          return {{dnnl_eltwise_mish, 0, 0, Trusted{-4.5f}}};
        },
        .backward = [](float, float) -> Found {
          return {{dnnl_eltwise_mish, 0, 0, Trusted{-30, 30}}};
        }}},
  };
}

}  // namespace

std::span<const Formula> formulas() {
  static const std::vector<Formula> table = [] {
    std::vector<Formula> all = arithmetic();
    for (const Formula& each : logic()) all.push_back(each);
    const auto entries = activations();
    all.reserve(all.size() + 2 * entries.size());  // so that the pointers stay valid
    for (const auto& [forward, gradient, traits] : entries) {
      Formula& added = all.emplace_back(forward);
      added.activation = traits;
      if (!gradient) continue;
      added.gradient = &all.emplace_back(*gradient);
      all.back().gradient_of = &added;
    }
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
