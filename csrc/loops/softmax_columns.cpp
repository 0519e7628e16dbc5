// Softmax along an axis that is not innermost: each lane of a vector follows one column.
#include "loops/math.h"
#include "loops/softmax.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

// Calls `visit(offset, column)` for each element of a strip, row by row.
template <class Visit>
void for_elements(const Axis& axis, int64_t first, int64_t width, const Visit& visit) {
  for (int64_t row = 0; row < axis.length; ++row, first += axis.inner) {
    INDEPENDENT_ITERATIONS
    for (int64_t i = 0; i < width; ++i) visit(first + i, i);
  }
}

template <class T>
void forward(Data data, Axis axis, int64_t first, int64_t width, bool log) {
  T* __restrict out = as<T>(data[0]);
  const T* in = as<T>(data[1]);
  auto each = [&](const auto& visit) { for_elements(axis, first, width, visit); };
  T top[kStrip], scale[kStrip];
  double totals[kStrip];  // a long f32 sum drifts
  std::copy_n(in + first, width, top);
  std::fill_n(totals, width, 0);
  // The maximum may lose a NaN, which reaches the total all the same.
  each([&](int64_t at, int64_t i) { top[i] = in[at] > top[i] ? in[at] : top[i]; });
  each([&](int64_t at, int64_t i) { totals[i] += out[at] = math::exp_to_one(in[at] - top[i]); });
  for (int64_t i = 0; i < width; ++i) scale[i] = log ? math::log(T(totals[i])) : 1 / T(totals[i]);
  if (log)
    each([&](int64_t at, int64_t i) { out[at] = (in[at] - top[i]) - scale[i]; });
  else
    each([&](int64_t at, int64_t i) { out[at] *= scale[i]; });
}

template <class T>
void backward(Data data, Axis axis, int64_t first, int64_t width, bool log) {
  T* __restrict out = as<T>(data[0]);
  const T *grad = as<T>(data[1]), *y = as<T>(data[2]);
  auto each = [&](const auto& visit) { for_elements(axis, first, width, visit); };
  double wide[kStrip];
  T totals[kStrip];
  std::fill_n(wide, width, 0);
  if (log)
    each([&](int64_t at, int64_t i) { wide[i] += grad[at]; });
  else
    each([&](int64_t at, int64_t i) { wide[i] += grad[at] * y[at]; });
  for (int64_t i = 0; i < width; ++i) totals[i] = T(wide[i]);
  if (log)
    each([&](int64_t at, int64_t i) { out[at] = grad[at] - math::exp(y[at]) * totals[i]; });
  else
    each([&](int64_t at, int64_t i) { out[at] = y[at] * (grad[at] - totals[i]); });
}

Plan in_strips(const char* name, Axis axis, bool log, decltype(&forward<float>) loop) {
  const int threads = threads_for(3 * axis.numel());
  return {name, [=, strips = Strips(axis, threads)](Data data, const double*) {
            parallel_for(strips.count(), threads, [&](int64_t begin, int64_t end) {
              strips.walk(begin, end, [&](int64_t outer, int64_t column, int64_t width) {
                loop(data, axis, outer * axis.length * axis.inner + column, width, log);
              });
            });
          }};
}

}  // namespace

Plan softmax_columns(Axis axis, DType dtype, bool log) {
  return in_strips(
      "loop:softmax", axis, log,
      dtype == DType::Float32 ? vectorised<forward<float>>() : vectorised<forward<double>>());
}

Plan softmax_columns_backward(Axis axis, DType dtype, bool log) {
  return in_strips(
      "loop:softmax_backward", axis, log,
      dtype == DType::Float32 ? vectorised<backward<float>>() : vectorised<backward<double>>());
}

}  // namespace tinydnn::loops
