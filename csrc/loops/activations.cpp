// Each activation and its gradient as one scalar formula. A `_backward` takes the gradient first.
#include "loops/formula_loops.h"

namespace tinydnn::loops {
namespace {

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

using Found = std::optional<EltwiseAlgorithm>;

// oneDNN's softplus has no threshold. Stopping just short of it leaves the edge to the formula.
Found soft_relu(float beta, float threshold) {
  if (!(beta > 0)) return std::nullopt;
  const float highest = threshold / beta - 1e-5f * std::abs(threshold / beta);
  return {{EltwiseKind::SoftRelu, beta, 0, Trusted{-3.5f / beta, highest}}};
}

}  // namespace

// Where a comparison with NaN picks a branch, it picks the one that PyTorch does.
// oneDNN's relu, hardtanh and hardsigmoid are not used: forward they lose NaN, and backward they
// turn an infinite gradient into NaN where they are flat. Several others lose precision in a tail.
// Where an entry names no algorithm for another reason, the loop is faster on every CPU.
std::vector<ActivationEntry> activations() {
  return {
      // The post-op is x * clamp(2^127 x, 0, 1), a relu that keeps NaN. It makes NaN of -inf.
      {op<Numeric, 1>("relu", []<class T>(T x) { return x < 0 ? T(0) : x; }),
       op<FloatOnly, 2>("relu_backward", []<class T>(T g, T y) { return y <= 0 ? T(0) : g; }),
       {.gradient_takes = GradientTakes::Either,
        .post_op = [](float, float) -> Found { return {{EltwiseKind::Hardswish, 0x1p127f}}; }}},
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
         return {{EltwiseKind::Relu, slope}};
       }}},
      {op<FloatOnly, 1, 1>("elu",
                           [](auto x, auto alpha) { return x > 0 ? x : alpha * math::expm1(x); }),
       op<FloatOnly, 2, 1>(
           "elu_backward",
           [](auto g, auto x, auto alpha) { return x > 0 ? g : g * alpha * math::exp(x); })},
      {op<FloatOnly, 1, 2>("scaled_elu",
                           [](auto x, auto alpha, auto scale) {
                             return x > 0 ? x * scale : alpha * scale * math::expm1(x);
                           }),
       op<FloatOnly, 2, 2>("scaled_elu_backward",
                           [](auto g, auto x, auto alpha, auto scale) {
                             return g * scale * (x > 0 ? 1 : alpha * math::exp(x));
                           })},
      {op<FloatOnly, 1, 1>(
           "celu", [](auto x, auto alpha) { return x > 0 ? x : alpha * math::expm1(x / alpha); }),
       op<FloatOnly, 2, 1>(
           "celu_backward",
           [](auto g, auto x, auto alpha) { return x > 0 ? g : g * math::exp(x / alpha); })},
      {op<FloatOnly, 1, 2>("threshold",
                           [](auto x, auto limit, auto value) { return x <= limit ? value : x; }),
       op<FloatOnly, 2, 2>("threshold_backward",
                           []<class T>(T g, T x, T limit, T) { return x <= limit ? T(0) : g; })},
      // Zero within a limit, and moved towards zero by a step beyond: hardshrink and softshrink.
      {op<FloatOnly, 1, 2>("shrink",
                           []<class T>(T x, T limit, T step) {
                             return std::abs(x) <= limit ? T(0) : x - std::copysign(step, x);
                           }),
       op<FloatOnly, 2, 2>(
           "shrink_backward",
           []<class T>(T g, T x, T limit, T) { return std::abs(x) <= limit ? T(0) : g; })},
      {op<Float, 1>("sigmoid", [](auto x) { return math::sigmoid(x); }),
       op<FloatOnly, 2>("sigmoid_backward", [](auto g, auto y) { return g * (1 - y) * y; }),
       {.gradient_takes = GradientTakes::Result,
        .gated = "silu",
        .forward = [](float, float) -> Found { return {{EltwiseKind::Logistic}}; }}},
      {op<Float, 1>("tanh", [](auto x) { return math::tanh(x); }),
       op<FloatOnly, 2>("tanh_backward", [](auto g, auto y) { return g * (1 - y * y); }),
       {.gradient_takes = GradientTakes::Result,
        .forward = [](float, float) -> Found { return {{EltwiseKind::Tanh}}; }}},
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
       {.forward = [](float, float) -> Found {
         return {{EltwiseKind::Hardswish, 1.f / 6, 0.5f}};
       }}},
      {op<FloatOnly, 1, 2>("softplus",
                           [](auto x, auto beta, auto threshold) {
                             return x * beta > threshold ? x : math::softplus(x * beta) / beta;
                           }),
       op<FloatOnly, 2, 2>("softplus_backward",
                           [](auto g, auto x, auto beta, auto threshold) {
                             return x * beta > threshold ? g : g * math::sigmoid(x * beta);
                           }),
       {.forward = soft_relu}},
      {op<FloatOnly, 1>("logsigmoid", [](auto x) { return -math::softplus(-x); }),
       op<FloatOnly, 2>("logsigmoid_backward",
                        [](auto g, auto x) { return g * math::sigmoid(-x); }),
       {.forward = [](float, float) -> Found {
          return {{EltwiseKind::SoftRelu, -1, 0, Trusted{.high = 3.5f}}};
        },
        .backward = [](float, float) -> Found { return {{EltwiseKind::SoftRelu, -1}}; }}},
      {op<FloatOnly, 1>("silu", [](auto x) { return x * math::sigmoid(x); }),
       op<FloatOnly, 2>("silu_backward",
                        [](auto g, auto x) {
                          const auto gate = math::sigmoid(x);
                          return g * gate * (1 + x * (1 - gate));
                        }),
       {.forward = [](float, float) -> Found { return {{EltwiseKind::Swish, 1}}; },
        .backward = [](float, float) -> Found { return {{EltwiseKind::Swish, 1}}; }}},
      // oneDNN's gradients of both gelus lose the lower tail, and take twice as long as our loop.
      {op<FloatOnly, 1>("gelu", [](auto x) { return x * normal(x).first; }),
       op<FloatOnly, 2>("gelu_backward",
                        [](auto g, auto x) {
                          const auto [cdf, density] = normal(x);
                          return g * (cdf + x * density);
                        }),
       {.forward = [](float, float) -> Found {
         return {{EltwiseKind::GeluErf, 0, 0, Trusted{-4, 1e30f}}};
       }}},
      {op<FloatOnly, 1>("gelu_tanh", [](auto x) { return x * gelu_gate(x); }),
       op<FloatOnly, 2>("gelu_tanh_backward",
                        []<class T>(T g, T x) {
                          const T gate = gelu_gate(x);
                          const T slope = T(kGeluLinear) + T(3 * kGeluCubic) * x * x;
                          return g * (gate + x * gate * (1 - gate) * slope);
                        })},
      // Half the square within delta of zero, and a straight line beyond; all times a factor.
      {op<FloatOnly, 1, 2>("huber",
                           [](auto x, auto delta, auto factor) {
                             const auto slope = math::clamp(x, -delta, delta);
                             return slope * (x - slope / 2) * factor;
                           }),
       op<FloatOnly, 2, 2>("huber_backward",
                           [](auto g, auto x, auto delta, auto factor) {
                             return g * math::clamp(x, -delta, delta) * factor;
                           })},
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
          return {{EltwiseKind::Mish, 0, 0, Trusted{-4.5f}}};
        },
        .backward = [](float, float) -> Found {
          return {{EltwiseKind::Mish, 0, 0, Trusted{-30, 30}}};
        }}},
  };
}

}  // namespace tinydnn::loops
