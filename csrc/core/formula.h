// An elementwise op: its loops over dense vectors, and its traits. loops/formulas.cpp has them all.
#pragma once

#include <array>
#include <optional>

#include "core/dtype.h"
#include "core/trusted.h"

namespace tinydnn {

constexpr int kMostInputs = 3;

// Constants that are part of an op, such as softplus's beta and threshold.
using Parameters = std::array<double, 2>;

// out[i] = f(inputs[0][i], ..., parameters...). `out` may be one of the inputs.
using VectorLoop = void (*)(int64_t n, void* out, const void* const* inputs, const Parameters&);

// How an op's dtype follows from its operands' common one.
enum class Typing {
  Common,     // keeps it
  Numeric,    // keeps it, and refuses bool
  Float,      // turns integers into the default float
  FloatOnly,  // refuses integers
  IntOnly,    // refuses floats
  Predicate,  // gives bool
  Select,     // keeps it; the first operand is a condition and has no say
};

// oneDNN's algorithms, under names that a build without it has too.
enum class EltwiseKind { Relu, SoftRelu, Logistic, Tanh, Hardswish, Swish, GeluErf, Mish };
enum class BinaryKind { Add, Sub, Mul, Div };

// The oneDNN eltwise algorithm that computes a formula.
struct EltwiseAlgorithm {
  EltwiseKind kind;
  float alpha = 0, beta = 0;
  std::optional<Trusted> trusted{};  // the inputs that it gets right; absent if that is all of them
};
// Takes the formula's parameters. Returns nothing where oneDNN is wrong or slower than the loop.
using FindEltwise = std::optional<EltwiseAlgorithm> (*)(float first, float second);

// Which value of the forward pass an activation's gradient formula takes.
enum class GradientTakes { Input, Result, Either };

// What the planners and the compiler's passes need to know about an activation. The defaults are
// enough for it to be fused into layers, where its own loop then runs.
struct Activation {
  GradientTakes gradient_takes = GradientTakes::Input;
  const char* gated = nullptr;  // the formula that computes x * f(x), if there is one
  FindEltwise forward = nullptr, backward = nullptr;
  FindEltwise post_op = nullptr;  // by default `forward`, if that gets every input right
};

struct Formula {
  const char* name;
  Typing typing;
  int inputs, parameters;
  VectorLoop f32, f64, i64;
  std::optional<BinaryKind> binary{};  // oneDNN's binary algorithm for it
  bool divides = false;                // on integers it then raises if the divisor is zero
  std::optional<Activation> activation{};
  // An activation and its gradient formula point at each other.
  const Formula *gradient = nullptr, *gradient_of = nullptr;

  VectorLoop loop(DType compute) const {
    return compute == DType::Float32 ? f32 : compute == DType::Float64 ? f64 : i64;
  }
};

}  // namespace tinydnn
