// Each step of a scan waits for the one before it, so several lines advance together.
#include "loops/scan.h"

#include "loops/fold.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

template <int64_t N>
using Constant = std::integral_constant<int64_t, N>;

template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, T, double>;  // a running f32 sum drifts

// Calls `scan.operator()<Most>(first line, first element, lines, gap between lines)` for groups of
// at most `Most` lines: a strip of columns, or a few rows if the axis is innermost.
template <class Scan>
void for_lines(const Strips& axis, int64_t begin, int64_t end, const Scan& scan) {
  if (axis.inner > 1)
    return axis.walk(begin, end, [&](int64_t outer, int64_t column, int64_t width) {
      scan.template operator()<kStrip>(outer * axis.inner + column,
                                       outer * axis.length * axis.inner + column, width,
                                       Constant<1>{});
    });
  for (; begin + 4 <= end; begin += 4)
    scan.template operator()<4>(begin, begin * axis.length, Constant<4>{}, axis.length);
  for (; begin < end; ++begin)
    scan.template operator()<1>(begin, begin * axis.length, Constant<1>{}, axis.length);
}

template <class Combine, class T>
void cumulate_tasks(Data data, Strips axis, bool reverse, int64_t begin, int64_t end) {
  T* __restrict out = as<T>(data[0]);
  const T* __restrict in = as<T>(data[1]);
  const int64_t step = reverse ? -axis.inner : axis.inner;
  for_lines(axis, begin, end, [&]<int Most>(int64_t, int64_t at, auto lines, auto gap) {
    Wide<T> totals[Most];
    for (int64_t i = 0; i < lines; ++i) totals[i] = std::is_same_v<Combine, Multiply>;
    if (reverse) at += (axis.length - 1) * axis.inner;
    for (int64_t row = 0; row < axis.length; ++row, at += step)
      for (int64_t i = 0; i < lines; ++i)
        out[at + i * gap] = T(totals[i] = Combine{}(totals[i], Wide<T>(in[at + i * gap])));
  });
}

// An element's gradient is the product of those before it, times
// later[i] = grad[i] + x[i + 1] * later[i + 1]. Nothing is divided, so zeros are no special case.
template <class T, bool LastOnly>
void gradient_tasks(Data data, Strips axis, int64_t begin, int64_t end) {
  T* __restrict out = as<T>(data[0]);
  const T* __restrict grad = as<T>(data[1]), * __restrict x = as<T>(data[2]);
  for_lines(axis, begin, end, [&]<int Most>(int64_t line, int64_t first, auto lines, auto gap) {
    double running[Most];
    const int64_t last = first + (axis.length - 1) * axis.inner;
    for (int64_t i = 0; i < lines; ++i)
      out[last + i * gap] = T(running[i] = grad[LastOnly ? line + i : last + i * gap]);
    for (int64_t at = last - axis.inner; at >= first; at -= axis.inner)
      for (int64_t i = 0; i < lines; ++i) {
        running[i] *= x[at + axis.inner + i * gap];
        if constexpr (!LastOnly) running[i] += grad[at + i * gap];
        out[at + i * gap] = T(running[i]);
      }
    for (int64_t i = 0; i < lines; ++i) running[i] = 1;
    for (int64_t at = first; at < last; at += axis.inner)
      for (int64_t i = 0; i < lines; ++i) {
        running[i] *= x[at + i * gap];
        out[at + axis.inner + i * gap] = T(out[at + axis.inner + i * gap] * running[i]);
      }
  });
}

}  // namespace

Plan cumulate(Axis axis, DType dtype, bool multiply, bool reverse) {
  const auto tasks = with_compute_type(dtype, [&]<class T>() {
    return multiply ? vectorised<cumulate_tasks<Multiply, T>>()
                    : vectorised<cumulate_tasks<Add, T>>();
  });
  const int threads = threads_for(2 * axis.numel());
  return {"loop:cumulate", [=, strips = Strips(axis, threads)](Data data, const double*) {
            parallel_for(strips.count(), threads, [&](int64_t begin, int64_t end) {
              tasks(data, strips, reverse, begin, end);
            });
          }};
}

Plan product_gradient(Axis axis, DType dtype, bool last_only) {
  auto choose = [&]<class T>() {
    return last_only ? vectorised<gradient_tasks<T, true>>()
                     : vectorised<gradient_tasks<T, false>>();
  };
  const auto tasks =
      dtype == DType::Float32 ? choose.operator()<float>() : choose.operator()<double>();
  const int threads = threads_for(4 * axis.numel());
  return {"loop:product_gradient", [=, strips = Strips(axis, threads)](Data data, const double*) {
            parallel_for(strips.count(), threads,
                         [&](int64_t begin, int64_t end) { tasks(data, strips, begin, end); });
          }};
}

}  // namespace tinydnn::loops
