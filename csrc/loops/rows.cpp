// Each kernel first finds the addresses of many rows, so that its inner loops do little but
// arithmetic, on a block of results in registers.
#include "loops/rows.h"

#include "loops/index.h"
#include "loops/row_sums.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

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
  // Fetching the rows costs more than the arithmetic, unless they are many.
  int threads(int64_t length) const { return threads_for(b * (2 * (m + n) + m * n / 8) * length); }
  // How many batches a kernel takes at a time, so that their rows stay in the cache meanwhile.
  int64_t chunk(int64_t length) const { return ceil_div(1 << 17, (m + n + 1) * length); }
};

// Writes the addresses of the `count` rows in each batch from `begin` to `end`.
void find_rows(Row* __restrict out, const RowSource source, Data data, int64_t count, int64_t begin,
               int64_t end) {
  const float* values = as<float>(data[0]);
  const int64_t* indices = as<int64_t>(data[1]);
  const int64_t total = (end - begin) * count;
  if (indices && source.batch_step == count && (source.count_step == 1 || count == 1) &&
      !first_outside(indices + begin * count, total, 0, source.table_rows)) {
    for (int64_t i = 0; i < total; ++i)
      out[i] = values + indices[begin * count + i] * source.table_step;
    return;
  }
  for (int64_t b = begin; b < end; ++b)
    for (int64_t i = 0; i < count; ++i) {
      int64_t place = b * source.batch_step + i * source.count_step;
      if (indices) {
        const int64_t index = indices[place];
        const int64_t row = index + (index < 0 && source.wraps ? source.table_rows : 0);
        if (uint64_t(row) >= uint64_t(source.table_rows))
          fail<IndexError>(source.wraps ? "index" : "embedding", "index ", index,
                           " is out of range for a dim of size ", source.table_rows);
        place = row * source.table_step;
      }
      *out++ = values + place;
    }
}

// Prefetches each of a list's distinct rows, at a steady pace over the batches that use them.
class Prefetcher {
 public:
  Prefetcher(Row* room, const Row* rows, int64_t count, int64_t batches, int64_t length)
      : next_(room), end_(room), bytes_(4 * length) {
    std::array<uint32_t, 512> recent{};
    for (const Row row : std::span(rows, count)) {
      const auto bits = uint32_t(reinterpret_cast<uintptr_t>(row));
      *end_ = row;
      end_ += std::exchange(recent[bits * 0x9e3779b1 >> 23], bits) != bits;
    }
    pace_ = ceil_div(end_ - room, batches);
    for (int64_t lead = 0; lead < 8 && pace_; lead += pace_) advance();
  }

  void advance() {
    for (const Row* stop = std::min(next_ + pace_, end_); next_ < stop; ++next_)
      prefetch_row(*next_, bytes_);
  }

 private:
  Row *next_, *end_;
  int64_t bytes_, pace_;
};

