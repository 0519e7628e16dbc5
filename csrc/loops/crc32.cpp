// A CRC is the remainder of a polynomial, so a block may be replaced by its product with a power of
// x modulo the divisor, and added to a later block.
#include "loops/crc32.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "core/cpu.h"

namespace tinydnn {

#ifdef __x86_64__

namespace {

// x to the power of `exponent`, modulo the divisor, with its bits reflected as the data's are.
constexpr int64_t power_of_x(int exponent) {
  uint32_t bits = 1u << 31;
  while (exponent--) bits = (bits >> 1) ^ (bits & 1 ? 0xEDB88320 : 0);
  return int64_t(bits) << 1;
}

[[gnu::target("pclmul")]] std::array<char, 64> fold(std::span<const uint8_t> data, uint32_t state) {
  // Each half of a lane moves on by the 512 bits of a block.
  constexpr int64_t kLow = power_of_x(512 + 32), kHigh = power_of_x(512 - 32);
  const __m128i factors = _mm_set_epi64x(kHigh, kLow);
  const auto* input = reinterpret_cast<const __m128i*>(data.data());
  __m128i lanes[4];
  for (__m128i& lane : lanes) lane = _mm_loadu_si128(input++);
  lanes[0] ^= _mm_cvtsi32_si128(int(state));
  for (size_t done = 64; done < data.size(); done += 64)
    for (__m128i& lane : lanes)
      lane = _mm_clmulepi64_si128(lane, factors, 0x00) ^ _mm_clmulepi64_si128(lane, factors, 0x11) ^
             _mm_loadu_si128(input++);
  std::array<char, 64> folded;
  for (int i = 0; i < 4; ++i)
    _mm_storeu_si128(reinterpret_cast<__m128i*>(&folded[16 * i]), lanes[i]);
  return folded;
}

}  // namespace

std::optional<std::array<char, 64>> fold_for_crc32(std::span<const uint8_t> data, uint32_t state) {
  // Every CPU with AVX2 has the instruction.
  if (isa() < Isa::Avx2 || data.empty() || data.size() % 64) return std::nullopt;
  return fold(data, state);
}

#else

std::optional<std::array<char, 64>> fold_for_crc32(std::span<const uint8_t>, uint32_t) {
  return std::nullopt;
}

#endif

}  // namespace tinydnn
