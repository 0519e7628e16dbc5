// Weighted sums of float32 rows, kept in registers. A row's last vector overlaps the one before it,
// so no length of at least one vector needs a scalar tail.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/threads.h"
#include "loops/registers.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {

using Row = const float*;

template <int Bytes>
struct Unaligned {
  static constexpr int kCount = Bytes / 4, kRegisters = vector_registers(Bytes);
  using Vector = typename VectorOf<float, kCount>::Unaligned;
  using Mask = typename VectorOf<int32_t, kCount>::Unaligned;

  static Vector& at(const float* address) {
    return *reinterpret_cast<Vector*>(const_cast<float*>(address));
  }
  // Leaves the sum of the lanes of `v[j]` in lane j of `v[0]`. Each level halves the vectors.
  template <int Count, int Step = 1>
  static void totals(Vector* v) {
    unrolled<(Count + 1) / 2>([&]<int I>() {
      const Vector x = v[2 * I], y = v[std::min(2 * I + 1, Count - 1)];
      [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        v[I] = __builtin_shufflevector(x, y, (Lane + (Lane & Step ? kCount : 0))...) +
               __builtin_shufflevector(x, y, ((Lane ^ Step) + (Lane & Step ? kCount : 0))...);
      }(std::make_integer_sequence<int, kCount>{});
    });
    if constexpr (2 * Step < kCount) totals<(Count + 1) / 2, 2 * Step>(v);
  }
};

// Calls `body.operator()<Size>(first)` on blocks of up to `Most` that cover `count`. The last block
// has only one element if `count` has.
template <int Most, class Body>
void in_blocks(int64_t count, const Body& body) {
  for (int64_t first = 0, size; first < count; first += size) {
    const int64_t left = count - first;
    size = left <= Most ? left : std::min<int64_t>(left / 2, Most);
    unrolled<Most>([&]<int I>() {
      if (size == I + 1) body.template operator()<I + 1>(first);
    });
  }
}

// `Count` vectors from each of M weighted sums of the same rows.
template <int Bytes, int M, int Count>
struct Sums {
  using L = Unaligned<Bytes>;
  int64_t first, last;  // where the vectors start in a row, and the last of them from there
  typename L::Vector sums[Count * M];

  Sums(int64_t vector, int64_t length)
      : first(vector * L::kCount),
        last(std::min<int64_t>((Count - 1) * L::kCount, length - L::kCount - first)) {
    unrolled<Count * M>([&]<int K>() { sums[K] = typename L::Vector{}; });
  }
  int64_t place(int k) const { return k / M == Count - 1 ? last : k / M * L::kCount; }

  // The M weights are `step` apart.
  void add(Row row, const float* weights, int64_t step) {
    row += first;
    asm("" : "+r"(row));  // or the compiler would keep each vector's offset in a register
    unrolled<Count * M>([&]<int K>() { sums[K] += weights[K % M * step] * L::at(row + place(K)); });
  }
  void store(float* out, int64_t step) const {
    unrolled<Count * M>([&]<int K>() { L::at(out + first + K % M * step + place(K)) = sums[K]; });
  }
  // All loads come before the stores, since the last two vectors may overlap.
  void add_to(float* out, float scale) {
    unrolled<Count>([&]<int K>() { sums[K] = L::at(out + first + place(K)) + scale * sums[K]; });
    store(out, 0);
  }
};

// Calls `body(sums)` with new Sums for each part of a row.
template <int Bytes, int M, class Body>
void for_each_part(int64_t length, const Body& body) {
  using L = Unaligned<Bytes>;
  // Each size takes long to compile, so x86-64 without AVX2, which is rare, gets few of them.
  constexpr int kMost = Bytes == 16 && !kArm ? 4 : 19;
  in_blocks<std::min((L::kRegisters - M - 1) / M, kMost)>(
      ceil_div(length, L::kCount),
      [&]<int Count>(int64_t vector) { body(Sums<Bytes, M, Count>(vector, length)); });
}

}  // namespace tinydnn::loops
