// Each elementwise op other than the activations as one scalar formula.
#include "core/error.h"
#include "loops/formula_loops.h"

namespace tinydnn::loops {
namespace {

// For a formula whose vector form fails on inputs for which `IsHard` holds. Its first argument says
// whether to call the C library instead.
template <class F, class IsHard, class T, size_t... I>
void guarded_loop(int64_t n, void* out, const void* const* inputs, const Parameters& parameters) {
  [&](auto*... in) {
    std::conditional_t<sizeof(T) == 4, int32_t, int64_t> any = 0;
    for (int64_t i = 0; i < n; ++i) any |= IsHard{}(in[i]...) ? -1 : 0;
    auto easy = [](auto... x) { return F{}(false, x...); };
    auto mixed = [](auto... x) { return F{}(IsHard{}(x...), x...); };
    if (any) return vector_loop<decltype(mixed), T, sizeof...(I), 0>(n, out, inputs, parameters);
    vector_loop<decltype(easy), T, sizeof...(I), 0>(n, out, inputs, parameters);
  }(static_cast<const T*>(inputs[I])...);
}

template <class F>
Formula periodic(const char* name, F) {
  using IsHuge = decltype([](auto x) { return std::abs(x) > math::kLargestFastAngle; });
  return {name,
          Float,
          1,
          0,
          vectorised<guarded_loop<F, IsHuge, float, 0>>(),
          vectorised<guarded_loop<F, IsHuge, double, 0>>(),
          nullptr};
}

template <class F>
Formula dividing(const char* name, F) {
  using IsHard = decltype([](auto a, auto b) { return math::is_hard_to_divide(a, b); });
  auto on_integers = [](int64_t a, int64_t b) { return F{}(false, a, b); };
  Formula entry{name,
                Numeric,
                2,
                0,
                vectorised<guarded_loop<F, IsHard, float, 0, 1>>(),
                vectorised<guarded_loop<F, IsHard, double, 0, 1>>(),
                vector_loop<decltype(on_integers), int64_t, 2, 0>};
  entry.divides = true;
  return entry;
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
T fmod(bool hard, T a, T b) {
  if constexpr (std::is_integral_v<T>)
    return a - quotient(a, b) * b;
  else
    return hard ? std::fmod(a, b) : math::fmod(a, b);
}

template <class T>
bool has_other_sign(T rest, T b) {
  return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0));
}

// With the sign of the divisor, like Python's %.
template <class T>
T remainder(bool hard, T a, T b) {
  const T rest = fmod(hard, a, b);
  return has_other_sign(rest, b) ? rest + b : rest;
}

template <class T>
T floor_divide(bool hard, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return quotient(a, b) - has_other_sign(fmod(hard, a, b), b);
  } else {
    const T rest = fmod(hard, a, b);
    const T whole = std::nearbyint((b == 0 ? a : a - rest) / b);
    return has_other_sign(rest, b) ? whole - 1 : whole;
  }
}

template <class T>
T trunc_divide(T a, T b) {
  if constexpr (std::is_integral_v<T>)
    return quotient(a, b);
  else
    return std::trunc(a / b);
}

// NaN anywhere gives NaN. GCC does not vectorise a `math::min` of a `math::max`.
template <class T>
T clamp(T x, T low, T high) {
  return (low != low) | (high != high) ? low + high : math::clamp(x, low, high);
}

Formula with_binary(BinaryKind algorithm, Formula formula) {
  formula.binary = algorithm;
  return formula;
}

// The other leg of a right triangle whose hypotenuse is 1.
template <class T>
T other_leg(T x) {
  return std::sqrt((1 - x) * (1 + x));
}

template <class T>
T logaddexp(T a, T b) {
  // Two equal infinities have no difference.
  return math::max(a, b) + math::log1p_exp_tail(a == b ? T(0) : a - b);
}

// With PyTorch's limits, so that a saturated sigmoid gives neither infinity nor NaN.
template <class T>
T log_loss(T p, T target) {
  return (target - 1) * math::max(math::log1p(-p), T(-100)) -
         target * math::max(math::log(p), T(-100));
}

}  // namespace

std::vector<Formula> arithmetic() {
  return {
      with_binary(BinaryKind::Add, op<Common, 2>("add", [](auto a, auto b) { return a + b; })),
      with_binary(BinaryKind::Sub, op<Numeric, 2>("sub", [](auto a, auto b) { return a - b; })),
      with_binary(BinaryKind::Mul, op<Common, 2>("mul", [](auto a, auto b) { return a * b; })),
      with_binary(BinaryKind::Div, op<Float, 2>("div", [](auto a, auto b) { return a / b; })),
      op<Common, 3>("add_product", [](auto a, auto b, auto c) { return a + b * c; }),
      dividing("floor_divide", [](auto... operands) { return floor_divide(operands...); }),
      dividing("trunc_divide", [](bool, auto a, auto b) { return trunc_divide(a, b); }),
      dividing("remainder", [](auto... operands) { return remainder(operands...); }),
      op<Common, 2>("pow", [](auto a, auto b) { return math::pow(a, b); }),
      op<Common, 2>("maximum", [](auto a, auto b) { return math::max(a, b); }),
      op<Common, 2>("minimum", [](auto a, auto b) { return math::min(a, b); }),
      op<Common, 3>("clamp", [](auto x, auto low, auto high) { return clamp(x, low, high); }),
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
      dividing("fmod", [](auto... operands) { return fmod(operands...); }),
      op<FloatOnly, 1>("identity", [](auto x) { return x; }),
      op<FloatOnly, 1>("round_to_bfloat16", []<class T>(T x) { return cast<T>(cast<bf16>(x)); }),
      periodic("sin", [](bool huge, auto x) { return huge ? std::sin(x) : math::sin(x); }),
      periodic("cos", [](bool huge, auto x) { return huge ? std::cos(x) : math::cos(x); }),
      periodic("tan", [](bool huge, auto x) { return huge ? std::tan(x) : math::tan(x); }),
      op<Float, 1>("log2", [](auto x) { return math::log2(x); }),
      op<Float, 1>("log10", [](auto x) { return math::log10(x); }),
      op<Float, 1>("sinh", [](auto x) { return math::sinh(x); }),
      op<Float, 1>("cosh", [](auto x) { return math::cosh(x); }),
      op<Float, 1>("atanh", [](auto x) { return math::atanh(x); }),
      op<Float, 1>("asin", [](auto x) { return math::atan2(x, other_leg(x)); }),
      op<Float, 1>("acos", [](auto x) { return math::atan2(other_leg(x), x); }),
      op<Float, 2>("logaddexp", [](auto a, auto b) { return logaddexp(a, b); }),
      op<FloatOnly, 2>("log_loss", [](auto p, auto target) { return log_loss(p, target); }),
      op<FloatOnly, 3>(
          "leak", [](auto value, auto x, auto slope) { return x > 0 ? value : value * slope; }),
      op<Predicate, 1>("isinf", [](auto x) -> bool { return (x == x) & (x - x != 0); }),
      op<Predicate, 3>(
          "is_within",
          [](auto x, auto low, auto high) -> bool { return (x >= low) & (x <= high); }),
      op<Predicate, 2>("logical_and", [](auto a, auto b) -> bool { return (a != 0) & (b != 0); }),
      op<Predicate, 2>("logical_or", [](auto a, auto b) -> bool { return (a != 0) | (b != 0); }),
      op<Predicate, 2>("logical_xor", [](auto a, auto b) -> bool { return (a != 0) ^ (b != 0); }),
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

}  // namespace tinydnn::loops
