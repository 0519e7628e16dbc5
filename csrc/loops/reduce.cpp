// Reduction loops: along rows when the axis is innermost, else down strips of columns.
#include "loops/reduce.h"

#include "core/threads.h"
#include "loops/fold.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

// What an element adds to its reduction, given its center.
struct Itself {
  static auto of(auto x, auto) { return x; }
};
struct Deviation {
  static auto of(auto x, auto center) { return x - center; }
};
struct Square {
  static auto of(auto x, auto center) { return (x - center) * (x - center); }
};
struct Magnitude {
  static auto of(auto x, auto center) { return std::abs(x - center); }
};

// The centers from the one numbered `first` on. A strip of zeros stands in if there are none.
template <class Term, class T>
const T* centers_from(Data data, int64_t first) {
  static constexpr T zeros[kStrip] = {};
  return std::is_same_v<Term, Itself> || !data[2] ? zeros : as<T>(data[2]) + first;
}

template <class T>
void divide(T* values, int64_t n, double divisor) {
  if (divisor == 1) return;
  for (int64_t i = 0; i < n; ++i) values[i] /= T(divisor);
}

// Short rows would spend most of their time finding their task, so these go by themselves.
template <class Combine, class Term, class S>
void reduce_rows(Data data, Axis axis, double divisor, int64_t begin, int64_t end) {
  using T = Compute<S>;
  T* __restrict out = as<T>(data[0]);
  const S* in = as<S>(data[1]) + begin * axis.length;
  if (axis.length < 16) {
    for (int64_t row = begin; row < end; ++row, in += axis.length) {
      const T center = *centers_from<Term, T>(data, row);
      T result = Term::of(cast<T>(in[0]), center);
      for (int64_t i = 1; i < (axis.length & 15); ++i)
        result = Combine{}(result, Term::of(cast<T>(in[i]), center));
      out[row] = result;
    }
  } else {
    for (int64_t row = begin; row < end; ++row, in += axis.length) {
      const T center = *centers_from<Term, T>(data, row);
      out[row] =
          fold(axis.length, Combine{}, [&](int64_t i) { return Term::of(cast<T>(in[i]), center); });
    }
  }
  divide(out + begin, end - begin, divisor);
}

// With fewer columns than this, so many rows are taken as one that they fill whole vectors.
constexpr int64_t kNarrow = 8, kJoinedRows = 16;

template <class Combine, class Term, class T, class S>
void reduce_narrow(T* out, const S* in, const T* centers, int64_t length, int64_t inner) {
  const int64_t joined = length < 4 * kJoinedRows ? 0 : length / kJoinedRows * kJoinedRows;
  T wide[kNarrow * kJoinedRows];
  if (joined) {
    const int64_t width = inner * kJoinedRows;
    T repeated[kNarrow * kJoinedRows];
    for (int64_t i = 0; i < width; ++i) repeated[i] = i < inner ? centers[i] : repeated[i - inner];
    for (int64_t i = 0; i < width; ++i) wide[i] = Term::of(cast<T>(in[i]), repeated[i]);
    for (const S* row = in + width; row < in + joined * inner; row += width)
      for (int64_t i = 0; i < width; ++i)
        wide[i] = Combine{}(wide[i], Term::of(cast<T>(row[i]), repeated[i]));
    for (int64_t half = width / 2; half >= inner; half /= 2)
      for (int64_t i = 0; i < half; ++i) wide[i] = Combine{}(wide[i], wide[half + i]);
  }
  for (int64_t i = 0; i < inner; ++i) {
    auto term = [&](int64_t row) { return Term::of(cast<T>(in[row * inner + i]), centers[i]); };
    T result = joined ? wide[i] : term(0);
    int64_t row = joined ? joined : 1;
    for (; row + 1 < length; row += 2)
      result = Combine{}(result, Combine{}(term(row), term(row + 1)));
    out[i] = row < length ? Combine{}(result, term(row)) : result;
  }
}

// Task t is strip t % strips of block t / strips, counting blocks over all of `outer`.
template <class Combine, class S, class Term = Itself>
void reduce_tasks(Data data, Axis axis, int64_t block, double divisor, int64_t begin, int64_t end) {
  using T = Compute<S>;
  const int64_t blocks = ceil_div(axis.length, block), strips = ceil_div(axis.inner, kStrip);
  if (axis.inner == 1 && blocks == 1)
    return reduce_rows<Combine, Term, S>(data, axis, divisor, begin, end);
  int64_t strip = begin % strips, part = begin / strips % blocks, outer = begin / strips / blocks;
  for (int64_t task = begin; task < end; ++task) {
    const int64_t length = std::min(block, axis.length - part * block), column = strip * kStrip;
    const S* in = as<S>(data[1]) + (outer * axis.length + part * block) * axis.inner + column;
    T* __restrict out = as<T>(data[0]) + (outer * blocks + part) * axis.inner + column;
    const T* centers = centers_from<Term, T>(data, outer * axis.inner + column);
    if (axis.inner == 1) {
      const T center = *centers;
      *out = fold(length, Combine{}, [&](int64_t i) { return Term::of(cast<T>(in[i]), center); });
    } else if (axis.inner < kNarrow) {
      reduce_narrow<Combine, Term>(out, in, centers, length, axis.inner);
      divide(out, axis.inner, divisor);
    } else {
      const int64_t width = std::min(kStrip, axis.inner - column);
      auto term = [&](int64_t i) { return Term::of(cast<T>(in[i]), centers[i]); };
      for (int64_t i = 0; i < width; ++i) out[i] = term(i);
      for (int64_t row = 1; row < length; ++row) {
        in += axis.inner;
        for (int64_t i = 0; i < width; ++i) out[i] = Combine{}(out[i], term(i));
      }
      divide(out, width, divisor);
    }
    if (++strip < strips) continue;
    strip = 0;
    if (++part == blocks) part = 0, ++outer;
  }
  if (axis.inner == 1) divide(as<T>(data[0]) + begin, end - begin, divisor);
}

