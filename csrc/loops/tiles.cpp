// The GEMM microkernel. A tile of the result stays in registers while a few rows of `a` are
// multiplied by a few vectors of `b`.
#include "loops/tiles.h"

#include <utility>

#include "loops/registers.h"

namespace tinydnn::loops {
namespace {

template <class T, int Bytes>
struct Registers {
  static constexpr int kLanes = Bytes / sizeof(T);
  using Vector = typename VectorOf<T, kLanes>::Type;
  using InMemory = typename VectorOf<T, kLanes>::Aliasing;
  // Other types and widths get fewer tile sizes, because each size takes long to compile.
  static constexpr bool kTuned = std::is_same_v<T, float> && (kArm || Bytes > 16);
  // With six rows, the sums fill 24 of the 32 registers of AVX-512 and NEON, or else 12 of 16.
  static constexpr int kVectors = kTuned ? vector_registers(Bytes) / 8 : 2;

  static void load(Vector& to, const T* from, int64_t count = kLanes) {
    if (count < kLanes) return Partial<T, Bytes>::load(to, from, int(count));
    to = *reinterpret_cast<const InMemory*>(from);
  }
  static void store(T* to, const Vector& from, int64_t count = kLanes) {
    if (count < kLanes) return Partial<T, Bytes>::store(to, from, int(count));
    *reinterpret_cast<InMemory*>(to) = from;
  }

  // Swaps the off-diagonal squares of side Step, and then those within each square.
  template <int Step, int... Lane>
  static void transpose(Vector (&rows)[kLanes], std::integer_sequence<int, Lane...> lanes) {
    unrolled<kLanes>([&]<int I>() {
      if constexpr (!(I & Step)) {
        const Vector x = rows[I], y = rows[I + Step];
        rows[I] = __builtin_shufflevector(x, y, (Lane & Step ? kLanes + Lane - Step : Lane)...);
        rows[I + Step] = __builtin_shufflevector(x, y, (Lane + (Lane & Step ? kLanes : Step))...);
      }
    });
    if constexpr (Step > 1) transpose<Step / 2>(rows, lanes);
  }

  static void pack_square(Matrix<T> to, Matrix<T> from, int64_t rows, int64_t columns) {
    Vector square[kLanes];
    unrolled<kLanes>([&]<int I>() {
      square[I] = Vector{};
      if (I < columns) load(square[I], from.data + I * from.column, rows);
    });
    transpose<kLanes / 2>(square, std::make_integer_sequence<int, kLanes>{});
    unrolled<kLanes>([&]<int I>() { I < rows ? store(to.data + I * to.row, square[I]) : void(); });
  }

  static void pack(const Matrix<T>& target, const Matrix<T>& source, int64_t rows,
                   int64_t columns) {
    const Matrix<T> to{target.data, target.row}, from = source;
    if (from.column == 1) {
      for (int64_t i = 0; i < rows; ++i)
        for (int64_t j = 0; j < columns; j += kLanes) {
          Vector piece;
          load(piece, from.data + i * from.row + j, columns - j);
          store(&to(i, j), piece);
        }
    } else if (from.row == 1) {
      for (int64_t j = 0; j < columns; j += kLanes)
        for (int64_t i = 0; i < rows; i += kLanes)
          if (i + kLanes <= rows && j + kLanes <= columns)
            pack_square(to.from(i, j), from.from(i, j), kLanes, kLanes);
          else
            pack_square(to.from(i, j), from.from(i, j), rows - i, columns - j);
    } else {
      for (int64_t i = 0; i < rows; ++i) {
        store(&to(i, (columns - 1) / kLanes * kLanes), Vector{});
        for (int64_t j = 0; j < columns; ++j) to(i, j) = from(i, j);
      }
    }
  }

