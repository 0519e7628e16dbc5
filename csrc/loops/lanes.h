// Vectors of floats, for loops over channels-last pixels that keep their state in registers.
#pragma once

#include <cstring>
#include <utility>

#include "core/dtype.h"
#include "loops/vector.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {

template <int N>
struct Lanes {
  using Floats = typename VectorOf<float, N>::Type;
  using Bits = typename VectorOf<uint32_t, N>::Type;
  using Halves = typename VectorOf<uint16_t, N>::Type;

  // Returns the first channel of the vector for channel `c`. The last vector is moved back to
  // overlap its neighbour, so any number of channels needs neither masks nor a scalar tail.
  static int64_t start(int64_t c, int64_t channels) { return std::min(c, channels - N); }

  static Floats load(const float* from) {
    Floats x;
    std::memcpy(&x, from, sizeof x);
    return x;
  }
  static Floats load(const bf16* from) {
    Halves x;
    std::memcpy(&x, from, sizeof x);
    // GCC makes one instruction of this shuffle, and four of a conversion.
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return Floats(Bits(__builtin_shufflevector(x, Halves{}, (I / 2 + I % 2 * N)...)) << 16);
    }(std::make_integer_sequence<int, 2 * N>{});
  }

  // The nearest value of T, as `cast` gives it.
  template <class T>
  static Floats rounded(Floats x) {
    if constexpr (std::is_same_v<T, float>) return x;
    const Bits nearest_even = round_to_bf16(Bits(x)) & 0xffff0000;
    return Floats(x != x ? 0x7fc00000 : nearest_even);
  }

  // `x` must already be rounded to the destination's type.
  static void store(float* to, Floats x) { std::memcpy(to, &x, sizeof x); }
  static void store(bf16* to, Floats x) {
    const Halves high = __builtin_convertvector(Bits(x) >> 16, Halves);
    std::memcpy(to, &high, sizeof high);
  }
};

constexpr int kFewestLanes = 4;

// The widest vector that this CPU has and `channels` fill.
inline int lanes_for(int64_t channels) {
  return int(std::min<uint64_t>(vector_bytes() / 4, std::bit_floor(uint64_t(channels))));
}

// `Loop<T, lanes>::run`, compiled for the instruction set whose vectors have that width. Static,
// or GCC 12 lets the linker merge it for two files' private loops of the same name.
template <template <class, int> class Loop, class T>
static auto with_lanes([[maybe_unused]] int lanes) {
  if constexpr (kWidestBytes == 64) {
    if (lanes == 16) return compiled_for<64, Loop<T, 16>::run>();
    if (lanes == 8) return compiled_for<32, Loop<T, 8>::run>();
  }
  return compiled_for<16, Loop<T, 4>::run>();
}

// The same for float32 or bfloat16.
template <template <class, int> class Loop>
static auto with_lanes(DType dtype, int lanes) {
  return dtype == DType::BFloat16 ? with_lanes<Loop, bf16>(lanes) : with_lanes<Loop, float>(lanes);
}

}  // namespace tinydnn::loops
