// Each thread takes one share of a product, and works through it in blocks that fit its cache.
#include "loops/gemm.h"

#include <numeric>

#include "loops/fold.h"
#include "loops/odometer.h"
#include "loops/tasks.h"
#include "loops/tiles.h"

namespace tinydnn::loops {
namespace {

// A block of `a` is kRows x kDepth, and meets as many panels of `b` as fill kPanelsBytes.
constexpr int64_t kRows = 96, kDepth = 256, kPanelsBytes = 256 << 10;

enum Axis { kM, kN, kK };

// out = a b + bias
template <class T>
struct Product {
  Matrix<T> out, a, b;
  T* bias;
  std::array<int64_t, 3> size;

  // One of `parts` shares along an axis, cut at multiples of `unit`.
  Product share(Axis axis, int64_t unit, int64_t part, int64_t parts) const {
    auto cut = [&](int64_t i) {
      return std::min(size[axis], ceil_div(size[axis] * i / parts, unit) * unit);
    };
    std::array<int64_t, 3> at{}, own = size;
    at[axis] = cut(part), own[axis] = cut(part + 1) - at[axis];
    return {out.from(at[kM], at[kN]), a.from(at[kM], at[kK]), b.from(at[kK], at[kN]),
            bias && !(axis == kK && part) ? bias + at[kN] : nullptr, own};
  }