template <int Bytes, int M, int N>
void dot_block(float* out, const Numbers& s, const Row* x, const Row* y, int64_t length) {
  using L = Unaligned<Bytes>;
  static constexpr int32_t kRamp[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const int64_t last = length - L::kCount;
  const auto fresh =
      *reinterpret_cast<const typename L::Mask*>(kRamp) >= int32_t(-length & (L::kCount - 1));
  typename L::Vector sums[M][N];
  unrolled<M * N>([&]<int K>() {
    sums[K % M][K / M] = fresh ? L::at(x[K % M] + last) * L::at(y[K / M] + last) : 0;
  });
  for (int64_t i = 0; i < last; i += L::kCount)
    unrolled<M * N>(
        [&]<int K>() { sums[K % M][K / M] += L::at(x[K % M] + i) * L::at(y[K / M] + i); });
  unrolled<M>([&]<int I>() {
    L::template totals<N>(sums[I]);
    const typename L::Vector totals = sums[I][0];
    if (s.n_step == 1) return void(std::memcpy(out + I * s.m_step, &totals, 4 * N));
    unrolled<N>([&]<int J>() { out[I * s.m_step + J * s.n_step] = totals[J]; });
  });
}

template <int Bytes>
void dots(float* out, const Numbers s, const Row* x, const Row* y, int64_t length,
          std::array<Prefetcher, 2> prefetchers) {
  for (int64_t b = 0; b < s.b; ++b, out += s.b_step, x += s.m, y += s.n) {
    for (Prefetcher& each : prefetchers) each.advance();
    in_blocks<std::min(Bytes / 4, 6)>(s.n, [&]<int N>(int64_t n) {
      float* to = out + n * s.n_step;
      int64_t m = 0;
      for (; m + 2 <= s.m; m += 2)
        dot_block<Bytes, 2, N>(to + m * s.m_step, s, x + m, y + n, length);
      if (m < s.m) dot_block<Bytes, 1, N>(to + m * s.m_step, s, x + m, y + n, length);
    });
  }
}

template <int Bytes>
void mix(float* out, int64_t b_step, int64_t m_step, const float* weights, const Numbers s,
         const Row* rows, int64_t length, Prefetcher prefetcher) {
  auto blocks = [&]<int M>(int64_t from, int64_t to) {
    for_each_part<Bytes, M>(from < to ? length : 0, [&](const auto zeros) {
      for (int64_t b = 0; b < s.b; ++b) {
        prefetcher.advance();
        for (int64_t m = from; m < to; m += M) {
          auto sums = zeros;
          const float* weight = weights + b * s.b_step + m * s.m_step;
          for (const Row row : std::span(rows + b * s.n, s.n))
            sums.add(row, std::exchange(weight, weight + s.n_step), s.m_step);
          sums.store(out + b * b_step + m * m_step, m_step);
        }
      }
    });
  };
  blocks.template operator()<2>(0, s.m & ~1);
  blocks.template operator()<1>(s.m & ~1, s.m);
}

// A row of the table is read and written once for each run of positions that name it.
template <int Bytes, bool OneTerm>
void update(float* table, int64_t step, const int64_t* indices, const Ownership::Runs runs,
            float scale, const float* weights, const Numbers s, const Row* rows, int64_t length) {
  constexpr int64_t kAhead = 4;
  const uint64_t reciprocal = (uint64_t(1) << 63) / s.m + 1;  // exact for 32-bit positions
  const int64_t n = OneTerm ? 1 : s.n, b_step = s.b_step - s.m * s.m_step;
  auto target = [&](int64_t run) { return table + indices[runs[run][0]] * step; };
  for (int64_t begin = 0, chunk = s.chunk(length); begin < runs.count; begin += chunk)
    for_each_part<Bytes, 1>(length, [&](const auto zeros) {
      for (int64_t run = begin, end = std::min(begin + chunk, runs.count); run < end; ++run) {
        if (!zeros.first && run + kAhead < runs.count)
          prefetch_row<true>(target(run + kAhead), 4 * length);
        auto sums = zeros;
        for (const uint64_t position : runs[run]) {
          const auto b = int64_t(__uint128_t(2 * position) * reciprocal >> 64);
          const float* weight = weights + b * b_step + int64_t(position) * s.m_step;
          for (const Row row : std::span(rows + b * n, n))
            sums.add(row, std::exchange(weight, weight + s.n_step), 0);
        }
        sums.add_to(target(run), scale);
      }
    });
}

// Calls `body(the chunk's numbers, its first batch, room)` on each thread's chunks of batches, with
// room for two addresses for each of their rows.
template <class Body>
void in_chunks(Numbers all, int64_t length, int threads, const Body& body) {
  const int64_t chunk = all.chunk(length);
  parallel_for(all.b, threads, [&](int64_t begin, int64_t end) {
    const Scratch scratch(16 * chunk * (all.m + all.n));
    for (Numbers s = all; begin < end; begin += s.b) {
      s.b = std::min(chunk, end - begin);
      body(s, begin, scratch.data<Row>());
    }
  });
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
  const Numbers all(out);
  const auto loop = vectorised<dots<16>, dots<32>, dots<64>>();
  const auto find = vectorised<find_rows>();
  return {"loop:row_dots", [=, threads = all.threads(x.length)](Data data, const double*) {
            in_chunks(all, x.length, threads, [&](const Numbers& s, int64_t b, Row* left) {
              Row *right = left + s.b * s.m, *room = right + s.b * s.n;
              find(left, x, data + 1, s.m, b, b + s.b);
              find(right, y, data + 3, s.n, b, b + s.b);
              loop(as<float>(data[0]) + b * s.b_step, s, left, right, x.length,
                   {Prefetcher(room, left, data[2] ? s.b * s.m : 0, s.b, x.length),
                    Prefetcher(room + s.b * s.m, right, data[4] ? s.b * s.n : 0, s.b, x.length)});
            });
          }};
}

Plan row_mix(const Layout& out, const Layout& weights, const RowSource& source) {
  const Numbers all(weights);
  const auto loop = vectorised<mix<16>, mix<32>, mix<64>>();
  const auto find = vectorised<find_rows>();
  const int64_t length = source.length, b_step = out.strides[0], m_step = out.strides[1];
  return {"loop:row_mix", [=, threads = all.threads(length)](Data data, const double*) {
            in_chunks(all, length, threads, [&](const Numbers& s, int64_t b, Row* rows) {
              find(rows, source, data + 2, s.n, b, b + s.b);
              loop(as<float>(data[0]) + b * b_step, b_step, m_step,
                   as<float>(data[1]) + b * s.b_step, s, rows, length,
                   {rows + s.b * s.n, rows, data[3] ? s.b * s.n : 0, s.b, length});
            });
          }};
}

Plan row_update(const Layout& table, const Layout& weights, const RowSource& source, bool puts) {
  const Numbers s(weights);
  const auto loop = s.n == 1
                        ? vectorised<update<16, true>, update<32, true>, update<64, true>>()
                        : vectorised<update<16, false>, update<32, false>, update<64, false>>();
  const auto find = vectorised<find_rows>();
  const int64_t step = table.strides[0], count = s.b * s.m, size = table.shape[0];
  const Lookup lookup{puts ? "index_put" : "SGD", 0, {size}, {1}, count, puts};
  return {"loop:row_update", [=, threads = s.threads(source.length)](Data data, const double* lr) {
            // Two threads must not reach one row by a negative index and a positive one.
            const bool suspect = first_outside(as<int64_t>(data[4]), count, 0, size);
            const Buffer wrapped = suspect ? lookup.offsets(data + 4) : Buffer();
            const int64_t* indices = suspect ? wrapped.data<int64_t>() : as<int64_t>(data[4]);
            Ownership(indices, count, threads).in_runs(8 * s.b * s.n, [&](auto runs, void* room) {
              find(static_cast<Row*>(room), source, data + 2, s.n, 0, s.b);
              loop(as<float>(data[0]), step, indices, runs, puts ? 1 : float(-lr[0]),
                   as<float>(data[1]), s, static_cast<Row*>(room), source.length);
            });
          }};
}

}  // namespace tinydnn::loops
