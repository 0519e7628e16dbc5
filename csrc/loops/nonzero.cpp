// Each thread counts the true elements in its share of the mask, and then lists them in its place.
#include "loops/nonzero.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/threads.h"
#include "loops/vector.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kBlock = 1024;

int64_t count_true(const uint8_t* mask, int64_t n) {
  int64_t total = 0;
  for (int64_t first = 0; first < n; first += kBlock) {
    uint16_t count = 0;
    for (int64_t i = first, end = std::min(first + kBlock, n); i < end; ++i) count += mask[i] != 0;
    total += count;
  }
  return total;
}

// A bit for each of 16 bytes, which is set if the byte is zero.
uint64_t zero_bits(const uint8_t* mask) {
  VectorOf<uint8_t, 16>::Type bytes;
  std::memcpy(&bytes, mask, 16);
#ifdef __x86_64__
  return uint64_t(_mm_movemask_epi8(__m128i(bytes == 0)));
#else
  // The product gathers the lowest bits of eight bytes into its top byte.
  auto gather = [](uint64_t x) { return (x & 0x0101010101010101) * 0x0102040810204080 >> 56; };
  const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(bytes == 0);
  return gather(low) | gather(high) << 8;
#endif
}

// Lists the true ones of at most `kBlock` elements, and returns how many they are.
int64_t list_true(int32_t* found, const uint8_t* mask, int32_t n) {
  int32_t count = 0, i = 0;
  for (; i + 64 <= n; i += 64) {
    uint64_t zeros = 0;
    for (int part = 0; part < 64; part += 16) zeros |= zero_bits(mask + i + part) << part;
    for (uint64_t bits = ~zeros; bits; bits &= bits - 1)
      found[count++] = i + std::countr_zero(bits);
  }
  for (; i < n; ++i) found[count] = i, count += mask[i] != 0;
  return count;
}

// Writes the coordinates of elements `begin` to `end`, from row `row` on.
void write_coordinates(Data data, const Layout* out, const Dims* shape, int64_t begin, int64_t end,
                       int64_t row) {
  const int64_t row_step = out->strides[0];
  for (; begin < end; begin += kBlock) {
    int32_t found[kBlock];
    double rest[kBlock];  // floats divide in vectors, and exactly for any size that memory can hold
    // NumPy may have changed the mask since it was counted.
    const int64_t count =
        std::min(list_true(found, as<uint8_t>(data[1]) + begin, std::min(kBlock, end - begin)),
                 out->shape[0] - row);
    if (count <= 0) continue;
    for (int64_t i = 0; i < count; ++i) rest[i] = double(begin) + found[i];
    for (int axis = shape->size(); axis--;) {
      int64_t* __restrict column = as<int64_t>(data[0]) + row * row_step + axis * out->strides[1];
      const double size = double((*shape)[axis]), inverse = 1 / size;
      for (int64_t i = 0; i < count; ++i) {
        const double quotient = std::floor((rest[i] + 0.5) * inverse);
        // Adding 2^52 leaves a whole number in the low bits, which AVX2 cannot convert otherwise.
        column[i * row_step] = std::bit_cast<int64_t>(rest[i] - quotient * size + 0x1p52) -
                               std::bit_cast<int64_t>(0x1p52);
        rest[i] = quotient;
      }
    }
    row += count;
  }
}

}  // namespace

int64_t count_nonzero(const std::byte* mask, int64_t n) {
  std::atomic<int64_t> total = 0;
  parallel_for(n, threads_for(n / 16), [&](int64_t begin, int64_t end) {
    total += vectorised<count_true>()(reinterpret_cast<const uint8_t*>(mask) + begin, end - begin);
  });
  return total;
}

Plan nonzero(const Layout& coordinates, const Dims& shape) {
  const int64_t n = product(shape, 0, shape.size());
  const int threads = threads_for(n / 4 + coordinates.numel());
  const auto count = vectorised<count_true>();
  const auto write = vectorised<write_coordinates>();
  return {"loop:nonzero", [=](Data data, const double*) {
            auto start = [&](int64_t share) { return n * share / threads; };
            std::vector<int64_t> rows(threads + 1);
            parallel_for(threads - 1, threads, [&](int64_t first, int64_t last) {
              for (int64_t i = first; i < last; ++i)
                rows[i + 1] = count(as<uint8_t>(data[1]) + start(i), start(i + 1) - start(i));
            });
            std::partial_sum(rows.begin(), rows.end(), rows.begin());
            parallel_for(threads, threads, [&](int64_t first, int64_t last) {
              write(data, &coordinates, &shape, start(first), start(last), rows[first]);
            });
          }};
}

}  // namespace tinydnn::loops
