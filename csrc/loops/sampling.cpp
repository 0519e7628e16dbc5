// A tile of points finds its taps once, and all channels then use them.
#include "loops/sampling.h"

#include <cmath>

#include "core/threads.h"
#include "loops/cubic.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int kTile = 64, kMostWidth = 4, kMostAxes = 3;

// A fixed trip count leaves the vector loops no remainder.
void for_points(const auto& body) {
#pragma omp simd
  for (int i = 0; i < kTile; ++i) body(i);
}

// The elements of one axis that each point takes, and how their weights change with the grid.
template <class T>
struct Neighbours {
  int32_t offset[kMostWidth][kTile];  // negative outside the image
  T weight[kMostWidth][kTile], slope[kMostWidth][kTile];
};

// Moves places into the image, and multiplies `rate` by the derivative of that.
template <class T>
void pad(T* place, T* rate, T last, const Sampling& settings) {
  if (settings.padding == Sampling::Zeros) return;
  if (settings.padding == Sampling::Reflection) {
    const T margin = settings.aligned ? 0 : T(0.5), period = 2 * (last + 2 * margin);
    for_points([&](int i) {
      const T from_edge = place[i] + margin, far = std::abs(from_edge);
      const T rest = far - std::floor(far / period) * period;
      const bool back = rest > period - rest;
      place[i] = (back ? period - rest : rest) - margin;
      rate[i] = back != (from_edge < 0) ? -rate[i] : rate[i];
    });
  }
  for_points([&](int i) {
    rate[i] = (place[i] > 0) & (place[i] < last) ? rate[i] : 0;
    place[i] = place[i] > 0 ? std::min(place[i], last) : 0;  // NaN goes to 0
  });
}

template <class T>
struct Sampler {
  Sampling settings;
  int axes, width, taps = 1;
  int64_t sizes[kMostAxes]{}, strides[kMostAxes]{};  // in the order of the coordinates
  int64_t channels = 0, pixels = 1, points = 0;

  void find(Neighbours<T>& found, int axis, const T* grid, int count) const {
    const T last = T(sizes[axis] - 1), scale = (settings.aligned ? last : last + 1) / 2;
    const T shift = settings.aligned ? 0 : T(0.5);
    const int32_t stride = int32_t(strides[axis]);
    T place[kTile] = {}, rate[kTile], low[kTile];
    for (int i = 0; i < count; ++i) place[i] = grid[i * axes + axis];
    for_points([&](int i) { place[i] = (place[i] + 1) * scale - shift, rate[i] = scale; });
    if (settings.mode != Sampling::Cubic) pad(place, rate, last, settings);
    if (settings.mode == Sampling::Nearest)
      for_points([&](int i) { low[i] = std::nearbyint(place[i]); });
    else
      for_points([&](int i) { low[i] = std::floor(place[i]), place[i] -= low[i]; });
    for (int k = 0; k < width; ++k) {
      T at[kTile], *weight = found.weight[k], *slope = found.slope[k];
      const T step = T(k - (width == 4)), sign = step > 0 ? -1 : 1;
      for_points([&](int i) { at[i] = low[i] + step; });
      if (settings.mode == Sampling::Nearest) {
        for_points([&](int i) { weight[i] = 1, slope[i] = 0; });
      } else if (settings.mode == Sampling::Linear) {
        for_points([&](int i) { weight[i] = 1 - k - sign * place[i], slope[i] = -sign * rate[i]; });
      } else {
        for_points([&](int i) {
          const T distance = sign * (place[i] - step);
          weight[i] = cubic(distance), slope[i] = sign * scale * cubic_slope(distance);
        });
        pad(at, rate, last, settings);
      }
      for_points([&](int i) {
        found.offset[k][i] = int32_t((at[i] >= 0) & (at[i] <= last) ? at[i] : T(-1)) * stride;
      });
    }
  }
};

// One of a point's `width ^ axes` neighbours. One that lies outside reads element 0 and drops it.
template <class T>
struct Tap {
  int32_t offset[kTile], outside[kTile];
  T weight[kTile];
  int along[kMostAxes];

  void set(const Sampler<T>& s, const Neighbours<T>* found, int number) {
    for_points([&](int i) { offset[i] = outside[i] = 0, weight[i] = 1; });
    for (int axis = 0; axis < s.axes; ++axis, number /= s.width) {
      const int k = along[axis] = number % s.width;
      for_points([&](int i) {
        offset[i] += std::max(found[axis].offset[k][i], 0);
        outside[i] |= found[axis].offset[k][i] >> 31;
        weight[i] *= found[axis].weight[k][i];
      });
    }
  }
  T read(const T* image, int i) const {
    const T value = image[offset[i]];
    return outside[i] ? T(0) : value;
  }
};
constexpr int kMostTaps = 16;

template <class T>
void sample_tile(const Sampler<T>& s, T* out, const T* image, const T* grid, int count) {
  Neighbours<T> found[kMostAxes];
  Tap<T> taps[kMostTaps];
  for (int axis = 0; axis < s.axes; ++axis) s.find(found[axis], axis, grid, count);
  for (int t = 0; t < s.taps; ++t) taps[t].set(s, found, t);
  for (int64_t c = 0; c < s.channels; ++c, out += s.points, image += s.pixels) {
    T sum[kTile];
    for_points([&](int i) { sum[i] = taps[0].weight[i] * taps[0].read(image, i); });
    for (int t = 1; t < s.taps; ++t)
      for_points([&](int i) { sum[i] += taps[t].weight[i] * taps[t].read(image, i); });
    if (count == kTile)
      for_points([&](int i) { out[i] = sum[i]; });
    else
      std::copy_n(sum, count, out);
  }
}

