// Random numbers are a hash of (seed, position), the SplitMix64 generator of Steele, Lea and Flood.
// Any element can be drawn on its own, so loops vectorise and threads do not change the result.
#include "loops/generate.h"

#include <numeric>

#include "core/threads.h"
#include "loops/special.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

// Takes the next `count` draws of a generator.
Stream take(std::byte* generator, int64_t count) {
  uint64_t* state = as<uint64_t>(generator);
  return {mix(state[0]), __atomic_fetch_add(state + 1, count, __ATOMIC_RELAXED)};
}

// A multiple of the type's precision in [0, 1), so that rounding never gives 1.
template <class T>
T unit(uint64_t bits) {
  if constexpr (std::is_same_v<T, double>)
    return double(int64_t(bits >> 11)) * 0x1p-53;
  else if constexpr (std::is_same_v<T, float>)
    return float(int32_t(bits >> 40)) * 0x1p-24f;
  else if constexpr (std::is_same_v<T, f16>)
    return cast<f16>(float(int32_t(bits >> 53)) * 0x1p-11f);
  else
    return cast<bf16>(float(int32_t(bits >> 56)) * 0x1p-8f);
}

int64_t below(uint64_t bits, int64_t bound) {
  return int64_t(static_cast<unsigned __int128>(bits) * uint64_t(bound) >> 64);
}

template <class T>
void uniform(std::byte* out, Stream stream, int64_t, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) as<T>(out)[i] = unit<T>(stream[i]);
}

// Box and Muller's transform. The draws have a loop of their own, because NEON cannot multiply
// 64-bit integers, and would otherwise leave the whole loop scalar.
template <class T>
void normal(std::byte* out, Stream stream, int64_t, int64_t begin, int64_t end) {
  using Real = Compute<T>;
  constexpr int64_t kBlock = 256;
  for (; begin < end; begin += kBlock) {
    const int64_t n = std::min(kBlock, end - begin);
    Real shares[kBlock], turns[kBlock];
    for (int64_t i = 0; i < n; ++i) {
      const uint64_t bits = stream[begin + i];
      shares[i] = unit<Real>(bits);
      turns[i] = unit<Real>(sizeof(Real) == 8 ? mix(bits) : bits << 32);
    }
    for (int64_t i = 0; i < n; ++i) {
      const Real radius = std::sqrt(-2 * math::log(1 - shares[i]));
      as<T>(out)[begin + i] = cast<T>(radius * math::cos(turns[i] * Real(2 * std::numbers::pi)));
    }
  }
}

void integers(std::byte* out, Stream stream, int64_t bound, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) as<int64_t>(out)[i] = below(stream[i], bound);
}

void permutation(std::byte* data, Stream stream, int64_t, int64_t, int64_t count) {
  int64_t* out = as<int64_t>(data);
  for (int64_t i = 0; i < count; ++i) {
    out[i] = i;
    std::swap(out[i], out[below(stream[i], i + 1)]);
  }
}

}  // namespace

Plan iota(int64_t count) {
  return {"loop:iota", [=](Data data, const double*) {
            std::iota(as<int64_t>(data[0]), as<int64_t>(data[0]) + count, int64_t(0));
          }};
}

Plan random(Distribution distribution, int64_t count, DType dtype, int64_t bound) {
  const auto draw = with_float_type(dtype, [&]<class T>() {
    if (distribution == Distribution::Uniform) return vectorised<uniform<T>>();
    if (distribution == Distribution::Normal) return vectorised<normal<T>>();
    return distribution == Distribution::Integer ? integers : permutation;
  });
  const int threads = distribution == Distribution::Permutation ? 1 : threads_for(4 * count);
  return {"loop:random", [=](Data data, const double*) {
            const Stream stream = take(data[1], count);
            parallel_for(count, threads, [&](int64_t begin, int64_t end) {
              draw(data[0], stream, bound, begin, end);
            });
          }};
}

}  // namespace tinydnn::loops
