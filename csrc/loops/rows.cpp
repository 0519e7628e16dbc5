// Each kernel prefetches the rows that it will need soon, and keeps a block of results in registers.
// A row's last vector overlaps the one before it, so no length needs a scalar tail.
#include "loops/rows.h"

#include "loops/index.h"
#include "loops/registers.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

template <int Bytes>
struct Unaligned {
  static constexpr int kCount = Bytes / 4, kRegisters = Bytes == 64 ? 32 : 16;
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

[[noreturn, gnu::noinline]] void out_of_range(const RowSource& source, int64_t index) {
  fail<IndexError>(source.wraps ? "index" : "embedding", "index ", index,
                   " is out of range for a dim of size ", source.table_rows);
}

struct Rows {
  RowSource source;
  const float* values;
  const int64_t* indices;

  Rows(const RowSource& source, Data data)
      : source(source), values(as<float>(data[0])), indices(as<int64_t>(data[1])) {}

  const float* operator()(int64_t b, int64_t i) const {
    const int64_t place = b * source.batch_step + i * source.count_step;
    if (!indices) return values + place;
    int64_t row = indices[place];
    if (uint64_t(row) >= uint64_t(source.table_rows)) [[unlikely]] {
      if (!source.wraps || row >= 0 || row < -source.table_rows) out_of_range(source, row);
      row += source.table_rows;
    }
    return values + row * source.table_step;
  }
};

// Starts loading the first `count` rows of each batch, except those that it has lately asked for.
struct Prefetcher {
  const Rows& rows;
  int64_t count;
  std::array<int32_t, 128> recent{};

