// The tiles of Winograd's method, and their transforms.
//
// In the notation of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", a 2x2
// tile of the result is A' [(G g G') * (B' d B)] A, for a 4x4 tile d of the input and a 3x3 filter
// g. Summed over the channels, each of the 16 elements in the brackets is a matrix product. Other
// kernels share A, and take the rest from their `Terms`.
#pragma once

#include "core/layout.h"
#include "loops/lanes.h"
#include "loops/pooling.h"
#include "loops/prefetch.h"
#include "loops/tiles.h"
#include "loops/winograd_terms.h"

namespace tinydnn::loops::winograd {

constexpr int64_t kMostTaps = 64;

// The transforms along one axis, and the transposes that the weight's gradient needs.
constexpr auto kInput = [](auto a, auto b, auto c, auto d) {
  return std::array{a - c, b + c, c - b, b - d};
};
constexpr auto kFilter = [](auto a, auto b, auto c) {
  return std::array{a, (a + c + b) * 0.5f, (a + c - b) * 0.5f, c};
};
constexpr auto kResult = [](auto a, auto b, auto c, auto d) {
  return std::array{a + b + c, b - c - d};
};
constexpr auto kResultGradient = [](auto a, auto b) { return std::array{a, a + b, a - b, -b}; };
constexpr auto kFilterGradient = [](auto a, auto b, auto c, auto d) {
  return std::array{a + (b + c) * 0.5f, (b - c) * 0.5f, (b + c) * 0.5f + d};
};

// Applies `f` along both axes of the square `load(i)`, and calls `store(i, value)` with the square
// that results. Both are numbered row by row.
template <int Side>
void transform(const auto& f, const auto& load, const auto& store) {
  [&]<int... I>(std::integer_sequence<int, I...>) {
    auto row = [&](int y) { return f(load(y * Side + I)...); };
    const std::array rows{row(I)...};
    constexpr int kSide = std::tuple_size_v<decltype(row(0))>;
#pragma GCC unroll 4
    for (int x = 0; x < kSide; ++x) {
      const auto column = f(rows[I][x]...);
#pragma GCC unroll 4
      for (int y = 0; y < kSide; ++y) store(y * kSide + x, column[y]);
    }
  }(std::make_integer_sequence<int, Side>{});
}

// Writes through a pointer to float, so that the compiler need not reload sizes and addresses.
template <int N>
void put(float* to, typename Lanes<N>::Floats x) {
  *reinterpret_cast<typename VectorOf<float, N>::Unaligned*>(to) = x;
}

// Asks for what the next row of tiles will need. The hardware loses track of it between blocks.
inline void fetch(const float* pixel, int64_t ahead) { prefetch_element(pixel, ahead); }

// Matrices that lie `gap` apart, one for each point or term.
struct Matrices {
  float* data;
  int64_t gap, pitch;

  // A row of each lies side by side, so that a tile's transform reads or writes one run of memory.
  static Matrices interleaved(int64_t count, int64_t columns) {
    return {nullptr, columns, odd_lines(count * columns)};
  }
  Matrix<float> operator[](int64_t i) const { return {data + i * gap, pitch}; }
};

struct Tile {
  int64_t image, y, x;  // its first pixel
};

// Images whose channels are adjacent.
struct Images {
  float* data;
  int64_t count, channels, height, width;
  int64_t image, row, column;  // strides

  static Images of(const Layout& x) {
    const int64_t channels = x.shape[1], height = x.shape[2], width = x.shape[3];
    return {nullptr,          x.shape[0], channels, height, width, height * width * channels,
            width * channels, channels};
  }
  // `n` of the channels, of the images at `memory`.
  Images at(float* memory, int64_t first, int64_t n) const {
    return {memory + first, count, n, height, width, image, row, column};
  }
  // Under a kernel of one row, all rows are independent. As one image, they fill whole tiles.
  Images stacked() const { return {data, 1, channels, count * height, width, 0, row, column}; }

  // Calls `visit(pixel)`, where `pixel(i)` is the address of a square's pixel number i. Those
  // beyond the image's edge are at `outside`.
  template <int Side>
  void with_square(Tile corner, float* outside, const auto& visit) const {
    const int64_t start = corner.image * image + corner.y * row + corner.x * column;
    auto within = [=, first = data, row = row, column = column](int i) {
      return first + (start + i / Side * row + i % Side * column);
    };
    if (std::min(corner.y, corner.x) >= 0 && corner.y + Side <= height && corner.x + Side <= width)
      return visit(within);
    float* pixels[Side * Side];
#pragma GCC unroll 16
    for (int i = 0; i < Side * Side; ++i) {
      const bool inside = (uint64_t(corner.y + i / Side) < uint64_t(height)) &
                          (uint64_t(corner.x + i % Side) < uint64_t(width));
      pixels[i] = inside ? within(i) : outside;
    }
    visit([&](int i) { return pixels[i]; });
  }
};

// The tiles that cover a convolution's result.
struct Grid {
  Images result, input;
  Terms terms;
  int64_t channels = input.channels, filters = result.channels;
  int64_t down = ceil_div(result.height, 2), across = ceil_div(result.width, 2);
  int64_t count = result.count * down * across;
  int threads = threads_for(count * terms.count() * channels * filters / 16);
  Tiles<float> tiles = Tiles<float>::for_this_cpu();

