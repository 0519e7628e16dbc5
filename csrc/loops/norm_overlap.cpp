// Norm, activation and max pooling for windows that overlap or are padded, as in ResNet's stem.
// An element may win several windows, so the work goes by whole rows of the input, and `chosen`
// holds each winner's place in its window.
#include "loops/batch_norm.h"
#include "loops/lanes.h"
#include "loops/math.h"
#include "loops/norm_pool.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kBand = 16;  // rows of results in one task

struct Rows : NormPool {
  int64_t images, channels, height, width, length;  // a row has `length` elements
  int64_t rows, columns;                            // of windows

  Rows(const Layout& input, const Layout& result, const NormPool& settings) : NormPool(settings) {
    images = input.shape[0], channels = input.shape[1];
    height = input.shape[2], width = input.shape[3], length = width * channels;
    rows = result.shape[2], columns = result.shape[3];
  }
  int64_t top(int64_t row) const { return row * stride[0] - padding[0]; }
  int64_t left(int64_t column) const { return column * stride[1] - padding[1]; }
};

// As the separate layers would store it.
template <class T>
void round_to(float* values, int64_t n) {
  if constexpr (!std::is_same_v<T, float>)
    for (int64_t i = 0; i < n; ++i) values[i] = cast<float>(cast<T>(values[i]));
}

template <class T>
void normalise(float* __restrict y, const T* x, const Rows& t, const Coefficients& k,
               bool activate) {
  const float *mean = k.mean, *factor = k.factor, *shift = k.shift;
  for (int64_t i = 0, n = t.length; i < n; ++i)
    y[i] = (cast<float>(x[i]) - mean[i]) * factor[i] + shift[i];
  round_to<T>(y, t.length);
  if (activate) t.activate(t.length, y, y), round_to<T>(y, t.length);
}

template <class T, int N>
struct PoolBand {
  static void run(const Rows& t, const Coefficients& k, Data data, int64_t image, int64_t first) {
    using L = Lanes<N>;
    const int64_t n = t.channels, high = t.window_height, wide = t.window_width, length = t.length;
    const Buffer buffer(high * length * 4);
    float* ring = buffer.data<float>();
    const T* x = as<T>(data[2]) + image * t.height * length;
    T *const result = as<T>(data[0]), *const chosen = as<T>(data[1]);
    for (int64_t row = first, ready = 0; row < std::min(first + kBand, t.rows); ++row) {
      const int64_t top = t.top(row), y0 = std::max<int64_t>(top, 0);
      const int64_t y1 = std::min(top + high, t.height), first_line = y0 % high;
      for (ready = std::max(ready, y0); ready < y1; ++ready)
        normalise(ring + ready % high * length, x + ready * length, t, k, true);
      for (int64_t column = 0; column < t.columns; ++column) {
        const int64_t left = t.left(column), x0 = std::max<int64_t>(left, 0);
        const int64_t count = std::min(left + wide, t.width) - x0;
        const int64_t out = ((image * t.rows + row) * t.columns + column) * n;
        const auto start = float((y0 - top) * wide + x0 - left) + typename L::Floats{};
        for (int64_t next = 0; next < n; next += N) {
          // As in the pooling layer, NaN takes the result but the first largest number wins.
          const int64_t c = L::start(next, n);
          typename L::Floats best = -math::infinity<float> - typename L::Floats{}, nan = {};
          typename L::Floats winner = {}, place = start;
          for (int64_t y = y0, line = first_line; y < y1;
               ++y, line = line + 1 < high ? line + 1 : 0) {
            for (int64_t i = 0; i < count; ++i, place += 1) {
              const auto value = L::load(ring + line * length + (x0 + i) * n + c);
              winner = value > best ? place : winner;
              best = value > best ? value : best;
              nan = value != value ? value : nan;
            }
            place += float(wide - count);
          }
          L::store(result + out + c, nan != nan ? nan : best);
          if (chosen) L::store(chosen + out + c, winner);
        }
      }
    }
  }
};

// Leaves the normalised input's gradient in the input's, and adds up it and its products with
// x - mean.
template <class T, int N>
struct Unpool {
  using L = Lanes<N>;

