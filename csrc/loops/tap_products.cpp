// At one tap, a row of the result meets evenly spaced pixels of a row of the input. Each of the two
// is a matrix [pixels, channels], and a group's weights at that tap are one of [filters, channels].
#include "loops/tap_products.h"

#include <utility>
#include <vector>

#include "loops/tiles.h"

namespace tinydnn::loops::tap_products {
namespace {

using Floats = Matrix<float>;

constexpr int64_t kFilters = 64;  // in one task of the weight's gradient
constexpr int64_t kRows = 32;     // that it adds up in float32, since a longer sum would drift

struct Geometry : Convolution {
  int64_t channels = weight.shape[1], filters = weight.shape[0] / groups;  // of one group
  int64_t taps = weight.shape[2] * weight.shape[3];
  int64_t rows = result.shape[0] * result.shape[2];  // of all the images
  int threads = threads_for(result.numel() * (1 + channels * taps / 16));
  Tiles<float> tiles = Tiles<float>::for_this_cpu();

  Floats weights(std::byte* data, int64_t tap, int64_t group) const {
    const Dims& step = weight.strides;
    const int64_t y = tap / weight.shape[3], x = tap % weight.shape[3];
    return {as<float>(data) + group * filters * step[0] + y * step[2] + x * step[3], step[0],
            step[1]};
  }

  // Calls `visit(of the result, of the input, pixels)` for each row from `first` to `last`, without
  // the pixels at which the tap meets the padding.
  void each_row(std::byte* y, std::byte* x, int64_t tap, int64_t first, int64_t last,
                const auto& visit) const {
    const int64_t height = input.shape[2], width = input.shape[3], stride = windows.stride[1];
    const int64_t top = tap / weight.shape[3] * windows.dilation[0] - windows.padding[0];
    const int64_t left = tap % weight.shape[3] * windows.dilation[1] - windows.padding[1];
    const int64_t begin = ceil_div(std::max<int64_t>(-left, 0), stride);
    const int64_t end =
        std::min(result.shape[3], ceil_div(std::max<int64_t>(width - left, 0), stride));
    for (int64_t row = first; row < last && begin < end; ++row) {
      const int64_t image = row / result.shape[2];
      const int64_t source = top + row % result.shape[2] * windows.stride[0];
      if (source < 0 || source >= height) continue;
      const int64_t of_y = row * result.shape[3] + begin;
      const int64_t of_x = (image * height + source) * width + left + begin * stride;
      visit(Floats{as<float>(y) + of_y * result.shape[1], result.shape[1]},
            Floats{as<float>(x) + of_x * input.shape[1], stride * input.shape[1]}, end - begin);
    }
  }

  // Adds the products to the result, or with `Backward` to the input's gradient. Within one tap, no
  // two rows add to the same place.
  template <bool Backward>
  void add_products(std::byte* y, std::byte* x, std::byte* w) const {
    const int64_t n = Backward ? channels : filters, k = Backward ? filters : channels;
    const Buffer buffer(groups * k * tiles.padded(n) * 4);
    const Floats packed{buffer.data<float>(), tiles.padded(n)};
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t group = 0; group < groups; ++group) {
        const Floats given = weights(w, tap, group);
        tiles.pack(packed.from(group * k, 0), Backward ? given : given.transposed(), k, n);
      }
      parallel_for(rows, threads, [&](int64_t first, int64_t last) {
        each_row(y, x, tap, first, last, [&](Floats of_y, Floats of_x, int64_t pixels) {
          for (int64_t group = 0; group < groups; ++group) {
            const Floats sums = (Backward ? of_x : of_y).from(0, group * n);
            tiles.multiply(sums, sums, (Backward ? of_y : of_x).from(0, group * k),
                           packed.from(group * k, 0), pixels, n, k);
          }
        });
      });
    }
  }

  // For the filters of one group from `first` on.
  void weight_gradient(Data data, int64_t tap, int64_t group, int64_t first) const {
    const int64_t count = std::min(kFilters, filters - first), pitch = tiles.padded(channels);
    std::vector<float> room(result.shape[3] * pitch), recent(count * channels);
    std::vector<double> totals(recent.size());
    const Floats packed{room.data(), pitch}, sums{recent.data(), channels};
    auto add = [&](Floats of_y, Floats of_x, int64_t pixels) {
      tiles.pack(packed, of_x.from(0, group * channels), pixels, channels);
      tiles.multiply(sums, sums, of_y.from(0, group * filters + first).transposed(), packed, count,
                     channels, pixels);
    };
    for (int64_t row = 0; row < rows; row += kRows) {
      each_row(data[1], data[2], tap, row, std::min(row + kRows, rows), add);
      for (size_t i = 0; i < totals.size(); ++i) totals[i] += std::exchange(recent[i], 0.f);
    }
    const Floats out = weights(data[0], tap, group).from(first, 0);
    for (int64_t k = 0; k < count; ++k)
      for (int64_t c = 0; c < channels; ++c) out(k, c) = float(totals[k * channels + c]);
  }
};

}  // namespace

Plan forward(const Convolution& convolution) {
  return {"loop:tap_products", [g = Geometry{convolution}](Data data, Context) {
            const int64_t n = g.result.shape[1];
            const float* bias = as<float>(data[3]);
            for (float *out = as<float>(data[0]), *end = out + g.result.numel(); out < end;
                 out += n)
              bias ? std::copy_n(bias, n, out) : std::fill_n(out, n, 0.f);
            g.add_products<false>(data[0], data[1], data[2]);
          }};
}

Plan input_gradient(const Convolution& convolution) {
  return {"loop:tap_products", [g = Geometry{convolution}](Data data, Context) {
            std::fill_n(as<float>(data[0]), g.input.numel(), 0.f);
            g.add_products<true>(data[1], data[0], data[2]);
          }};
}

Plan weight_gradient(const Convolution& convolution) {
  return {"loop:tap_products", [g = Geometry{convolution}](Data data, Context) {
            const int64_t blocks = ceil_div(g.filters, kFilters);
            parallel_for(g.groups * blocks * g.taps, g.threads, [&](int64_t task, int64_t end) {
              for (; task < end; ++task)
                g.weight_gradient(data, task % g.taps, task / g.taps / blocks,
                                  task / g.taps % blocks * kFilters);
            });
          }};
}

}  // namespace tinydnn::loops::tap_products
