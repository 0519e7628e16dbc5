// One thread reduces each bag, in order. The table's gradient is the same loop on the indices
// sorted by row, so it has no races either.
#include "loops/bags.h"

#include <numeric>
#include <ranges>
#include <span>

#include "core/threads.h"
#include "loops/fold.h"
#include "loops/index.h"
#include "loops/row_sums.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kTerms = 256;  // added in the compute type, since a long f32 sum drifts
constexpr int64_t kAhead = 8;    // rows that are prefetched

// Segment `s` holds the rows `indices[edges[s]]` up to `indices[edges[s + 1]]` of the source.
template <class S>
struct Segments {
  const S* source;
  int64_t stride, width;
  const int64_t *indices, *edges;
  int64_t count, padding;

  const S* row(int64_t i) const { return source + indices[i] * stride; }
  bool skips(int64_t i) const { return indices[i] == padding; }
  void prefetch(int64_t i) const {
    if (i + kAhead < edges[count] && !skips(i + kAhead))
      prefetch_row(row(i + kAhead), width * int64_t(sizeof(S)));
  }
  int64_t size(int64_t s) const {
    const int64_t all = edges[s + 1] - edges[s];
    return padding < 0 ? all
                       : all - std::count(indices + edges[s], indices + edges[s + 1], padding);
  }

  // Calls `visit(first, last)` on each thread, for segments with about equal numbers of rows.
  template <class Visit>
  void share_out(int threads, const Visit& visit) const {
    auto segment_at = [&](int64_t work) {
      const auto all = std::views::iota(int64_t(0), count + 1);
      return *std::ranges::partition_point(all, [&](int64_t s) { return edges[s] + s < work; });
    };
    parallel_for(edges[count] + count, threads,
                 [&](int64_t begin, int64_t end) { visit(segment_at(begin), segment_at(end)); });
  }
};

// Checks the indices and the offsets, and returns the edges of the bags.
Buffer checked_edges(const Bags& bags, const int64_t* indices, const int64_t* offsets) {
  const int64_t* end = offsets + bags.offsets;
  if (bags.offsets && (offsets[0] != 0 || end[-1] > bags.indices || !std::is_sorted(offsets, end)))
    fail("embedding_bag", "offsets must rise from 0 to at most ", bags.indices);
  const bool suspect = first_outside(indices, bags.indices, 0, bags.rows);
  for (const int64_t index : std::span(indices, suspect ? bags.indices : 0))
    if (uint64_t(index) >= uint64_t(bags.rows) && (index < 0 || index != bags.padding))
      fail<IndexError>("embedding_bag", "index ", index, " is out of range for a dim of size ",
                       bags.rows);
  Buffer edges(8 * (bags.count + 1));
  edges.data<int64_t>()[bags.count] = bags.count ? bags.indices : 0;
  std::copy(offsets, end, edges.data<int64_t>());
  return edges;
}

// Calls `body` with the bags, given the operands from the table on.
template <class S, class Body>
void with_bags(const Bags& bags, int64_t stride, Data data, const Body& body) {
  const Buffer edges = checked_edges(bags, as<int64_t>(data[1]), as<int64_t>(data[2]));
  body(Segments<S>{as<S>(data[0]), stride, bags.width, as<int64_t>(data[1]), edges.data<int64_t>(),
                   bags.count, bags.padding});
}

// Sums rows `first` to `last`, for `Width` columns, which stay in registers.
template <int Width, class S, class T>
void sum_columns(T* out, const Segments<S>& in, const T* weights, int64_t first, int64_t last,
                 int64_t column) {
  T sums[Width] = {};
  for (int64_t i = first; i < last; ++i) {
    if (column == 0) in.prefetch(i);
    if (in.skips(i)) continue;
    const S* row = in.row(i) + column;
    const T weight = weights ? weights[i] : 1;
#pragma omp simd
    for (int j = 0; j < Width; ++j) sums[j] += weight * cast<T>(row[j]);
  }
  std::copy_n(sums, Width, out + column);
}

