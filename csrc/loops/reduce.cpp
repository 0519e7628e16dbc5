// Reduction loops: along rows when the axis is innermost, else down strips of columns.
#include "loops/reduce.h"

#include "core/threads.h"
#include "loops/fold.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kStrip = 512;  // columns whose running results stay in L1

template <class T>
void divide(T* values, int64_t n, double divisor) {
  if (divisor == 1) return;
  for (int64_t i = 0; i < n; ++i) values[i] /= T(divisor);
}

// Short rows would spend most of their time finding their task, so these go by themselves.
template <class Combine, class S>
void reduce_rows(Data data, Axis axis, double divisor, int64_t begin, int64_t end) {
  using T = Compute<S>;
  T* __restrict out = as<T>(data[0]);
  const S* in = as<S>(data[1]) + begin * axis.length;
  if (axis.length < 16) {
    for (int64_t row = begin; row < end; ++row, in += axis.length) {
      T result = cast<T>(in[0]);
      for (int64_t i = 1; i < (axis.length & 15); ++i) result = Combine{}(result, cast<T>(in[i]));
      out[row] = result;
    }
  } else {
    for (int64_t row = begin; row < end; ++row, in += axis.length)
      out[row] = fold(axis.length, Combine{}, [&](int64_t i) { return cast<T>(in[i]); });
  }
  divide(out + begin, end - begin, divisor);
}

// Task t is strip t % strips of block t / strips, counting blocks over all of `outer`.
template <class Combine, class S>
void reduce_tasks(Data data, Axis axis, int64_t block, double divisor, int64_t begin, int64_t end) {
  using T = Compute<S>;
  const int64_t blocks = ceil_div(axis.length, block), strips = ceil_div(axis.inner, kStrip);
  if (axis.inner == 1 && blocks == 1)
    return reduce_rows<Combine, S>(data, axis, divisor, begin, end);
  int64_t strip = begin % strips, part = begin / strips % blocks, outer = begin / strips / blocks;
  for (int64_t task = begin; task < end; ++task) {
    const int64_t length = std::min(block, axis.length - part * block), column = strip * kStrip;
    const S* in = as<S>(data[1]) + (outer * axis.length + part * block) * axis.inner + column;
    T* __restrict out = as<T>(data[0]) + (outer * blocks + part) * axis.inner + column;
    if (axis.inner == 1) {
      *out = fold(length, Combine{}, [&](int64_t i) { return cast<T>(in[i]); });
    } else {
      const int64_t width = std::min(kStrip, axis.inner - column);
      for (int64_t i = 0; i < width; ++i) out[i] = cast<T>(in[i]);
      for (int64_t row = 1; row < length; ++row) {
        in += axis.inner;
        for (int64_t i = 0; i < width; ++i) out[i] = Combine{}(out[i], cast<T>(in[i]));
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
void locate_tasks(Data data, Axis axis, int64_t begin, int64_t end) {
  auto matches = [](S element, S wanted) {
    const auto x = cast<Compute<S>>(element);
    return (x == cast<Compute<S>>(wanted)) | (x != x);
  };
  constexpr int64_t kStretch = 64;
  for (int64_t outer = begin; outer < end; ++outer) {
    int64_t* __restrict out = as<int64_t>(data[0]) + outer * axis.inner;
    const S* in = as<S>(data[1]) + outer * axis.length * axis.inner;
    const S* wanted = as<S>(data[2]) + outer * axis.inner;
    if (axis.inner == 1) {
      int64_t i = 0;
      for (int found = 0; i + kStretch < axis.length; i += kStretch) {
        for (int64_t j = 0; j < kStretch; ++j) found |= matches(in[i + j], *wanted);
        if (found) break;
      }
      while (i < axis.length - 1 && !matches(in[i], *wanted)) ++i;
      *out = i;
      continue;
    }
    std::fill_n(out, axis.inner, axis.length - 1);
    for (int64_t row = axis.length - 1; row--;)
      for (int64_t i = 0; i < axis.inner; ++i)
        out[i] = matches(in[row * axis.inner + i], wanted[i]) ? row : out[i];
  }
}

template <class Combine, class T>
void cumulate_tasks(Data data, Axis axis, int64_t begin, int64_t end) {
  using Wide = std::conditional_t<std::is_integral_v<T>, T, double>;  // a running f32 sum drifts
  const int64_t strips = ceil_div(axis.inner, kStrip);
  for (int64_t task = begin; task < end; ++task) {
    const int64_t column = task % strips * kStrip, width = std::min(kStrip, axis.inner - column);
    const int64_t first = task / strips * axis.length * axis.inner + column;
    Wide totals[kStrip];
    std::fill_n(totals, width, Wide(std::is_same_v<Combine, Multiply>));
    for (int64_t at = first, row = 0; row < axis.length; ++row, at += axis.inner)
      for (int64_t i = 0; i < width; ++i)
        as<T>(data[0])[at + i] = T(totals[i] = Combine{}(totals[i], Wide(as<T>(data[1])[at + i])));
  }
}

}  // namespace

Plan cumulate(Axis axis, DType dtype, bool multiply) {
  const auto tasks = with_compute_type(dtype, [&]<class T>() {
    return multiply ? &cumulate_tasks<Multiply, T> : &cumulate_tasks<Add, T>;
  });
  const int threads = threads_for(axis.numel());
  return {"loop:cumulate", [=](Data data, const double*) {
            parallel_for(axis.outer * ceil_div(axis.inner, kStrip), threads,
                         [&](int64_t begin, int64_t end) { tasks(data, axis, begin, end); });
          }};
}

Plan reduce(Reduction op, Axis axis, int64_t block, DType from, double divisor) {
  const auto tasks = with_type(from, [&]<class S>() {
    if (op == Reduction::Max) return vectorised<reduce_tasks<Larger, S>>();
    if (op == Reduction::Min) return vectorised<reduce_tasks<Smaller, S>>();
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
  return {"loop:locate", [=](Data data, const double*) {
            parallel_for(axis.outer, threads,
                         [&](int64_t begin, int64_t end) { tasks(data, axis, begin, end); });
          }};
}

}  // namespace tinydnn::loops