  // Picks the axis to split among threads that moves the least data between cores. Other kernels
  // give each thread a contiguous range of memory, so we assume that the operands are cached that
  // way, and that the result will be read that way.
  Axis cheapest_axis(int64_t parts, int64_t lanes, bool may_share_k) const {
    const double m = double(size[kM]), n = double(size[kN]), k = double(size[kK]);
    const bool a_by_m = a.row >= a.column, b_by_k = b.row >= b.column;
    // An input costs its size once if the split cuts across those ranges, twice if each thread
    // reads all of it, and twice more if each thread packs it. A result that is split across the
    // ranges moves both when written and when read. Splitting k makes a whole result for each
    // thread.
    double cost[] = {!a_by_m * m * k + 4 * k * n, 2 * m * n + 2 * m * k + b_by_k * k * n,
                     4 * double(parts) * m * n + a_by_m * m * k + !b_by_k * k * n};
    // An axis that is too short leaves threads idle, which costs more than any of that.
    const int64_t least[] = {1, lanes, 1};
    for (Axis axis : {kM, kN, kK})
      if (size[axis] < parts * least[axis]) cost[axis] = math::infinity<double>;
    return Axis(std::min_element(cost, cost + 2 + may_share_k) - cost);
  }
};

// Even steps along k. They decide the order of each sum.
int64_t depth_for(int64_t k, const auto& tiles) {
  return k > kDepth ? tiles.padded(ceil_div(k, ceil_div(k, kDepth))) : kDepth;
}

template <class T>
void blocked(const Product<T>& p, const Tiles<T>& tiles) {
  constexpr int64_t kSpan = kPanelsBytes / sizeof(T) / kDepth, kPitch = kDepth + 16;
  const auto [m, n, k] = p.size;
  const int64_t depth = depth_for(k, tiles);
  // In place, steps along k may be a power of two apart, and then evict each other from the cache.
  const bool reused = m > 16 && n > tiles.width;
  const bool packs_a = reused && k >= 64 && p.a.row == 1 && p.a.column * sizeof(T) % 1024 == 0;
  const Scratch scratch(kPanelsBytes + kRows * kPitch * sizeof(T));
  const Matrix<T> block{scratch.data<T>() + kSpan * kDepth, kPitch};
  for (int64_t left = 0; left < n; left += kSpan) {
    for (int64_t first = 0; first == 0 || first < k; first += depth) {
      const int64_t deep = std::min(depth, k - first);
      for (int64_t i = 0; i < m; i += kRows) {
        const int64_t rows = std::min(kRows, m - i);
        if (packs_a) tiles.pack(block, p.a.from(i, first), rows, deep);
        const Matrix<T> a = packs_a ? block : p.a.from(i, first);
        for (int64_t j = left; j < std::min(n, left + kSpan); j += tiles.width) {
          const int64_t columns = std::min(tiles.width, n - j);
          Matrix<T> b = p.b.from(first, j);
          if (const int64_t padded = tiles.padded(columns);
              reused || b.column != 1 || padded > columns) {
            // Panels that are used only once all take the same place.
            const Matrix<T> panel{scratch.data<T>() + (m > kRows ? (j - left) * deep : 0), padded};
            if (i == 0) tiles.pack(panel, b, deep, columns);
            b = panel;
          }
          const Matrix<T> out = p.out.from(i, j), bias{p.bias ? p.bias + j : nullptr, 0};
          tiles.multiply(out, first ? out : bias, a, b, rows, columns, deep);
        }
      }
    }
  }
}

// For a product of many rows. The threads pack all of `b` together, and then take blocks of the
// result as they come.
template <class T>
void with_shared_panels(const Product<T>& p, const Tiles<T>& tiles, int threads) {
  const auto [m, n, k] = p.size;
  const int64_t width = tiles.width, panels = ceil_div(n, width);
  const Buffer buffer(panels * width * k * int64_t(sizeof(T)));
  auto panel = [&](int64_t j) { return Matrix<T>{buffer.data<T>() + j * p.size[kK], width}; };
  parallel_for(panels, threads_for(n * k), [&](int64_t i, int64_t end) {
    for (int64_t j = i * width; i < end; ++i, j += width)
      tiles.pack(panel(j), p.b.from(0, j), p.size[kK], std::min(width, p.size[kN] - j));
  });
  const int64_t depth = depth_for(k, tiles), span = kPanelsBytes / sizeof(T) / kDepth;
  const int64_t height = m * ceil_div(n, span) >= 8 * kRows * threads ? kRows : kRows / 2;
  const int64_t across = ceil_div(n, span);
  Tasks::run(ceil_div(m, height) * across, threads, [&](Tasks tasks) {
    const auto [m, n, k] = p.size;
    for (int64_t task; tasks.next(task);) {
      const int64_t i = task / across * height, left = task % across * span;
      for (int64_t first = 0; first < k; first += depth)
        for (int64_t j = left; j < std::min(n, left + span); j += width) {
          const Matrix<T> out = p.out.from(i, j), bias{p.bias ? p.bias + j : nullptr, 0};
          tiles.multiply(out, first ? out : bias, p.a.from(i, first), panel(j).from(first, 0),
                         std::min(height, m - i), std::min(width, n - j),
                         std::min(depth, k - first));
        }
    }
  });
}

// A panel would be mostly padding for a vector, and not worth packing for one use.
template <class T>
void dots(const Product<T>& p, const Tiles<T>&) {
  const auto [m, n, depth] = p.size;
  for (int64_t outer = 0; outer < std::max(m, n); ++outer) {
    for (int64_t inner = 0; inner < std::min(m, n); ++inner) {
      const int64_t i = m > n ? outer : inner, j = m > n ? inner : outer;
      const T *row = &p.a(i, 0), *column = &p.b(0, j);
      p.out(i, j) =
          sum(depth, [&](int64_t k) { return row[k] * column[k]; }) + (p.bias ? p.bias[j] : 0);
    }
  }
}

template <class T>
void add_to(T* __restrict out, const T* in, int64_t n) {
  for (int64_t i = 0; i < n; ++i) out[i] += in[i];
}

template <class T>
Plan plan(const Layout& out, const Layout& a, const Layout& b) {
  const int row = out.rank() - 2, column = row + 1;
  const int64_t m = out.shape[row], n = out.shape[column], k = a.shape[column];
  auto matrix = [&](const Layout& x) {
    return Matrix<T>{nullptr, x.strides[row], x.strides[column]};
  };
  const Product<T> whole{{nullptr, n}, matrix(a), matrix(b), nullptr, {m, n, k}};
  const Tiles<T> tiles = Tiles<T>::for_this_cpu();
  const bool thin = std::min(m, n) <= kThin;
  const bool dotted = thin && k >= 32 * std::min(m, n) && whole.a.column == 1 && whole.b.row == 1;
  const auto compute = dotted ? vectorised<dots<T>>() : blocked<T>;
  const int threads = threads_for(out.numel() * (1 + k / (thin ? 2 : 16)));

  if (out.numel() == m * n && !thin && threads > 1 && whole.a.column == 1 &&
      m >= 2 * kRows * threads && m * n * k >= int64_t(threads) << 20 && n * k <= 1 << 21)
    return {"loop:gemm", [=](Data data, const double*) {
              Product<T> p = whole;
              p.out.data = as<T>(data[0]), p.a.data = as<T>(data[1]);
              p.b.data = as<T>(data[2]), p.bias = as<T>(data[3]);
              with_shared_panels(p, tiles, threads);
            }};

  // Matrices are split only if there are too few of them to occupy the threads.
  const int64_t batch = product(out.shape, 0, row);
  int64_t parts = batch < 4 * threads ? threads / std::gcd(batch, threads) : 1;
  // Splitting k changes the order of the sums. Batched products give the same bits at any number of
  // threads.
  const Axis axis = whole.cheapest_axis(parts, tiles.lanes, out.rank() == 2);
  // More parts than threads let a fast thread help a slow one, if each still repays its packing.
  const int64_t fewest[] = {192, 64, 256}, work = m * n * k;
  if (parts > 1)
    if (const int64_t more = std::min({whole.size[axis] / fewest[axis], work >> 20}) / parts;
        more >= 4)
      parts *= std::min<int64_t>(more, axis == kK ? 4 : 16);
  const int64_t grain = ceil_div(1 << 18, work / parts + 1);
  Odometer<3> shares{{out.shape.begin(), out.shape.end() - 1}, {out.strides, a.strides, b.strides}};
  shares.shape[row] = parts;
  for (Dims& strides : shares.strides) strides[row] = 0;
  const int64_t spares = axis == kK ? parts - 1 : 0, count = out.numel();

  return {"loop:gemm", [=, add = vectorised<add_to<T>>()](Data data, const double*) {
            const Buffer spare = spares ? Buffer(spares * count * int64_t(sizeof(T))) : Buffer();
            balanced_for(shares.count(), grain, threads, [&](int64_t begin, int64_t end) {
              shares.walk(begin, end, [&](const auto& at, const Dims& index) {
                const int64_t part = index[row];
                T* result = spares && part ? spare.data<T>() + (part - 1) * count : as<T>(data[0]);
                Product<T> p = whole;
                p.out.data = result + at[0], p.a.data = as<T>(data[1]) + at[1];
                p.b.data = as<T>(data[2]) + at[2], p.bias = as<T>(data[3]);
                if (parts > 1) p = p.share(axis, axis == kN ? tiles.lanes : 1, part, parts);
                compute(p, tiles);
              });
            });
            parallel_for(spares ? count : 0, threads_for(spares * count),
                         [&](int64_t i, int64_t end) {
                           for (int64_t part = 0; part < spares; ++part)
                             add(as<T>(data[0]) + i, spare.data<T>() + part * count + i, end - i);
                         });
          }};
}

}  // namespace

Plan gemm(const Layout& out, const Layout& a, const Layout& b, bool bias) {
  // A transposed matrix times a vector is that vector's transpose times a plain matrix.
  if (out.shape.back() == 1 && a.strides.back() != 1 && !bias) {
    const Dims swap = order_with_last(out.rank() - 2, out.rank());
    const Plan swapped = with_compute_type(out.dtype, [&]<class T>() {
      return plan<T>(out.permuted(swap).contiguous_as(out.dtype), b.permuted(swap),
                     a.permuted(swap));
    });
    return {swapped.name, [run = swapped.run](Data data, const double*) {
              std::byte* operands[] = {data[0], data[2], data[1], nullptr};
              run(operands, nullptr);
            }};
  }
  return with_compute_type(out.dtype, [&]<class T>() { return plan<T>(out, a, b); });
}

}  // namespace tinydnn::loops