template <class S>
void locate_tasks(Data data, Strips axis, int64_t begin, int64_t end) {
  auto matches = [](S element, S wanted) {
    const auto x = cast<Compute<S>>(element);
    return (x == cast<Compute<S>>(wanted)) | (x != x);
  };
  constexpr int64_t kStretch = 64;
  axis.walk(begin, end, [&](int64_t outer, int64_t column, int64_t width) {
    int64_t* __restrict out = as<int64_t>(data[0]) + outer * axis.inner + column;
    const S* in = as<S>(data[1]) + outer * axis.length * axis.inner + column;
    const S* wanted = as<S>(data[2]) + outer * axis.inner + column;
    if (axis.inner == 1 && axis.length < 32) {
      uint32_t found = 0;
      for (int64_t i = axis.length; i--;) found = 2 * found + matches(in[i], *wanted);
      *out = std::min<int64_t>(std::countr_zero(found), axis.length - 1);
      return;
    }
    if (axis.inner == 1) {
      int64_t i = 0;
      for (int found = 0; i + kStretch < axis.length; i += kStretch) {
#pragma omp simd reduction(| : found)
        for (int64_t j = 0; j < kStretch; ++j) found |= matches(in[i + j], *wanted);
        if (found) break;
      }
      const int rest = int(std::min(kStretch, axis.length - i));
      int first = rest - 1;
#pragma omp simd reduction(min : first)
      for (int j = 0; j < rest; ++j)
        first = std::min(first, matches(in[i + j], *wanted) ? j : rest);
      *out = i + first;
      return;
    }
    std::fill_n(out, width, axis.length - 1);
    auto search = [&](int64_t first, int64_t row) {
      while (row-- > first)
        for (int64_t i = 0; i < width; ++i)
          out[i] = matches(in[row * axis.inner + i], wanted[i]) ? row : out[i];
    };
    if (width != axis.inner || width >= kNarrow || axis.length < 4 * kJoinedRows)
      return search(0, axis.length - 1);
    S repeated[kNarrow * kJoinedRows];
    for (int64_t i = 0; i < width * kJoinedRows; ++i) repeated[i] = wanted[i % width];
    int64_t row = axis.length / kJoinedRows * kJoinedRows;
    for (search(row, axis.length); (row -= kJoinedRows) >= 0;) {
      int found = 0;
#pragma omp simd reduction(| : found)
      for (int64_t i = 0; i < width * kJoinedRows; ++i)
        found |= matches(in[row * width + i], repeated[i]);
      if (found) search(row, row + kJoinedRows);
    }
  });
}

}  // namespace

Plan reduce(Reduction op, Axis axis, int64_t block, DType from, double divisor) {
  const auto tasks = with_type(from, [&]<class S>() {
    if (op == Reduction::Max) return vectorised<reduce_tasks<Larger, S>>();
    if (op == Reduction::Min) return vectorised<reduce_tasks<Smaller, S>>();
    if constexpr (std::is_floating_point_v<S>) {
      if (op == Reduction::Product) return vectorised<reduce_tasks<Multiply, S>>();
      if (op == Reduction::Deviations) return vectorised<reduce_tasks<Add, S, Deviation>>();
      if (op == Reduction::Squares) return vectorised<reduce_tasks<Add, S, Square>>();
      if (op == Reduction::Magnitudes) return vectorised<reduce_tasks<Add, S, Magnitude>>();
    }
    if (op == Reduction::Product) return &reduce_tasks<Multiply, S>;  // too rare to compile thrice
    return vectorised<reduce_tasks<Add, S>>();
  });
  const int64_t count = axis.outer * ceil_div(axis.length, block) * ceil_div(axis.inner, kStrip);
  const int threads = threads_for(axis.numel() / 2);
  return {"loop:reduce", [=](Data data, const double*) {
            parallel_for(count, threads, [&](int64_t begin, int64_t end) {
              tasks(data, axis, block, divisor, begin, end);
            });
          }};
}

Plan locate(Axis axis, DType dtype) {
  const auto tasks = with_type(dtype, []<class S>() { return vectorised<locate_tasks<S>>(); });
  const int threads = threads_for(axis.numel());
  return {"loop:locate", [=, strips = Strips(axis, threads)](Data data, const double*) {
            parallel_for(strips.count(), threads,
                         [&](int64_t begin, int64_t end) { tasks(data, strips, begin, end); });
          }};
}

}  // namespace tinydnn::loops
