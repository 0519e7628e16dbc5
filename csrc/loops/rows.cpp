// Each kernel finds the addresses of a group of rows, prefetches them, and works on the group
// before. A row's last vector overlaps the one before it, so no length needs a scalar tail.
#include "loops/rows.h"

#include "loops/index.h"
#include "loops/vector.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

template <int Bytes>
struct Unaligned {
  static constexpr int kCount = Bytes / 4;
  using Vector = typename VectorOf<float, kCount>::Unaligned;
  using Mask = typename VectorOf<int32_t, kCount>::Unaligned;

  static Vector& at(const float* address) {
    return *reinterpret_cast<Vector*>(const_cast<float*>(address));
  }
  static float total(const Vector& v) {
    const float* lanes = reinterpret_cast<const float*>(&v);
    if constexpr (Bytes == 8) {
      return lanes[0] + lanes[1];
    } else {
      using Half = Unaligned<Bytes / 2>;
      return Half::total(Half::at(lanes) + Half::at(lanes + kCount / 2));
    }
  }
};

[[noreturn, gnu::noinline]] void out_of_range(const RowSource& source, int64_t index) {
  fail<IndexError>(source.wraps ? "index" : "embedding", "index ", index,
                   " is out of range for a dim of size ", source.table_rows);
}

struct Rows {
  const RowSource& source;
  const float* values;
  const int64_t* indices;

  Rows(const RowSource& source, Data data)
      : source(source), values(as<float>(data[0])), indices(as<int64_t>(data[1])) {}

  const float* operator()(int64_t b, int64_t i) const {
    const int64_t place = b * source.batch_step + i * source.count_step;
    if (!indices) return values + place;
    const int64_t index = indices[place],
                  row = index + (index < 0 && source.wraps ? source.table_rows : 0);
    if (uint64_t(row) >= uint64_t(source.table_rows)) out_of_range(source, index);
    return values + row * source.table_step;
  }

  // Starts loading the first `count` rows of batch `b`.
  void prefetch(int64_t b, int64_t count) const {
    for (int64_t i = 0; indices && i < count; ++i)
      prefetch_row(
          values + indices[b * source.batch_step + i * source.count_step] * source.table_step,
          source.length * 4);
  }
};

// Sizes and steps of the array of numbers: the dots, or the weights.
struct Numbers {
  int64_t b, m, n, b_step, m_step, n_step;

  explicit Numbers(const Layout& x)
      : b(x.shape[0]),
        m(x.shape[1]),
        n(x.shape[2]),
        b_step(x.strides[0]),
        m_step(x.strides[1]),
        n_step(x.strides[2]) {}
  // How many batches ahead to prefetch, for about eight rows on their way.
  int64_t ahead() const { return ceil_div(8, std::max(m, n)); }
  // Fetching the rows costs more than the arithmetic, unless they are many.
  int threads(int64_t length) const { return threads_for(b * (2 * (m + n) + m * n / 8) * length); }
};