template <int Bytes, class S, class T>
void sum_rows(T* out, const Segments<S>& in, const T* weights, int64_t first, int64_t last) {
  if (first == last) return void(std::fill_n(out, in.width, T(0)));
  if constexpr (std::is_same_v<S, float>)
    if (const float one = 1; in.width >= Bytes / 4)
      return for_each_part<Bytes, 1>(in.width, [&](auto sums) {
        for (int64_t i = first; i < last; ++i) {
          if (!sums.first) in.prefetch(i);
          if (!in.skips(i)) sums.add(in.row(i), weights ? weights + i : &one, 0);
        }
        sums.store(out, 0);
      });
  int64_t column = 0;
  for (; column + 64 <= in.width; column += 64)
    sum_columns<64>(out, in, weights, first, last, column);
  // The last group of columns is moved back to overlap its neighbour.
  for (; column < in.width && in.width >= 16; column += 16)
    sum_columns<16>(out, in, weights, first, last, std::min(column, in.width - 16));
  for (; column < in.width && in.width >= 4; column += 4)
    sum_columns<4>(out, in, weights, first, last, std::min(column, in.width - 4));
  for (; column < in.width; ++column) sum_columns<1>(out, in, weights, first, last, column);
}

template <int Bytes, class S, class T = Compute<S>>
void sum_segments(T* out, Segments<S> in, const T* weights, bool mean, int64_t begin, int64_t end) {
  std::vector<double> totals;
  for (int64_t s = begin; s < end; ++s) {
    T* sums = out + s * in.width;
    const int64_t last = in.edges[s + 1];
    const bool is_long = last - in.edges[s] > kTerms;
    if (is_long) totals.assign(in.width, 0);
    int64_t first = in.edges[s];
    do {
      sum_rows<Bytes>(sums, in, weights, first, std::min(first + kTerms, last));
      for (int64_t j = 0; is_long && j < in.width; ++j) sums[j] = T(totals[j] += sums[j]);
    } while ((first += kTerms) < last);
    if (const T size = mean ? T(in.size(s)) : 1; size > 1)
      for (int64_t j = 0; j < in.width; ++j) sums[j] /= size;
  }
}

// For each row of the table, the bags that hold it and its weights there, by a counting sort.
template <class S, class T = Compute<S>>
struct Transposed {
  Transposed(const Segments<S>& bags, int64_t rows, const T* given, bool mean)
      : edges(8 * (rows + 2)), indices(8 * bags.edges[bags.count]), segments(bags) {
    const int64_t n = bags.edges[bags.count];
    if (given || mean) weights = Buffer(n * int64_t(sizeof(T)));
    int64_t* next = edges.data<int64_t>() + 1;  // where each row starts, and in the end stops
    std::fill_n(next - 1, rows + 2, 0);
    for (int64_t i = 0; i < n; ++i)
      if (!bags.skips(i)) ++next[bags.indices[i] + 1];
    std::partial_sum(next, next + rows, next);
    for (int64_t bag = 0; bag < bags.count; ++bag) {
      const T share = mean ? 1 / T(bags.size(bag)) : 1;
      for (int64_t i = bags.edges[bag]; i < bags.edges[bag + 1]; ++i) {
        if (bags.skips(i)) continue;
        const int64_t place = next[bags.indices[i]]++;
        indices.data<int64_t>()[place] = bag;
        if (given || mean) weights.data<T>()[place] = given ? given[i] * share : share;
      }
    }
    segments.indices = indices.data<int64_t>(), segments.edges = edges.data<int64_t>();
    segments.count = rows, segments.padding = -1;
  }

  Buffer edges, indices, weights;
  Segments<S> segments;
};