  void operator()(int64_t b) {
    const RowSource& source = rows.source;
    for (int64_t i = 0; rows.indices && i < count; ++i) {
      const int64_t index = rows.indices[b * source.batch_step + i * source.count_step];
      if (std::exchange(recent[index & 127], int32_t(index)) != int32_t(index))
        prefetch_row(rows.values + index * source.table_step, source.length * 4);
    }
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
  // How many batches ahead to prefetch, for about sixteen rows on their way.
  int64_t ahead() const { return ceil_div(16, std::max(m, n)); }
  // Fetching the rows costs more than the arithmetic, unless they are many.
  int threads(int64_t length) const { return threads_for(b * (2 * (m + n) + m * n / 8) * length); }
};

// The dot products of batch `b`'s rows from `m` on in `x`, with those from `n` on in `y`.
template <int Bytes, int M, int N>
void dot_block(float* out, const Numbers& s, const Rows& x, const Rows& y, int64_t b, int64_t m,
               int64_t n) {
  using L = Unaligned<Bytes>;
  static constexpr int32_t kRamp[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const int64_t length = x.source.length, last = length - L::kCount;
  const auto fresh =
      *reinterpret_cast<const typename L::Mask*>(kRamp) >= int32_t(-length & (L::kCount - 1));
  const float *left[M], *right[N];
  unrolled<M>([&]<int I>() { left[I] = x(b, m + I); });
  unrolled<N>([&]<int J>() { right[J] = y(b, n + J); });
  typename L::Vector sums[M][N];
  unrolled<M * N>([&]<int K>() {
    sums[K % M][K / M] = fresh ? L::at(left[K % M] + last) * L::at(right[K / M] + last) : 0;
  });
  for (int64_t i = 0; i < last; i += L::kCount)
    unrolled<M * N>([&]<int K>() {
      sums[K % M][K / M] += L::at(left[K % M] + i) * L::at(right[K / M] + i);
    });
  unrolled<M>([&]<int I>() {
    L::template totals<N>(sums[I]);
    float* to = out + b * s.b_step + (m + I) * s.m_step + n * s.n_step;
    unrolled<N>([&]<int J>() { to[J * s.n_step] = sums[I][0][J]; });
  });
}

template <int Bytes>
void dots(float* out, Numbers s, Rows x, Rows y, int64_t begin, int64_t end) {
  Prefetcher next_x{x, s.m}, next_y{y, s.n};
  for (int64_t b = begin, next = begin, ahead = s.ahead(); b < end; ++b) {
    for (; next <= b + ahead && next < end; ++next) next_x(next), next_y(next);
    in_blocks<std::min(Bytes / 4, 6)>(s.n, [&]<int N>(int64_t n) {
      int64_t m = 0;
      for (; m + 2 <= s.m; m += 2) dot_block<Bytes, 2, N>(out, s, x, y, b, m, n);
      if (m < s.m) dot_block<Bytes, 1, N>(out, s, x, y, b, m, n);
    });
  }
}

// Writes M weighted sums of the same rows, or adds them times `scale`. `terms(add)` calls
// `add(row, weights)` for each row, whose M weights are `m_step` apart.
template <int Bytes, int M, bool Adds, class Terms>
void weighted_sums(float* out, int64_t out_step, int64_t length, int64_t m_step, float scale,
                   const Terms& terms) {
  using L = Unaligned<Bytes>;
  constexpr int kMost = std::min((L::kRegisters - M - 1) / M, 13);
  in_blocks<kMost>(ceil_div(length, L::kCount), [&]<int Count>(int64_t vector) {
    const int64_t first = vector * L::kCount;
    const int64_t last = std::min(first + (Count - 1) * L::kCount, length - L::kCount);
    auto place = [&](int j) { return j == Count - 1 ? last : first + j * L::kCount; };
    auto target = [&](int k) { return out + k % M * out_step + place(k / M); };
    typename L::Vector sums[Count * M];
    unrolled<Count * M>([&]<int K>() { sums[K] = typename L::Vector{}; });
    terms([&](const float* row, const float* weights) {
      unrolled<Count * M>(
          [&]<int K>() { sums[K] += weights[K % M * m_step] * L::at(row + place(K / M)); });
    });
    // All loads come before the stores, since the last two vectors may overlap.
    if constexpr (Adds)
      unrolled<Count * M>([&]<int K>() { sums[K] = L::at(target(K)) + scale * sums[K]; });
    unrolled<Count * M>([&]<int K>() { L::at(target(K)) = sums[K]; });
  });
}

template <int Bytes>
void mix(float* out, const Layout& to, const float* weights, Numbers s, Rows rows, int64_t begin,
         int64_t end) {
  Prefetcher prefetch{rows, s.n};
  const int64_t b_step = to.strides[0], m_step = to.strides[1];
  for (int64_t b = begin, next = begin, ahead = s.ahead(); b < end; ++b) {
    for (; next <= b + ahead && next < end; ++next) prefetch(next);
    auto block = [&]<int M>(int64_t m) {
      weighted_sums<Bytes, M, false>(
          out + b * b_step + m * m_step, m_step, rows.source.length, s.m_step, 1, [&](auto add) {
            for (int64_t n = 0; n < s.n; ++n)
              add(rows(b, n), weights + b * s.b_step + m * s.m_step + n * s.n_step);
          });
    };
    int64_t m = 0;
    for (; m + 2 <= s.m; m += 2) block.template operator()<2>(m);
    if (m < s.m) block.template operator()<1>(m);
  }
}

// A row of the table is read and written once for each run of positions that name it.
template <int Bytes>
void update(float* table, int64_t step, const int64_t* indices, Ownership::Runs runs, float scale,
            const float* weights, Numbers s, Rows rows) {
  constexpr int64_t kAhead = 6;
  const int64_t length = rows.source.length;
  auto target = [&](int64_t run) { return table + indices[runs[run][0]] * step; };
  for (int64_t run = 0, next = 0; run < runs.count; ++run) {
    for (; next <= run + kAhead && next < runs.count; ++next)
      prefetch_row<true>(target(next), length * 4);
    weighted_sums<Bytes, 1, true>(target(run), 0, length, 0, scale, [&](auto add) {
      for (const uint32_t position : runs[run]) {
        const int64_t b = position / uint32_t(s.m), m = position % uint32_t(s.m);
        for (int64_t n = 0; n < s.n; ++n)
          add(rows(b, n), weights + b * s.b_step + m * s.m_step + n * s.n_step);
      }
    });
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

Plan row_update(const Layout& table, const Layout& weights, const RowSource& source, bool puts) {
  const Numbers s(weights);
  const auto loop = vectorised<update<16>, update<32>, update<64>>();
  const int64_t step = table.strides[0];
  const Lookup lookup{puts ? "index_put" : "SGD", 0, {table.shape[0]}, {1}, s.b * s.m, puts};
  return {"loop:row_update", [=, threads = s.threads(source.length)](Data data, const double* lr) {
            // Two threads must not reach one row by a negative index and a positive one.
            const bool suspect = first_outside(as<int64_t>(data[4]), lookup.count, 0, lookup.sizes[0]);
            const Buffer wrapped = suspect ? lookup.offsets(data + 4) : Buffer();
            const int64_t* indices = suspect ? wrapped.data<int64_t>() : as<int64_t>(data[4]);
            Ownership(indices, lookup.count, threads).in_runs([&](Ownership::Runs runs) {
              loop(as<float>(data[0]), step, indices, runs, puts ? 1 : float(-lr[0]),
                   as<float>(data[1]), s, {source, data + 2});
            });
          }};
}

}  // namespace tinydnn::loops
