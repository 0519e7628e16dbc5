// All work on one row of the result and one tap at a time, so all that they reuse is in the cache.
#include "loops/depthwise.h"

#include "loops/partial_sums.h"

namespace tinydnn::loops {
namespace {

struct Sizes {
  Windows w;
  int64_t channels, height, width, rows, columns;  // the last two are the result's

  Sizes(const Layout& result, const Layout& input, const Windows& windows)
      : w(windows),
        channels(input.shape[1]),
        height(input.shape[2]),
        width(input.shape[3]),
        rows(result.shape[2]),
        columns(result.shape[3]) {}

  // Calls `visit(tap, first, count, at)` for each tap in a row of the kernel. It meets the input in
  // `count` columns of the result from `first` on, and in the first of them at the column `at`.
  void across(int64_t kernel_row, const auto& visit) const {
    for (int64_t i = 0; i < w.size[1]; ++i) {
      const int64_t shift = i * w.dilation[1] - w.padding[1], step = w.stride[1];
      const int64_t first = ceil_div(std::max<int64_t>(-shift, 0), step);
      const int64_t end = std::min(ceil_div(std::max<int64_t>(width - shift, 0), step), columns);
      if (first < end) visit(kernel_row * w.size[1] + i, first, end - first, first * step + shift);
    }
  }

  // The same for all the taps of a row of the result, with the pixel of `input` in place of `at`.
  void over(int64_t row, const auto* input, const auto& visit) const {
    for (int64_t i = 0; i < w.size[0]; ++i) {
      const int64_t y = row % rows * w.stride[0] - w.padding[0] + i * w.dilation[0];
      if (y < 0 || y >= height) continue;
      across(i, [&](int64_t tap, int64_t first, int64_t count, int64_t at) {
        visit(tap, first, count, input + ((row / rows * height + y) * width + at) * channels);
      });
    }
  }
};

// For rows of the result, counted through the batch.
template <class T>
void result_rows(const Sizes& s, Data data, int64_t begin, int64_t end) {
  const int64_t channels = s.channels, step = s.w.stride[1] * channels;
  const T* bias = as<T>(data[3]);
  for (int64_t row = begin; row < end; ++row) {
    T* out = as<T>(data[0]) + row * s.columns * channels;
    for (int64_t x = 0; x < s.columns; ++x)
      for (int64_t c = 0; c < channels; ++c) out[x * channels + c] = bias ? bias[c] : T(0);
    s.over(row, as<T>(data[1]), [&](int64_t tap, int64_t first, int64_t count, const T* x) {
      const T* weight = as<T>(data[2]) + tap * channels;
      for (T* to = out + first * channels; count--; to += channels, x += step)
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) to[c] += x[c] * weight[c];
    });
  }
}

// For rows of the input, counted through the batch.
template <class T>
void input_rows(const Sizes& s, Data data, int64_t begin, int64_t end) {
  const int64_t channels = s.channels, step = s.w.stride[1] * channels;
  for (int64_t row = begin; row < end; ++row) {
    T* out = as<T>(data[0]) + row * s.width * channels;
    std::fill_n(out, s.width * channels, T(0));
    for (int64_t i = 0; i < s.w.size[0]; ++i) {
      const int64_t y = row % s.height + s.w.padding[0] - i * s.w.dilation[0];
      if (y < 0 || y % s.w.stride[0] || y / s.w.stride[0] >= s.rows) continue;
      const int64_t start = (row / s.height * s.rows + y / s.w.stride[0]) * s.columns;
      s.across(i, [&](int64_t tap, int64_t first, int64_t count, int64_t at) {
        const T* grad = as<T>(data[1]) + (start + first) * channels;
        const T* weight = as<T>(data[2]) + tap * channels;
        for (T* to = out + at * channels; count--; to += step, grad += channels)
#pragma omp simd
          for (int64_t c = 0; c < channels; ++c) to[c] += grad[c] * weight[c];
      });
    }
  }
}

// Adds up the products of `count` pixels, for as many blocks of `N` channels as fit from `c` on.
template <int N, class T>
void add_products(T* total, const T* grad, const T* x, int64_t count, int64_t channels,
                  int64_t step, int64_t& c) {
  for (; c + N <= channels; c += N) {
    T sums[N] = {};
    for (int64_t i = 0; i < count; ++i)
#pragma omp simd
      for (int j = 0; j < N; ++j) sums[j] += grad[i * channels + c + j] * x[i * step + c + j];
#pragma omp simd
    for (int j = 0; j < N; ++j) total[c + j] += sums[j];
  }
}

// For rows of the result, counted through the batch.
template <class T>
void weight_rows(const Sizes& s, T* total, Data data, int64_t begin, int64_t end) {
  const int64_t channels = s.channels, step = s.w.stride[1] * channels;
  std::fill_n(total, s.w.size[0] * s.w.size[1] * channels, T(0));
  for (int64_t row = begin; row < end; ++row)
    s.over(row, as<T>(data[2]), [&](int64_t tap, int64_t first, int64_t count, const T* x) {
      const T* grad = as<T>(data[1]) + (row * s.columns + first) * channels;
      int64_t c = 0;
      [&]<int... N>(std::integer_sequence<int, N...>) {
        (add_products<N>(total + tap * channels, grad, x, count, channels, step, c), ...);
      }(std::integer_sequence<int, 32, 16, 8, 4, 1>{});
    });
}

int threads_of(const Layout& result, const Windows& windows) {
  return threads_for(result.numel() * (1 + windows.size[0] * windows.size[1] / 4));
}

Plan by_rows(auto loop, const Sizes& s, const Layout& written, int threads) {
  return {
      "loop:depthwise", [=, rows = written.shape[0] * written.shape[2]](Data data, const double*) {
        parallel_for(rows, threads, [&](int64_t begin, int64_t end) { loop(s, data, begin, end); });
      }};
}

}  // namespace

Plan depthwise(const Layout& result, const Layout& input, const Windows& windows) {
  const auto loop = input.dtype == DType::Float64 ? vectorised<result_rows<double>>()
                                                  : vectorised<result_rows<float>>();
  return by_rows(loop, {result, input, windows}, result, threads_of(result, windows));
}

Plan depthwise_input_gradient(const Layout& result, const Layout& input, const Windows& windows) {
  const auto loop = input.dtype == DType::Float64 ? vectorised<input_rows<double>>()
                                                  : vectorised<input_rows<float>>();
  return by_rows(loop, {result, input, windows}, input, threads_of(result, windows));
}

Plan depthwise_weight_gradient(const Layout& result, const Layout& input, const Windows& windows) {
  const Sizes s(result, input, windows);
  const int64_t rows = result.shape[0] * s.rows;
  const int shares = int(std::min<int64_t>(threads_of(result, windows), rows));
  const PartialSums sums(windows.size[0] * windows.size[1] * s.channels, shares);
  auto plan = [&]<class T>(T) -> Plan {
    return {"loop:depthwise", [=, loop = vectorised<weight_rows<T>>()](Data data, const double*) {
              sums.compute(as<T>(data[0]), [&](auto place_of) {
                parallel_for(shares, shares, [&](int64_t i, int64_t end) {
                  for (; i < end; ++i)
                    loop(s, place_of(i), data, rows * i / shares, rows * (i + 1) / shares);
                });
              });
            }};
  };
  return input.dtype == DType::Float64 ? plan(0.) : plan(0.f);
}

}  // namespace tinydnn::loops
