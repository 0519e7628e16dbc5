// Turning a scalar formula into vector loops.
#pragma once

#include <utility>
#include <vector>

#include "core/formula.h"
#include "loops/special.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {

using enum Typing;

// GCC does not vectorise the conversion of a comparison to a float, but it does a choice of bits.
template <class T, class Result>
T as_number(Result result) {
  if constexpr (std::is_same_v<Result, bool> && std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    return std::bit_cast<T>(result ? std::bit_cast<Bits>(T(1)) : Bits(0));
  } else {
    return T(result);
  }
}

template <class F, class T, size_t... I, size_t... P>
void apply(int64_t n, T* out, const void* const* inputs, const Parameters& parameters,
           std::index_sequence<I...>, std::index_sequence<P...>) {
  [&](auto*... in) {
    [&](auto... constants) {
      INDEPENDENT_ITERATIONS
      for (int64_t i = 0; i < n; ++i) out[i] = as_number<T>(F{}(in[i]..., constants...));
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

std::vector<Formula> arithmetic();
std::vector<Formula> rare();
std::vector<Formula> samplers();

// An activation's formula, its gradient's, and its traits.
struct ActivationEntry {
  Formula forward;
  std::optional<Formula> gradient;
  Activation traits{};
};
std::vector<ActivationEntry> activations();

}  // namespace tinydnn::loops
