// What loops that keep their sums in registers share: unrolling, and moves of part of a vector.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <cstdint>
#include <utility>

#include "loops/vector.h"

namespace tinydnn::loops {

// Calls `body.operator()<I>()` for each I below Count.
template <int Count, class Body>
void unrolled(const Body& body) {
  [&]<int... I>(std::integer_sequence<int, I...>) {
    (body.template operator()<I>(), ...);
  }(std::make_integer_sequence<int, Count>{});
}

// Moves the first `count` lanes of a vector, and touches no memory beyond them.
template <class T, int Bytes>
struct Partial {
  static void load(auto& to, const T* from, int count) {
    unrolled<Bytes / sizeof(T)>([&]<int I>() { to[I] = I < count ? from[I] : 0; });
  }
  static void store(T* to, const auto& from, int count) {
    unrolled<Bytes / sizeof(T)>([&]<int I>() { I < count ? void(to[I] = from[I]) : void(); });
  }
};

// Keeps a NaN in `x`.
template <class Floats>
void clamp_lanes(Floats& x, float low, float high) {
  x = x < low ? low : x;
  x = x > high ? high : x;
}

#ifdef __x86_64__

template <>
struct Partial<float, 64> {
  [[gnu::target("avx512f")]] static void load(__m512& to, const float* from, int count) {
    to = _mm512_maskz_loadu_ps(__mmask16((1 << count) - 1), from);
  }
  [[gnu::target("avx512f")]] static void store(float* to, const __m512& from, int count) {
    _mm512_mask_storeu_ps(to, __mmask16((1 << count) - 1), from);
  }
};

template <>
struct Partial<float, 32> {
  [[gnu::target("avx2")]] static void load(__m256& to, const float* from, int count) {
    to = _mm256_maskload_ps(from, __m256i(__v8si{0, 1, 2, 3, 4, 5, 6, 7} < count));
  }
  [[gnu::target("avx2")]] static void store(float* to, const __m256& from, int count) {
    _mm256_maskstore_ps(to, __m256i(__v8si{0, 1, 2, 3, 4, 5, 6, 7} < count), from);
  }
};

// The instructions return their second operand if either is NaN, so a NaN in `x` stays. The bounds
// are broadcast here, since GCC builds such vectors on the stack in code that has no target.
[[gnu::target("avx512f")]] inline void clamp_lanes(__m512& x, float low, float high) {
  x = _mm512_maskz_max_ps(0xffff, _mm512_set1_ps(low), x);
  x = _mm512_maskz_min_ps(0xffff, _mm512_set1_ps(high), x);
}
[[gnu::target("avx2")]] inline void clamp_lanes(__m256& x, float low, float high) {
  x = _mm256_min_ps(_mm256_set1_ps(high), _mm256_max_ps(_mm256_set1_ps(low), x));
}

#endif

// Stores the first `count` lanes, or all N if `count` is larger.
template <int N>
void store_lanes(float* to, const typename VectorOf<float, N>::Type& x, int64_t count) {
  if (count >= N)
    *reinterpret_cast<typename VectorOf<float, N>::Unaligned*>(to) = x;
  else if (count == 1)  // masked stores that overlap are slow
    *to = x[0];
  else
    Partial<float, 4 * N>::store(to, x, int(count));
}

}  // namespace tinydnn::loops