  // What each element of one row of the input gets from the windows that it has won.
  static void collect(float* g, const Rows& t, Data data, int64_t image, int64_t y) {
    const int64_t n = t.channels;
    const T *const grad = as<T>(data[3]), *const chosen = as<T>(data[4]);
    SmallVector<std::pair<int64_t, float>, 16> windows;
    const int64_t last_row = std::min((y + t.padding[0]) / t.stride[0], t.rows - 1);
    for (int64_t x = 0, last_column = 0; x < t.width; ++x) {
      while (last_column + 1 < t.columns && t.left(last_column + 1) <= x) ++last_column;
      windows.clear();
      for (int64_t row = last_row; row >= 0 && t.top(row) + t.window_height > y; --row)
        for (int64_t at = last_column; at >= 0 && t.left(at) + t.window_width > x; --at)
          windows.push_back({((image * t.rows + row) * t.columns + at) * n,
                             float((y - t.top(row)) * t.window_width + x - t.left(at))});
      for (int64_t next = 0; next < n; next += N) {
        const int64_t c = L::start(next, n);
        typename L::Floats sum = {};
        for (const auto& [out, place] : windows)
          sum += L::load(chosen + out + c) == place ? L::load(grad + out + c) : 0;
        L::store(g + x * n + c, sum);
      }
    }
  }

  static void run(const Rows& t, const Coefficients& k, Data data, double* sums, int64_t begin,
                  int64_t end) {
    const int64_t n = t.channels, length = t.length;
    const Buffer buffer(2 * (length + n) * 4);
    float *g = buffer.data<float>(), *y = g + length, *block = y + length;
    for (int64_t line = begin; line < end; ++line) {
      const T* x = as<T>(data[5]) + line * length;
      T* dx = as<T>(data[0]) + line * length;
      collect(g, t, data, line / t.height, line % t.height);
      if (t.activation)
        normalise(y, x, t, k, t.slope_reads_result), t.differentiate(length, g, g, y);
      for (int64_t i = 0; i < length; ++i) dx[i] = cast<T>(g[i]);
      for (int64_t next = 0; next < n; next += N) {
        const int64_t c = L::start(next, n);
        typename L::Floats mean = L::load(k.mean + c), sum = {}, products = {};
        for (int64_t at = c; at < length; at += n)
          sum += L::load(g + at), products += L::load(g + at) * (L::load(x + at) - mean);
        L::store(block + c, sum), L::store(block + n + c, products);
      }
      for (int64_t c = 0; c < 2 * n; ++c) sums[c] += block[c];
    }
  }
};

template <class T>
void finish_row(const Rows& t, const Coefficients& k, Data data, int64_t line) {
  T* __restrict dx = as<T>(data[0]) + line * t.length;
  const T* x = as<T>(data[5]) + line * t.length;
  const float *mean = k.mean, *factor = k.factor, *tilt = k.tilt, *lift = k.lift;
  const bool batch_statistics = t.batch_statistics;
  INDEPENDENT_ITERATIONS
  for (int64_t i = 0, n = t.length; i < n; ++i) {
    const float rest = (cast<float>(x[i]) - mean[i]) * tilt[i] + lift[i];
    dx[i] = cast<T>(cast<float>(dx[i]) * factor[i] + (batch_statistics ? rest : 0));
  }
}

}  // namespace

Plan norm_overlap(const Layout& input, const Layout& result, const NormPool& settings) {
  const Rows t(input, result, settings);
  const auto run = with_lanes<PoolBand>(input.dtype, lanes_for(t.channels));
  const int64_t bands = ceil_div(t.rows, kBand);
  return {"loop:norm_overlap", [=, threads = threads_for(input.numel())](Data data, const double*) {
            const Coefficients k(t.channels, t.length, t.eps, data + 3);
            parallel_for(t.images * bands, threads, [&](int64_t task, int64_t end) {
              for (; task < end; ++task) run(t, k, data, task / bands, task % bands * kBand);
            });
          }};
}

Plan norm_overlap_gradient(const Layout& input, const Layout& result, const NormPool& settings) {
  const Rows t(input, result, settings);
  const auto unpool = with_lanes<Unpool>(input.dtype, lanes_for(t.channels));
  const auto finish = input.dtype == DType::BFloat16 ? vectorised<finish_row<bf16>>()
                                                     : vectorised<finish_row<float>>();
  const int64_t lines = t.images * t.height;
  return {"loop:norm_overlap", [=, threads = threads_for(input.numel())](Data data, const double*) {
            Coefficients k(t.channels, t.length, t.eps, data + 6);
            const auto sums = channel_sums(input, lines, threads,
                                           [&](auto... share) { unpool(t, k, data, share...); });
            if (!data[6]) return;  // there is no norm
            k.take_sums(sums, input.numel() / t.channels, data + 1);
            parallel_for(lines, threads, [&](int64_t line, int64_t end) {
              for (; line < end; ++line) finish(t, k, data, line);
            });
          }};
}

}  // namespace tinydnn::loops