template <class S, class T = Compute<S>>
void max_segments(Data data, Segments<S> in, int64_t begin, int64_t end) {
  for (int64_t s = begin; s < end; ++s) {
    T* __restrict best = as<T>(data[0]) + s * in.width;
    int64_t* __restrict chosen = as<int64_t>(data[1]) + s * in.width;
    std::fill_n(best, in.width, T(0));
    std::fill_n(chosen, in.width, -1);
    bool first = true;
    for (int64_t i = in.edges[s], last = in.edges[s + 1]; i < last; ++i) {
      in.prefetch(i);
      if (in.skips(i)) continue;
      const S* row = in.row(i);
      const int64_t index = in.indices[i], any = first;
      for (int64_t j = 0; j < in.width; ++j) {
        const T x = cast<T>(row[j]), old = best[j];
        const bool wins = any | (!(x <= old) & (old == old));
        best[j] = wins ? x : old;
        chosen[j] = wins ? index : chosen[j];
      }
      first = false;
    }
  }
}

template <class S, class T = Compute<S>>
void dot_segments(T* out, Segments<S> in, const T* others, int64_t begin, int64_t end) {
  for (int64_t s = begin; s < end; ++s)
    for (int64_t i = in.edges[s]; i < in.edges[s + 1]; ++i) {
      in.prefetch(i);
      if (in.skips(i)) continue;
      const S* row = in.row(i);
      out[i] = sum(in.width, [&](int64_t j) { return cast<T>(row[j]) * others[s * in.width + j]; });
    }
}

int threads_for_bags(const Bags& bags, int64_t results) {
  return threads_for((bags.indices + results) * (bags.width + 8));
}

}  // namespace

Plan bag_sums(const Bags& bags, const Layout& source, bool mean, bool transposed) {
  const int threads = threads_for_bags(bags, transposed ? bags.rows : bags.count);
  return with_float_type(source.dtype, [&]<class S>() -> Plan {
    using T = Compute<S>;
    auto sum = [threads,
                loop = vectorised<sum_segments<16, S>, sum_segments<32, S>, sum_segments<64, S>>()](
                   T* out, const Segments<S>& in, const T* weights, bool divide) {
      in.share_out(threads,
                   [&](int64_t begin, int64_t end) { loop(out, in, weights, divide, begin, end); });
    };
    return {"loop:bag_sums", [=, stride = source.strides[0]](Data data, const double*) {
              with_bags<S>(bags, stride, data + 1, [&](const Segments<S>& in) {
                if (!transposed) return sum(as<T>(data[0]), in, as<T>(data[4]), mean);
                const Transposed<S> rows(in, bags.rows, as<T>(data[4]), mean);
                sum(as<T>(data[0]), rows.segments, rows.weights.template data<T>(), false);
              });
            }};
  });
}

Plan bag_maxima(const Bags& bags, const Layout& source) {
  const int threads = threads_for_bags(bags, bags.count);
  return with_float_type(source.dtype, [&]<class S>() -> Plan {
    const auto loop = vectorised<max_segments<S>>();
    return {"loop:bag_maxima", [=, stride = source.strides[0]](Data data, const double*) {
              with_bags<S>(bags, stride, data + 2, [&](const Segments<S>& in) {
                in.share_out(threads,
                             [&](int64_t begin, int64_t end) { loop(data, in, begin, end); });
              });
            }};
  });
}

Plan bag_dots(const Bags& bags, const Layout& source) {
  const int threads = threads_for_bags(bags, 0);
  return with_float_type(source.dtype, [&]<class S>() -> Plan {
    using T = Compute<S>;
    const auto loop = vectorised<dot_segments<S>>();
    return {"loop:bag_dots", [=, stride = source.strides[0]](Data data, const double*) {
              std::fill_n(as<T>(data[0]), bags.indices, T(0));
              with_bags<S>(bags, stride, data + 1, [&](const Segments<S>& in) {
                in.share_out(threads, [&](int64_t begin, int64_t end) {
                  loop(as<T>(data[0]), in, as<T>(data[4]), begin, end);
                });
              });
            }};
  });
}

}  // namespace tinydnn::loops
