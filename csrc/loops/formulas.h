// The table of elementwise ops, each as a loop over dense vectors.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "core/dtype.h"

namespace tinydnn::loops {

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

struct Formula {
  const char* name;
  Typing typing;
  int inputs, parameters;
  VectorLoop f32, f64, i64;

  VectorLoop loop(DType compute) const {
    return compute == DType::Float32 ? f32 : compute == DType::Float64 ? f64 : i64;
  }
};

std::span<const Formula> formulas();
const Formula& formula(std::string_view name);

}  // namespace tinydnn::loops