template <int Bytes, int Count>
void dot_block(float* out, int64_t step, const float* x, const float* const* y, int64_t length) {
  using L = Unaligned<Bytes>;
  static constexpr int32_t kRamp[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const int64_t last = length - L::kCount;
  const auto fresh =
      *reinterpret_cast<const typename L::Mask*>(kRamp) >= int32_t(-length & (L::kCount - 1));
  typename L::Vector sums[Count];
  for (int j = 0; j < Count; ++j) sums[j] = fresh ? L::at(x + last) * L::at(y[j] + last) : 0;
  for (int64_t i = 0; i < last; i += L::kCount)
    for (int j = 0; j < Count; ++j) sums[j] += L::at(x + i) * L::at(y[j] + i);
  for (int j = 0; j < Count; ++j) out[j * step] = L::total(sums[j]);
}

template <int Bytes>
void dots(float* out, const Numbers& s, const Rows& x, const Rows& y, int64_t begin, int64_t end) {
  for (int64_t b = begin; b < end; ++b) {
    if (const int64_t next = b + s.ahead(); next < end)
      x.prefetch(next, s.m), y.prefetch(next, s.n);
    int64_t n = 0;
    auto blocks = [&]<int Count>() {
      for (; n + Count <= s.n; n += Count) {
        const float* columns[Count];
        for (int j = 0; j < Count; ++j) columns[j] = y(b, n + j);
        for (int64_t m = 0; m < s.m; ++m)
          dot_block<Bytes, Count>(out + b * s.b_step + m * s.m_step + n * s.n_step, s.n_step,
                                  x(b, m), columns, x.source.length);
      }
    };
    blocks.template operator()<4>();
    blocks.template operator()<2>();
    blocks.template operator()<1>();
  }
}

// out = (Add ? out : 0) + scale * the weighted sum of batch `b`'s rows.
template <int Bytes, bool Add>
void mix_row(float* out, float scale, const float* weights, const Numbers& s, const Rows& rows,
             int64_t b) {
  using L = Unaligned<Bytes>;
  const int64_t length = rows.source.length, vectors = ceil_div(length, L::kCount);
  auto block = [&]<int Count>(int64_t first) {
    const int64_t last = std::min(first + (Count - 1) * L::kCount, length - L::kCount);
    auto place = [&](int j) { return j == Count - 1 ? last : first + j * L::kCount; };
    typename L::Vector sums[Count] = {};
    for (int64_t n = 0; n < s.n; ++n) {
      const float *row = rows(b, n), weight = weights[n * s.n_step];
#pragma GCC unroll 8
      for (int j = 0; j < Count; ++j) sums[j] += weight * L::at(row + place(j));
    }
#pragma GCC unroll 8
    for (int j = 0; Add && j < Count; ++j) sums[j] = L::at(out + place(j)) + scale * sums[j];
#pragma GCC unroll 8
    for (int j = 0; j < Count; ++j) L::at(out + place(j)) = sums[j];
  };
  // The odd vectors go first, since the overlapping one must share a block with its neighbour.
  int64_t done = 0;
  auto blocks = [&]<int Count>(int64_t times) {
    for (; times--; done += Count) block.template operator()<Count>(done * L::kCount);
  };
  blocks.template operator()<1>(vectors & 1);
  blocks.template operator()<2>(vectors >> 1 & 1);
  blocks.template operator()<4>(vectors >> 2 & 1);
  blocks.template operator()<8>(vectors >> 3);
}

template <int Bytes>
void mix(float* out, const Layout& to, const float* weights, const Numbers& s, const Rows& rows,
         int64_t begin, int64_t end) {
  for (int64_t b = begin; b < end; ++b) {
    if (const int64_t next = b + s.ahead(); next < end) rows.prefetch(next, s.n);
    for (int64_t m = 0; m < s.m; ++m)
      mix_row<Bytes, false>(out + b * to.strides[0] + m * to.strides[1], 1,
                            weights + b * s.b_step + m * s.m_step, s, rows, b);
  }
}

}  // namespace

RowSource::RowSource(const Layout& rows, const Layout* indices, bool wraps)
    : length(rows.shape.back()),
      batch_step((indices ? *indices : rows).strides[0]),
      count_step((indices ? *indices : rows).strides[1]),
      wraps(wraps) {
  if (indices) table_rows = rows.shape[0], table_step = rows.strides[0];
  if (length < 16) fail("compile", "rows of ", length, " are shorter than a vector");
}

Plan row_dots(const Layout& out, const RowSource& x, const RowSource& y) {
  const Numbers s(out);
  const auto loop = vectorised<dots<16>, dots<32>, dots<64>>();
  return {"loop:row_dots", [=, threads = s.threads(x.length)](Data data, const double*) {
            parallel_for(s.b, threads, [&](int64_t begin, int64_t end) {
              loop(as<float>(data[0]), s, {x, data + 1}, {y, data + 3}, begin, end);
            });
          }};
}

Plan row_mix(const Layout& out, const Layout& weights, const RowSource& rows) {
  const Numbers s(weights);
  const auto loop = vectorised<mix<16>, mix<32>, mix<64>>();
  return {"loop:row_mix", [=, threads = s.threads(rows.length)](Data data, const double*) {
            parallel_for(s.b, threads, [&](int64_t begin, int64_t end) {
              loop(as<float>(data[0]), out, as<float>(data[1]), s, {rows, data + 2}, begin, end);
            });
          }};
}

Plan row_update(const Layout& table, const Layout& weights, const RowSource& source) {
  const Numbers s(weights);
  const auto update = vectorised<mix_row<16, true>, mix_row<32, true>, mix_row<64, true>>();
  const int64_t step = table.strides[0];
  const Lookup lookup{"SGD", 0, {table.shape[0]}, {step}, s.b * s.m, false};
  return {"loop:row_update", [=, threads = s.threads(source.length)](Data data, const double* lr) {
            const int64_t* indices = as<int64_t>(data[4]);
            lookup.check(indices, 0);
            float* target = as<float>(data[0]);
            const Rows rows(source, data + 2);
            Ownership(indices, lookup.count, threads)
                .for_each(
                    [&](int64_t i) {
                      prefetch_row<true>(target + indices[i] * step, source.length * 4);
                    },
                    [&](int64_t i) {
                      const int64_t b = i / s.m, m = i % s.m;
                      update(target + indices[i] * step, float(-lr[0]),
                             as<float>(data[1]) + b * s.b_step + m * s.m_step, s, rows, b);
                    });
          }};
}

}  // namespace tinydnn::loops
