// At one tap, a row of the result meets evenly spaced pixels of a row of the input. Each of the two
// is a matrix [pixels, channels], and the tap's weights are one of [filters, channels].
#include "loops/tap_products.h"

#include <utility>
#include <vector>

#include "loops/tiles.h"

namespace tinydnn::loops::tap_products {
namespace {

struct Geometry {
  Layout result, input, weight;
  Windows windows;
  int64_t images = input.shape[0], channels = input.shape[1], filters = result.shape[1];
  int64_t taps = weight.shape[2] * weight.shape[3];
  int threads = threads_for(result.numel() * (1 + channels * taps / 16));
  Tiles<float> tiles = Tiles<float>::for_this_cpu();

  Matrix<float> weights(std::byte* data, int64_t tap) const {
    const Dims& step = weight.strides;
    return {as<float>(data) + tap / weight.shape[3] * step[2] + tap % weight.shape[3] * step[3],
            step[0], step[1]};
  }

  // Calls `visit(of the result, of the input, pixels)` for each row, less what meets the padding.
  void each_row(std::byte* y, std::byte* x, int64_t image, int64_t tap, const auto& visit) const {
    const int64_t height = input.shape[2], width = input.shape[3], stride = windows.stride[1];
    const int64_t top = tap / weight.shape[3] * windows.dilation[0] - windows.padding[0];
    const int64_t left = tap % weight.shape[3] * windows.dilation[1] - windows.padding[1];
    const int64_t begin = ceil_div(std::max<int64_t>(-left, 0), stride);
    const int64_t end =
        std::min(result.shape[3], ceil_div(std::max<int64_t>(width - left, 0), stride));
    for (int64_t row = 0; row < result.shape[2] && begin < end; ++row) {
      const int64_t source = top + row * windows.stride[0];
      if (source < 0 || source >= height) continue;
      const int64_t of_y = (image * result.shape[2] + row) * result.shape[3] + begin;
      const int64_t of_x = (image * height + source) * width + left + begin * stride;
      visit(Matrix<float>{as<float>(y) + of_y * filters, filters},
            Matrix<float>{as<float>(x) + of_x * channels, stride * channels}, end - begin);
    }
  }

  // Adds the products to the result, or with `Backward` to the input's gradient.
  template <bool Backward>
  void add_products(std::byte* y, std::byte* x, std::byte* w) const {
    const int64_t n = Backward ? channels : filters, k = Backward ? filters : channels;
    const Buffer buffer(k * tiles.padded(n) * 4);
    const Matrix<float> packed{buffer.data<float>(), tiles.padded(n)};
    for (int64_t tap = 0; tap < taps; ++tap) {
      tiles.pack(packed, Backward ? weights(w, tap) : weights(w, tap).transposed(), k, n);
      parallel_for(images, threads, [&](int64_t image, int64_t end) {
        for (; image < end; ++image)
          each_row(y, x, image, tap, [&](Matrix<float> of_y, Matrix<float> of_x, int64_t pixels) {
            const Matrix<float> sums = Backward ? of_x : of_y;
            tiles.multiply(sums, sums, Backward ? of_y : of_x, packed, pixels, n, k);
          });
      });
    }
  }

  // Images are added up in float64, since one long float32 sum would drift.
  void weight_gradient(Data data, int64_t tap) const {
    const int64_t pitch = tiles.padded(channels);
    std::vector<float> room(result.shape[3] * pitch), of_image(filters * channels);
    std::vector<double> totals(of_image.size());
    const Matrix<float> packed{room.data(), pitch}, sums{of_image.data(), channels};
    for (int64_t image = 0; image < images; ++image) {
      each_row(data[2], data[3], image, tap,
               [&](Matrix<float> of_y, Matrix<float> of_x, int64_t pixels) {
                 tiles.pack(packed, of_x, pixels, channels);
                 tiles.multiply(sums, sums, of_y.transposed(), packed, filters, channels, pixels);
               });
      for (size_t i = 0; i < totals.size(); ++i) totals[i] += std::exchange(of_image[i], 0.f);
    }
    const Matrix<float> out = weights(data[0], tap);
    for (int64_t i = 0; i < std::ssize(totals); ++i)
      out(i / channels, i % channels) = float(totals[i]);
  }
};

}  // namespace

Plan convolution(const Layout& result, const Layout& input, const Layout& weight,
                 const Windows& windows) {
  return {"loop:tap_products", [g = Geometry{result, input, weight, windows}](Data data, Context) {
            float *out = as<float>(data[0]), *end = out + g.result.numel();
            for (; out < end; out += g.filters)
              data[3] ? std::copy_n(as<float>(data[3]), g.filters, out)
                      : std::fill_n(out, g.filters, 0.f);
            g.add_products<false>(data[0], data[1], data[2]);
          }};
}

Plan input_gradient(const Layout& result, const Layout& input, const Layout& weight,
                    const Windows& windows) {
  return {"loop:tap_products", [g = Geometry{result, input, weight, windows}](Data data, Context) {
            std::fill_n(as<float>(data[0]), g.input.numel(), 0.f);
            g.add_products<true>(data[1], data[0], data[2]);
          }};
}

Plan weight_gradient(const Layout& result, const Layout& input, const Layout& weight,
                     const Windows& windows) {
  return {"loop:tap_products", [g = Geometry{result, input, weight, windows}](Data data, Context) {
            parallel_for(g.taps, g.threads, [&](int64_t tap, int64_t end) {
              for (; tap < end; ++tap) g.weight_gradient(data, tap);
            });
          }};
}

}  // namespace tinydnn::loops::tap_products