template <class T>
void gradient_tile(const Sampler<T>& s, T* grid_grad, T* image_grad, const T* grad, const T* image,
                   const T* grid, int count) {
  Neighbours<T> found[kMostAxes];
  Tap<T> taps[kMostTaps];
  T dots[kMostTaps][kTile], given[kTile] = {};
  for (int axis = 0; axis < s.axes; ++axis) s.find(found[axis], axis, grid, count);
  for (int t = 0; t < s.taps; ++t) taps[t].set(s, found, t), std::fill_n(dots[t], kTile, T(0));
  for (int64_t c = 0; c < s.channels; ++c, grad += s.points, image += s.pixels) {
    std::copy_n(grad, count, given);
    for (int t = 0; t < s.taps; ++t) {
      const Tap<T>& tap = taps[t];
      if (s.taps > 1) for_points([&](int i) { dots[t][i] += given[i] * tap.read(image, i); });
      if (!image_grad) continue;
      T terms[kTile], *sums = image_grad + c * s.pixels;
      for_points([&](int i) { terms[i] = tap.outside[i] ? T(0) : given[i] * tap.weight[i]; });
      for (int i = 0; i < count; ++i) sums[tap.offset[i]] += terms[i];
    }
  }
  for (int axis = 0; axis < s.axes; ++axis) {
    T sum[kTile] = {};
    for (int t = 0; t < s.taps; ++t) {
      T term[kTile];
      for_points([&](int i) { term[i] = dots[t][i]; });
      for (int other = 0; other < s.axes; ++other) {
        const auto& factors = other == axis ? found[other].slope : found[other].weight;
        for_points([&](int i) { term[i] *= factors[taps[t].along[other]][i]; });
      }
      for_points([&](int i) { sum[i] += term[i]; });
    }
    for (int i = 0; i < count; ++i) grid_grad[i * s.axes + axis] = sum[i];
  }
}

template <class T>
Sampler<T> sampler(const Layout& in, const Layout& grid, const Sampling& settings) {
  Sampler<T> s{settings, int(in.rank()) - 2, 1 << settings.mode};
  s.channels = in.shape[1], s.points = grid.numel() / in.shape[0] / s.axes;
  for (int axis = 0; axis < s.axes; ++axis) {
    s.sizes[axis] = in.shape[in.rank() - 1 - axis], s.strides[axis] = s.pixels;
    s.pixels *= s.sizes[axis], s.taps *= s.width;
  }
  return s;
}

template <class T>
Plan plan(const Layout& in, const Layout& grid, const Sampling& settings) {
  const auto s = sampler<T>(in, grid, settings);
  const int64_t batch = in.shape[0], tiles = ceil_div(s.points, kTile);
  const int threads = threads_for(batch * s.points * s.taps * (s.channels + 4));
  return {"loop:sample", [=, loop = vectorised<sample_tile<T>>()](Data data, const double*) {
            parallel_for(batch * tiles, threads, [&](int64_t tile, int64_t end) {
              for (; tile < end; ++tile) {
                const int64_t n = tile / tiles, first = tile % tiles * kTile;
                loop(s, as<T>(data[0]) + n * s.channels * s.points + first,
                     as<T>(data[1]) + n * s.channels * s.pixels,
                     as<T>(data[2]) + (n * s.points + first) * s.axes,
                     int(std::min<int64_t>(kTile, s.points - first)));
              }
            });
          }};
}

// One thread adds up each image's gradient, so the sums do not depend on the number of threads.
template <class T>
Plan plan_gradient(const Layout& in, const Layout& grid, const Sampling& settings) {
  const auto s = sampler<T>(in, grid, settings);
  const int64_t batch = in.shape[0], image = s.channels * s.pixels;
  const int threads = threads_for(batch * (s.points * s.taps * (s.channels + 4) + image));
  return {"loop:sample", [=, loop = vectorised<gradient_tile<T>>()](Data data, const double*) {
            parallel_for(batch, threads, [&](int64_t n, int64_t end) {
              for (; n < end; ++n) {
                T* sums = data[1] ? as<T>(data[1]) + n * image : nullptr;
                if (sums) std::fill_n(sums, image, T(0));
                for (int64_t first = 0; first < s.points; first += kTile) {
                  const int64_t point = (n * s.points + first) * s.axes;
                  loop(s, as<T>(data[0]) + point, sums,
                       as<T>(data[2]) + n * s.channels * s.points + first,
                       as<T>(data[3]) + n * image, as<T>(data[4]) + point,
                       int(std::min<int64_t>(kTile, s.points - first)));
                }
              }
            });
          }};
}

}  // namespace

Plan sample(const Layout& in, const Layout& grid, const Sampling& settings) {
  return (in.dtype == DType::Float32 ? plan<float> : plan<double>)(in, grid, settings);
}

Plan sample_gradient(const Layout& in, const Layout& grid, const Sampling& settings) {
  return (in.dtype == DType::Float32 ? plan_gradient<float> : plan_gradient<double>)(in, grid,
                                                                                     settings);
}

}  // namespace tinydnn::loops
