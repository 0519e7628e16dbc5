// A large table comes from memory, so each thread reads several distant rows at once: the hardware
// then prefetches that many streams.
#include "loops/cosines.h"

#include <cmath>
#include <limits>
#include <vector>

#include "loops/registers.h"
#include "loops/tasks.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int kStreams = 4;
constexpr int64_t kTaskRows = 256;

template <class T>
struct Table {
  Compute<T>* out;
  const T* rows;
  const Compute<T>* queries;
  int64_t n, d, k;
};

// In a type that holds the square of any T.
template <class T>
Compute<T> wide_cosine(const T* row, const Compute<T>* query, int64_t d) {
  using Wide = std::conditional_t<std::is_same_v<T, double>, long double, double>;
  Wide dot = 0, squares = 0;
  for (int64_t j = 0; j < d; ++j) {
    const Wide x = cast<Compute<T>>(row[j]);
    dot += x * query[j];
    squares += x * x;
  }
  return Compute<T>(squares == 0 ? dot : dot / std::sqrt(squares));
}

// The row itself or, if it is of 16-bit floats, a copy in `room`.
template <class T>
const Compute<T>* widened(const T* row, int64_t d, Compute<T>* room) {
  if constexpr (kIsHalf<T>) {
#pragma omp simd
    for (int64_t j = 0; j < d; ++j) room[j] = cast<float>(row[j]);
    return room;
  } else {
    return row;
  }
}

template <class C, int N>
C sum_lanes(typename VectorOf<C, N>::Type x) {
  if constexpr (N == 2) {
    return x[0] + x[1];
  } else {
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return sum_lanes<C, N / 2>(__builtin_shufflevector(x, x, I...) +
                                 __builtin_shufflevector(x, x, (I + N / 2)...));
    }(std::make_integer_sequence<int, N / 2>{});
  }
}

// Needs rows that fill a vector. The last vector overlaps its neighbour, whose lanes it masks.
template <class T, int Bytes>
void compute(const Table<T>& table, int64_t begin, int64_t end) {
  using C = Compute<T>;
  using Limits = std::numeric_limits<C>;
  constexpr int N = Bytes / sizeof(C);
  using Vector = typename VectorOf<C, N>::Type;
  auto load = [](const C* from) -> Vector {
    return *reinterpret_cast<const typename VectorOf<C, N>::Unaligned*>(from);
  };
  const Table<T> t = table;
  const int64_t room_size = kIsHalf<T> ? t.d : 0;
  std::vector<C> room(kStreams * room_size);
  const int64_t last = t.d - N, share = ceil_div(end - begin, kStreams);
  Vector fresh;
  for (int j = 0; j < N; ++j) fresh[j] = j >= (N - t.d % N) % N;
  for (int64_t first = begin; first < begin + share; ++first) {
    int64_t row[kStreams];
    const C* values[kStreams];
    for (int i = 0; i < kStreams; ++i) {
      row[i] = std::min(first + i * share, end - 1);
      values[i] = widened(t.rows + row[i] * t.d, t.d, room.data() + i * room_size);
    }
    for (int64_t q = 0; q < t.k; ++q) {
      const C* query = t.queries + q * t.d;
      Vector dots[kStreams] = {}, squares[kStreams] = {};
      auto add = [&](int64_t j, auto mask) {
        const Vector y = load(query + j);
        unrolled<kStreams>([&]<int I>() {
          const Vector x = load(values[I] + j) * mask;
          dots[I] += x * y;
          squares[I] += x * x;
        });
      };
      for (int64_t j = 0; j < last; j += N) add(j, C(1));
      add(last, fresh);
      unrolled<kStreams>([&]<int I>() {
        const C dot = sum_lanes<C, N>(dots[I]), square = sum_lanes<C, N>(squares[I]);
        const bool in_range = square > Limits::min() / Limits::epsilon() && square < Limits::max();
        t.out[q * t.n + row[I]] =
            in_range ? dot / std::sqrt(square) : wide_cosine(values[I], query, t.d);
      });
    }
  }
}

template <class T>
void compute_short(const Table<T>& t, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    for (int64_t q = 0; q < t.k; ++q)
      t.out[q * t.n + i] = wide_cosine(t.rows + i * t.d, t.queries + q * t.d, t.d);
}

}  // namespace

Plan cosines(const Layout& rows, const Layout& queries) {
  const int64_t n = rows.shape[0], d = rows.shape[1], k = queries.shape[0];
  const int threads = threads_for(n * k * (1 + d / 4));
  return with_float_type(rows.dtype, [&]<class T>() -> Plan {
    using C = Compute<T>;
    const auto loop = d * int64_t(sizeof(C)) < vector_bytes()
                          ? compute_short<T>
                          : vectorised<compute<T, 16>, compute<T, 32>, compute<T, 64>>();
    return {"loop:cosines", [=](Data data, const double*) {
              const Table<T> table{as<C>(data[0]), as<T>(data[1]), as<C>(data[2]), n, d, k};
              balanced_for(n, kTaskRows, threads,
                           [&](int64_t begin, int64_t end) { loop(table, begin, end); });
            }};
  });
}

}  // namespace tinydnn::loops
