// As in a matrix product, a few rows of `a` meet a packed panel of `b` while the sums stay in
// registers. A panel is one cache line wide.
#include "loops/distances.h"

#include "loops/special.h"
#include "loops/tasks.h"
#include "loops/tiles.h"

namespace tinydnn::loops {
namespace {

constexpr int kRows = 4;
constexpr int64_t kTaskRows = 32, kTaskPanels = 16;
template <class T>
constexpr int kLanes = 64 / sizeof(T);

enum class Order { Zero, One, Two, Infinity, Other };
using enum Order;

template <Order P, class T>
T accumulated(T total, T difference, T p) {
  if constexpr (P == Zero) return total + (difference != 0 ? T(1) : T(0));
  if constexpr (P == One) return total + std::abs(difference);
  if constexpr (P == Two) return total + difference * difference;
  if constexpr (P == Infinity) return math::max(total, std::abs(difference));
  return total + math::pow(std::abs(difference), p);
}

template <Order P, class T>
T slope(T difference, T distance, T p) {
  const T sign = difference > 0 ? T(1) : (difference < 0 ? T(-1) : T(0));
  if constexpr (P == Zero) return 0;
  if constexpr (P == One) return sign;
  if constexpr (P == Two) return difference;
  if constexpr (P == Infinity) return std::abs(difference) == distance ? sign : T(0);
  return difference == 0 ? T(0) : sign * math::pow(std::abs(difference), p - 1);
}

// The rows of `out` and `a` that a tile has, and the panel's `depth` lines.
template <class T>
struct Tile {
  Matrix<T> out, a, weights, distances;
  const T* panel;
  int64_t rows, columns, depth;
  T p;
};

// Forward, a lane is a row of `b` and a line is a coordinate. Backward it is the other way round.
template <Order P, bool Backward, class T>
void compute(const Tile<T>& tile) {
  constexpr int L = kLanes<T>;
  const Tile<T> t = tile;
  T sums[kRows][L] = {}, own[kRows][L] = {};
  int64_t row[kRows];
  for (int i = 0; i < kRows; ++i) {
    row[i] = std::min<int64_t>(i, t.rows - 1);
    if (Backward) std::copy_n(&t.a(row[i], 0), t.columns, own[i]);
  }
  for (int64_t k = 0; k < t.depth; ++k) {
    const T* line = t.panel + k * L;
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      if constexpr (Backward) {
        const T weight = t.weights(row[i], k), distance = t.distances(row[i], k);
#pragma omp simd
        for (int j = 0; j < L; ++j)
          sums[i][j] += weight * slope<P>(own[i][j] - line[j], distance, t.p);
      } else {
        const T value = t.a(row[i], k);
#pragma omp simd
        for (int j = 0; j < L; ++j) sums[i][j] = accumulated<P>(sums[i][j], value - line[j], t.p);
      }
    }
  }
  for (int i = 0; i < t.rows; ++i) {
#pragma omp simd
    for (int j = 0; j < L; ++j) {
      if (!Backward && P == Two) sums[i][j] = std::sqrt(sums[i][j]);
      if (!Backward && P == Other) sums[i][j] = math::pow(sums[i][j], 1 / t.p);
    }
    if (t.columns == L)
      std::copy_n(sums[i], L, &t.out(i, 0));
    else
      std::copy_n(sums[i], t.columns, &t.out(i, 0));
  }
}

template <bool Backward, class T>
auto loop_for(double p) {
  if (p == 0) return vectorised<compute<Zero, Backward, T>>();
  if (p == 1) return vectorised<compute<One, Backward, T>>();
  if (p == 2) return vectorised<compute<Two, Backward, T>>();
  if (std::isinf(p)) return vectorised<compute<Infinity, Backward, T>>();
  return vectorised<compute<Other, Backward, T>>();
}

template <bool Backward, class T>
Plan plan(const Layout& a, const Layout& b, const Dims& pairs, double p) {
  constexpr int64_t L = kLanes<T>;
  const int64_t batch = a.shape[0], n = a.shape[1], m = b.shape[1], d = a.shape[2];
  const int64_t width = Backward ? d : m, depth = Backward ? m : d, panels = ceil_div(width, L);
  const int64_t down = ceil_div(n, kTaskRows), across = ceil_div(panels, kTaskPanels);
  const int threads = threads_for(batch * n * m * (1 + d / 8));
  const auto loop = loop_for<Backward, T>(p);
  return {"loop:distances", [=, pack = Tiles<T>::for_this_cpu().pack](Data data, const double*) {
            T *out = as<T>(data[0]), *left = as<T>(data[Backward ? 3 : 1]),
              *right = as<T>(data[Backward ? 4 : 2]);
            const Buffer packed(batch * panels * depth * 64);
            auto panel = [&](int64_t number) { return packed.data<T>() + number * depth * L; };
            parallel_for(batch * panels, threads_for(b.numel()), [&](int64_t i, int64_t end) {
              for (; i < end; ++i) {
                const Matrix<T> rows{right + i / panels * m * d, d};
                const int64_t first = i % panels * L, columns = std::min(L, width - first);
                if (columns < L) std::fill_n(panel(i), depth * L, T(0));
                pack({panel(i), L}, (Backward ? rows : rows.transposed()).from(0, first), depth,
                     columns);
              }
            });
            balanced_for(batch * down * across, 1, threads, [&](int64_t task, int64_t end) {
              for (; task < end; ++task) {
                const int64_t item = task / (down * across), top = task / across % down * kTaskRows;
                const int64_t first = task % across * kTaskPanels;
                for (int64_t j = first; j < std::min(panels, first + kTaskPanels); ++j)
                  for (int64_t i = top; i < std::min(n, top + kTaskRows); i += kRows) {
                    auto of_pairs = [&](int operand) -> Matrix<T> {
                      if (!Backward) return {};
                      return {as<T>(data[operand]) + item * pairs[0] + i * pairs[1], pairs[1],
                              pairs[2]};
                    };
                    loop({{out + (item * n + i) * width + j * L, width},
                          {left + (item * n + i) * d + Backward * j * L, d},
                          of_pairs(1),
                          of_pairs(2),
                          panel(item * panels + j),
                          std::min<int64_t>(kRows, n - i),
                          std::min(L, width - j * L),
                          depth,
                          T(p)});
                  }
              }
            });
          }};
}

}  // namespace

Plan distances(const Layout& a, const Layout& b, double p) {
  return (a.dtype == DType::Float32 ? plan<false, float> : plan<false, double>)(a, b, {}, p);
}

Plan distances_gradient(const Layout& a, const Layout& b, const Layout& pairs, double p) {
  return (a.dtype == DType::Float32 ? plan<true, float> : plan<true, double>)(a, b, pairs.strides,
                                                                              p);
}

}  // namespace tinydnn::loops