  // `last` counts the lanes of the last vector that belong to the result.
  template <int Rows, int Vectors>
  static void tile(Matrix<T> out, Matrix<T> start, Matrix<T> a, Matrix<T> b, int64_t last,
                   int64_t k) {
    Vector sums[Rows][Vectors];
    unrolled<Rows * Vectors>([&]<int I>() { sums[I / Vectors][I % Vectors] = Vector{}; });
#pragma GCC unroll 2
    for (; k > 0; --k, a.data += a.column, b.data += b.row) {
      Vector across[Vectors];
      unrolled<Vectors>([&]<int J>() { load(across[J], b.data + J * kLanes); });
      unrolled<Rows>([&]<int I>() {
        unrolled<Vectors>([&]<int J>() { sums[I][J] += a.data[I * a.row] * across[J]; });
      });
    }
    auto each = [&](Matrix<T> in, const auto& visit) {
      unrolled<Rows>([&]<int I>() {
        unrolled<Vectors>([&]<int J>() {
          visit(in.data + J * kLanes, sums[I][J], J + 1 < Vectors ? kLanes : last);
        });
        in.data += in.row;
      });
    };
    if (start.data)
      each(start, [](const T* from, Vector& sum, int64_t count) {
        Vector first;
        load(first, from, count);
        sum += first;
      });
    each(out, [](T* to, const Vector& sum, int64_t count) { store(to, sum, count); });
  }

  template <int Vectors>
  static void panel(Matrix<T> out, Matrix<T> start, Matrix<T> a, Matrix<T> b, int64_t m, int64_t n,
                    int64_t k) {
    if constexpr (Vectors > 1)
      if (n <= (Vectors - 1) * kLanes) return panel<Vectors - 1>(out, start, a, b, m, n, k);
    auto tiles = [&]<int Rows>() {
      // Two tiles of four rows are faster than one of six and one of two.
      for (; m >= Rows && !(kTuned && Rows == 6 && m == 8); m -= Rows) {
        tile<Rows, Vectors>(out, start, a, b, n - (Vectors - 1) * kLanes, k);
        out.data += Rows * out.row, a.data += Rows * a.row;
        if (start.data) start.data += Rows * start.row;
      }
    };
    // Most tiles are whole, and a short one spends much of its time on finding that out.
    if constexpr (kTuned && Vectors == kVectors)
      for (; n == Vectors * kLanes && m >= 6 && m != 8; m -= 6) {
        tile<6, Vectors>(out, start, a, b, kLanes, k);
        out.data += 6 * out.row, a.data += 6 * a.row;
        if (start.data) start.data += 6 * start.row;
      }
    tiles.template operator()<(kTuned && 2 * Vectors <= kVectors ? 8 : 6)>();
    if constexpr (kTuned) tiles.template operator()<4>(), tiles.template operator()<2>();
    tiles.template operator()<1>();
  }

  static void multiply(const Matrix<T>& out, const Matrix<T>& start, const Matrix<T>& a,
                       const Matrix<T>& b, int64_t m, int64_t n, int64_t k) {
    constexpr int64_t kWidth = kVectors * kLanes;
    for (int64_t j = 0; j < n; j += kWidth)
      panel<kVectors>({out.data + j, out.row}, {start.data ? start.data + j : nullptr, start.row},
                      a, {b.data + j, b.row}, m, std::min(kWidth, n - j), k);
  }
};

}  // namespace

template <class T>
Tiles<T> Tiles<T>::for_this_cpu() {
  using Plain = Registers<T, 16>;
  using Avx2 = Registers<T, 32>;
  using Avx512 = Registers<T, 64>;
  const int64_t lanes = vector_bytes() / int64_t(sizeof(T));
  const int64_t vectors = lanes == Avx512::kLanes ? Avx512::kVectors
                          : lanes == Avx2::kLanes ? Avx2::kVectors
                                                  : Plain::kVectors;
  return {vectorised<Plain::pack, Avx2::pack, Avx512::pack>(),
          vectorised<Plain::multiply, Avx2::multiply, Avx512::multiply>(), lanes, lanes * vectors};
}

template struct Tiles<float>;
template struct Tiles<double>;
template struct Tiles<int64_t>;

Scratch::Scratch(int64_t bytes) {
  // This is not pooled memory, because workers exit just before a fork, while the pool is locked.
  struct alignas(64) Own {
    std::byte bytes[kOwnBytes];
  };
  thread_local const auto own = std::make_unique_for_overwrite<Own>();
  if (bytes > kOwnBytes) pooled_ = Buffer(bytes);
  data_ = bytes > kOwnBytes ? pooled_.data() : own->bytes;
}

}  // namespace tinydnn::loops
