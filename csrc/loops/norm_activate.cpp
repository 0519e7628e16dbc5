// Batch norm and an activation, without pooling. A tile is a run of whole pixels, and the
// coefficients are repeated to its length, so each loop is flat whatever the number of channels.
#include <numeric>

#include "loops/batch_norm.h"
#include "loops/norm_pool.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kTile = 512;       // elements; a tile has about ten arrays in L1
constexpr int64_t kBlockTiles = 32;  // summed in float32

struct Tiles : NormPool {
  int64_t channels, elements, length, count;
  int threads;

  Tiles(const Layout& input, const NormPool& settings)
      : NormPool(settings), channels(input.shape[1]), elements(input.numel()) {
    const int64_t aligned = std::lcm(channels, 32),
                  unit = aligned <= 4 * kTile ? aligned : channels;
    length = ceil_div(kTile, unit) * unit;
    count = ceil_div(elements, length);
    threads = threads_for(elements);
  }

  // Calls `body(i)` for each element of a tile, which has `n`.
  static void each(int64_t n, const auto& body) {
    INDEPENDENT_ITERATIONS
    for (int64_t i = 0; i < n; ++i) body(i);
  }
  int64_t size(int64_t tile) const { return std::min(length, elements - tile * length); }
};

template <class T>
float rounded(float x) {
  if constexpr (std::is_same_v<T, float>) return x;
  const auto bits = std::bit_cast<uint32_t>(x);
  return x != x ? x : std::bit_cast<float>(round_to_bf16(bits) & 0xffff0000);
}

template <class T, class To>
void normalise(int64_t n, To* y, const T* x, const Coefficients& k) {
  const float *mean = k.mean, *factor = k.factor, *shift = k.shift;
  Tiles::each(n, [=](int64_t i) {
    const float value = (cast<float>(x[i]) - mean[i]) * factor[i] + shift[i];
    y[i] = cast<To>(std::is_same_v<To, T> ? value : rounded<T>(value));
  });
}

template <class T>
void forward(const Tiles& t, const Coefficients& k, Data data, int64_t begin, int64_t end) {
  const Buffer buffer(t.length * 4);
  float* y = buffer.data<float>();
  for (int64_t tile = begin; tile < end; ++tile) {
    const int64_t n = t.size(tile);
    T *out = as<T>(data[0]) + tile * t.length, *x = as<T>(data[2]) + tile * t.length;
    t.activation ? normalise(n, y, x, k) : normalise(n, out, x, k);
    if constexpr (std::is_same_v<T, float>) {
      t.activate(n, out, y);
    } else if (t.activation) {
      t.activate(n, y, y);
      t.each(n, [=](int64_t i) { out[i] = cast<T>(y[i]); });
    }
  }
}

// Sums the normalised input's gradient and its products with x - mean. After an activation, that
// gradient is kept in the buffer of the input's gradient, so that the activation's derivative is
// computed only once.
template <class T>
void add(const Tiles& t, const Coefficients& k, Data data, double* sums, int64_t begin,
         int64_t end) {
  const Buffer buffer(4 * t.length * 4);
  float *y = buffer.data<float>(), *g = y + t.length, *sum = g + t.length;
  float* products = sum + t.length;
  const float* mean = k.mean;
  for (int64_t first = begin; first < end; first += kBlockTiles) {
    std::fill_n(sum, 2 * t.length, 0.f);
    for (int64_t tile = first; tile < std::min(first + kBlockTiles, end); ++tile) {
      const int64_t n = t.size(tile), at = tile * t.length;
      T *dx = as<T>(data[0]) + at, *grad = as<T>(data[3]) + at, *x = as<T>(data[5]) + at;
      if (t.activation) {
        normalise(n, y, x, k);
        if (t.slope_reads_result) t.activate(n, y, y);
        if constexpr (std::is_same_v<T, float>) {
          t.differentiate(n, dx, grad, y);
        } else {
          if (t.slope_reads_result) t.each(n, [=](int64_t i) { y[i] = rounded<T>(y[i]); });
          t.each(n, [=](int64_t i) { g[i] = cast<float>(grad[i]); });
          t.differentiate(n, g, g, y);
          t.each(n, [=](int64_t i) { dx[i] = cast<T>(g[i]); });
        }
        grad = dx;
      }
      t.each(n, [=](int64_t i) {
        sum[i] += cast<float>(grad[i]);
        products[i] += cast<float>(grad[i]) * (cast<float>(x[i]) - mean[i]);
      });
    }
    for (int64_t at = 0, channels = t.channels; at < t.length; at += channels)
      t.each(channels,
             [=](int64_t c) { sums[c] += sum[at + c], sums[channels + c] += products[at + c]; });
  }
}

template <class T>
void finish(const Tiles& t, const Coefficients& k, Data data, int64_t begin, int64_t end) {
  const float *mean = k.mean, *factor = k.factor;
  const float *tilt = k.tilt, *lift = k.lift;
  for (int64_t tile = begin; tile < end; ++tile) {
    T *dx = as<T>(data[0]) + tile * t.length, *x = as<T>(data[5]) + tile * t.length;
    const T* grad = t.activation ? dx : as<T>(data[3]) + tile * t.length;
    if (t.batch_statistics)
      t.each(t.size(tile), [=](int64_t i) {
        const float rest = (cast<float>(x[i]) - mean[i]) * tilt[i] + lift[i];
        dx[i] = cast<T>(cast<float>(grad[i]) * factor[i] + rest);
      });
    else
      t.each(t.size(tile), [=](int64_t i) { dx[i] = cast<T>(cast<float>(grad[i]) * factor[i]); });
  }
}

}  // namespace

Plan norm_activate(const Layout& input, const NormPool& settings) {
  const Tiles t(input, settings);
  const auto run =
      input.dtype == DType::BFloat16 ? vectorised<forward<bf16>>() : vectorised<forward<float>>();
  return {"loop:norm_activate", [=](Data data, const double*) {
            const Coefficients k(t.channels, t.length, t.eps, data + 3);
            parallel_for(t.count, t.threads, [&](auto... share) { run(t, k, data, share...); });
          }};
}

Plan norm_activate_gradient(const Layout& input, const NormPool& settings) {
  const Tiles t(input, settings);
  const bool half = input.dtype == DType::BFloat16;
  const auto first = half ? vectorised<add<bf16>>() : vectorised<add<float>>();
  const auto second = half ? vectorised<finish<bf16>>() : vectorised<finish<float>>();
  return {"loop:norm_activate", [=](Data data, const double*) {
            Coefficients k(t.channels, t.length, t.eps, data + 6);
            const auto sums = channel_sums(input, t.count, t.threads,
                                           [&](auto... share) { first(t, k, data, share...); });
            k.take_sums(sums, t.elements / t.channels, data + 1);
            parallel_for(t.count, t.threads, [&](auto... share) { second(t, k, data, share...); });
          }};
}

}  // namespace tinydnn::loops