  // Whether the sizes are within what the loops take, and repay the transform of the weights.
  bool is_fit() const {
    return std::min(channels, filters) >= tiles.lanes && terms.count() && count >= 32;
  }
  // Its time, in multiply-adds. The transforms are bound by memory, so they cost more of those
  // where vectors are wider. `reuse` counts the filters that share a transformed input.
  double cost(int64_t reuse) const {
    const double moving = double(tiles.lanes) * (terms.is_3x3 ? 0.75 : 1.25) / double(reuse);
    const double tile = double(terms.count() * channels) * (1 + moving) + 6. * double(tiles.lanes);
    return double(count) * tile * double(filters);
  }

  void each_tile(int64_t first, int64_t n, const auto& visit) const {
    Tile tile{first / across / down, first / across % down * 2, first % across * 2};
    for (int64_t row = 0; row < n; ++row) {
      visit(row, tile);
      if ((tile.x += 2) < 2 * across) continue;
      tile.x = 0;
      if ((tile.y += 2) >= 2 * down) tile.y = 0, ++tile.image;
    }
  }

  // Transforms the squares at `n` tiles, from tile `first`, into the rows of `to`.
  template <int N, int Side>
  void transform_squares(const auto& f, Matrices to, Images from, Tile shift, float* zeros,
                         int64_t first, int64_t n) const {
    using L = Lanes<N>;
    each_tile(first, n, [=](int64_t row, Tile t) {
      from.with_square<Side>({t.image, t.y + shift.y, t.x + shift.x}, zeros, [=](auto pixel) {
        for (int64_t next = 0; next < from.channels; next += N) {
          const int64_t c = L::start(next, from.channels);
          for (int i : {Side + 1, Side, 1, 0}) fetch(pixel(Side * Side - 1 - i) + c, 2 * from.row);
          transform<Side>(
              f, [&](int i) { return L::load(pixel(i) + c); },
              [&](int i, auto value) { put<N>(&to[i](row, c), value); });
        }
      });
    });
  }

  // Writes the input's factor of each term.
  template <int N>
  void transform_input(Matrices to, Images from, float* zeros, int64_t first, int64_t n) const {
    using L = Lanes<N>;
    const Tile corner{0, terms.all[0].down.first, terms.all[0].across.first};
    if (terms.is_3x3) return transform_squares<N, 4>(kInput, to, from, corner, zeros, first, n);
    each_tile(first, n, [&](int64_t row, Tile t) {
      const int64_t top = t.y * terms.stride[0], left = t.x * terms.stride[1];
      const float* image = from.data + t.image * from.image;
      auto pixel = [&](int64_t y, int64_t x) {
        const bool inside = (uint64_t(top + y) < uint64_t(from.height)) &
                            (uint64_t(left + x) < uint64_t(from.width));
        return inside ? image + (top + y) * from.row + (left + x) * from.column : zeros;
      };
      const int64_t ahead = 2 * terms.stride[0] * from.row;
      float* out = &to[0](row, 0);
      for (const Terms::Term& term : terms.all) {
        const auto [y0, y1, below] = term.down;
        const auto [x0, x1, beside] = term.across;
        const float *a = pixel(y0, x0), *b = pixel(y0, x1), *c = pixel(y1, x0), *d = pixel(y1, x1);
        for (int64_t next = 0; next < from.channels; next += N) {
          const int64_t i = L::start(next, from.channels);
          fetch(d + i, ahead);
          put<N>(out + i, L::load(a + i) + beside * L::load(b + i) +
                              below * (L::load(c + i) + beside * L::load(d + i)));
        }
        out += to.gap;
      }
    });
  }
};

// A weight whose taps are evenly spaced.
struct Weight {
  int64_t filter, channel, tap;  // strides
  int64_t taps;

  explicit Weight(const Layout& w)
      : filter(w.strides[0]),
        channel(w.strides[1]),
        tap(w.strides[w.shape[3] > 1 ? 3 : 2]),
        taps(w.shape[2] * w.shape[3]) {}
};

inline double direct_cost(const Layout& result, const Layout& weight) {
  return double(result.numel() / result.shape[1]) * double(weight.numel());
}

// One axis of the forward convolution.
inline Axis axis_of(const Windows& w, int i) {
  Axis axis{{}, w.stride[i]};
  for (int64_t k = 0; k < w.size[i]; ++k)
    axis.taps.push_back({k * w.dilation[i] - w.padding[i], k});
  return axis;
}

// The convolution's result and input.
inline std::pair<Images, Images> images_of(const Layout& result, const Layout& input,
                                           const Windows& w) {
  const Images y = Images::of(result), x = Images::of(input);
  const bool by_rows = w.size[0] == 1 && w.stride[0] == 1 && !w.padding[0] && y.height == x.height;
  return by_rows ? std::pair(y.stacked(), x.stacked()) : std::pair(y, x);
}

// Channels cut into parts of `width`. A rest of less than one vector joins the last part.
struct Parts {
  int64_t channels, width, lanes;
  int64_t count = std::max<int64_t>((channels + width - lanes) / width, 1);

  int64_t size(int64_t part) const { return part + 1 < count ? width : channels - part * width; }
  int64_t largest() const { return std::max(size(0), size(count - 1)); }
};

// `x - x` is NaN unless x is finite, so a sum of such differences shows whether all were.
template <int N>
bool all_zero(typename Lanes<N>::Floats differences) {
  bool zero = true;
  for (int lane = 0; lane < N; ++lane) zero &= differences[lane] == 0;
  return zero;
}

}  // namespace tinydnn::loops::winograd
