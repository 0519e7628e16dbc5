// The tiles of Winograd's F(2x2, 3x3), and their transforms.
//
// In the notation of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", a 2x2
// tile of the result is A' [(G g G') * (B' d B)] A, for a 4x4 tile d of the input and a filter g.
// Summed over the channels, each of the 16 elements in the brackets is a matrix product. Larger
// tiles would save more, but these are as accurate as the direct sum.
#pragma once

#include "core/layout.h"
#include "loops/lanes.h"
#include "loops/tiles.h"

namespace tinydnn::loops::winograd {

constexpr int kPoints = 16, kTaps = 9;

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

// One matrix for each of the 16 points. A tile's 16 rows are adjacent, so a transform reads or
// writes one run of memory.
struct Points {
  float* data;
  int64_t gap, pitch = kPoints * gap + 16;  // between points, and between rows

  Matrix<float> operator[](int point) const { return {data + point * gap, pitch}; }
};

struct Tile {
  int64_t image, y, x;  // its first pixel
};

// Some of the channels of channels-last images.
struct Images {
  float* data;
  int64_t channels, height, width;
  int64_t step = channels;  // from one pixel to the next

  static Images of(std::byte* data, const Dims& shape) {
    return {reinterpret_cast<float*>(data), shape[1], shape[2], shape[3]};
  }
  Images part(int64_t first, int64_t count) const {
    return {data + first, count, height, width, step};
  }

  // Calls `visit(pixel)`, where `pixel(i)` is the address of a square's pixel number i. Those
  // beyond the image's edge are at `outside`.
  template <int Side>
  void with_square(Tile corner, float* outside, const auto& visit) const {
    const int64_t column = step, row = width * column;
    const int64_t start = (corner.image * height + corner.y) * row + corner.x * column;
    auto within = [=, first = data](int i) {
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
  Dims result, input;
  std::array<int64_t, 2> padding;
  int64_t channels = input[1], filters = result[1];
  int64_t down = ceil_div(result[2], 2), across = ceil_div(result[3], 2);
  int64_t count = result[0] * down * across;
  int threads = threads_for(count * channels * filters);
  Tiles<float> tiles = Tiles<float>::for_this_cpu();

  // The channels must repay the tiles' transforms, and the tiles those of the weights. Tiles must
  // not hang far over the edge either.
  bool pays() const {
    return std::min(channels, filters) >= 16 && count >= 32 &&
           8 * down * across <= 3 * result[2] * result[3];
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

  // Transforms `n` tiles, from tile `first`, into the rows of `to`. They are the input's if their
  // side is 4, and else those of the result's gradient.
  template <int N, int Side>
  void transform_tiles(Points to, Images from, float* zeros, int64_t first, int64_t n) const {
    using L = Lanes<N>;
    const auto [above, left] = Side == 4 ? padding : std::array<int64_t, 2>{};
    each_tile(first, n, [=](int64_t row, Tile t) {
      from.with_square<Side>({t.image, t.y - above, t.x - left}, zeros, [=](auto pixel) {
        for (int64_t next = 0; next < from.channels; next += N) {
          const int64_t c = L::start(next, from.channels);
          auto load = [&](int i) { return L::load(pixel(i) + c); };
          auto store = [&](int i, auto value) { put<N>(&to[i](row, c), value); };
          if constexpr (Side == 4)
            transform<4>(kInput, load, store);
          else
            transform<2>(kResultGradient, load, store);
        }
      });
    });
  }
};

// Channels cut into parts of `width`. A rest of less than one vector joins the last part.
struct Parts {
  int64_t channels, width, lanes;
  int64_t count = (channels + width - lanes) / width;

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
