// In the notation of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", a 2x2
// tile of the result is A' [(G g G') * (B' d B)] A, for a 4x4 tile d of the input and a filter g.
// Summed over the channels, each of the 16 elements in the brackets is a matrix product. Larger
// tiles would save more, but these are as accurate as the direct sum.
#include "loops/winograd.h"

#include <atomic>

#include "loops/lanes.h"
#include "loops/tiles.h"

namespace tinydnn::loops {
namespace {

constexpr int kPoints = 16;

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

// One matrix for each of the 16 points.
struct Points {
  float* data;
  int64_t pitch, gap;

  static Points of(int64_t rows, int64_t pitch) { return {nullptr, pitch, odd_lines(rows * pitch)}; }
  int64_t size() const { return kPoints * gap; }
  Points at(float* memory) const { return {memory, pitch, gap}; }
  Matrix<float> operator[](int point) const { return {data + point * gap, pitch}; }
};

struct Tile {
  int64_t image, y, x;  // its first pixel in the result
};

struct Grid {
  Dims result, input;
  std::array<int64_t, 2> padding;
  int64_t channels = input[1], filters = result[1];
  // The tiles that go through the products together: many, as long as they stay in the cache.
  int64_t block = channels + filters <= 64 ? 96 : 48;
  int64_t down = ceil_div(result[2], 2), across = ceil_div(result[3], 2);
  int64_t count = result[0] * down * across;
  int threads = threads_for(count * channels * filters);
  Tiles<float> tiles = Tiles<float>::for_this_cpu();
  Points inputs = Points::of(block, odd_lines(channels));
  Points results = Points::of(block, odd_lines(filters));
  Points weights = Points::of(channels, odd_lines(filters));

  // Whether it pays: the channels must amortise the tiles' transforms, each thread's tiles those of
  // the weights, and the tiles must not hang far over the edge.
  bool pays(int64_t fewest_tiles) const {
    return std::min(channels, filters) >= 16 && channels * filters <= 1 << 16 &&
           count >= fewest_tiles * threads && 8 * down * across <= 3 * result[2] * result[3];
  }

  void each_tile(int64_t first, int64_t n, const auto& visit) const {
    Tile tile{first / across / down, first / across % down * 2, first % across * 2};
    for (int64_t row = 0; row < n; ++row) {
      visit(row, tile);
      if ((tile.x += 2) < result[3]) continue;
      tile.x = 0;
      if ((tile.y += 2) >= result[2]) tile.y = 0, ++tile.image;
    }
  }
};

// Calls `visit(pixel)`, where `pixel(i)` is the address of a square's pixel number i. Those beyond
// the image's edge are at `outside`.
template <int Side>
void with_square(float* images, const Dims& shape, Tile corner, float* outside, const auto& visit) {
  const int64_t channels = shape[1], height = shape[2], width = shape[3], row = width * channels;
  const int64_t start = (corner.image * height + corner.y) * row + corner.x * channels;
  auto within = [=](int i) { return images + start + i / Side * row + i % Side * channels; };
  if (std::min(corner.y, corner.x) >= 0 && corner.y + Side <= height && corner.x + Side <= width)
    return visit(within);
  visit([=](int i) {
    const bool inside = uint64_t(corner.y + i / Side) < uint64_t(height) &&
                        uint64_t(corner.x + i % Side) < uint64_t(width);
    return inside ? within(i) : outside;
  });
}

// Transforms `n` tiles of `images`, from tile `first`, into the rows of `to`.
template <int N, int Side>
void transform_tiles(const Grid& g, const auto& f, Points to, float* images, const Dims& shape,
                     std::array<int64_t, 2> padding, float* zeros, int64_t first, int64_t n) {
  using L = Lanes<N>;
  const int64_t channels = shape[1];
  g.each_tile(first, n, [&](int64_t row, Tile t) {
    const Tile corner{t.image, t.y - padding[0], t.x - padding[1]};
    with_square<Side>(images, shape, corner, zeros, [=](auto pixel) {
      for (int64_t next = 0; next < channels; next += N) {
        const int64_t c = L::start(next, channels);
        transform<Side>(
            f, [&](int i) { return L::load(pixel(i) + c); },
            [&](int i, auto value) { L::store(&to[i](row, c), value); });
      }
    });
  });
}

// `x - x` is NaN unless x is finite, so a sum of such differences shows whether all were.
template <int N>
bool all_zero(typename Lanes<N>::Floats differences) {
  bool zero = true;
  for (int lane = 0; lane < N; ++lane) zero &= differences[lane] == 0;
  return zero;
}

// A thread's transformed tiles, a pixel of zeros, and a pixel that takes what is not wanted.
struct Room {
  Scratch scratch;
  Points inputs, results;
  float *zeros, *unwanted;

  explicit Room(const Grid& g)
      : scratch((g.inputs.size() + g.results.size() + g.channels + 2 * g.filters) * 4),
        inputs(g.inputs.at(scratch.data<float>())),
        results(g.results.at(inputs.data + inputs.size())),
        zeros(results.data + results.size()),
        unwanted(zeros + g.channels + g.filters) {
    std::fill(zeros, unwanted, 0.f);
  }
};

// Products read whole vectors, and leftovers there could be denormal numbers, which are slow.
void clear_padding(Points points, int64_t first, int64_t end, int64_t columns) {
  for (int point = 0; point < kPoints && columns % 16; ++point)
    for (int64_t row = first; row < end; ++row)
      std::fill_n(&points[point](row, columns), -columns & 15, 0.f);
}

template <class, int N>
struct Filters {
  static void run(const Grid& g, Points to, const float* weight, bool flipped, int64_t begin,
                  int64_t end) {
    using L = Lanes<N>;
    const int64_t filters = g.filters, tap = g.channels * filters;
    clear_padding(to, begin, end, filters);
    for (int64_t c = begin; c < end; ++c)
      for (int64_t next = 0; next < filters; next += N) {
        const int64_t k = L::start(next, filters);
        transform<3>(
            kFilter,
            [&](int i) { return L::load(weight + (flipped ? 8 - i : i) * tap + c * filters + k); },
            [&](int i, auto value) { L::store(&to[i](c, k), value); });
      }
  }
};

template <class, int N>
struct Forward {
  static bool run(const Grid& g, Data data, Points weights, int64_t begin, int64_t end) {
    using L = Lanes<N>;
    const Room room(g);
    const Points results = room.results;
    const float* bias = data[3] ? as<float>(data[3]) : room.zeros;
    const int64_t filters = g.filters;
    typename L::Floats differences = {};
    for (int64_t first = begin; first < end; first += g.block) {
      const int64_t n = std::min(g.block, end - first);
      transform_tiles<N, 4>(g, kInput, room.inputs, as<float>(data[1]), g.input, g.padding,
                            room.zeros, first, n);
      for (int i = 0; i < kPoints; ++i)
        g.tiles.multiply(results[i], {}, room.inputs[i], weights[i], n, filters, g.channels);
      g.each_tile(first, n, [&](int64_t row, Tile tile) {
        with_square<2>(as<float>(data[0]), g.result, tile, room.unwanted, [&](auto pixel) {
        for (int64_t next = 0; next < filters; next += N) {
          const int64_t k = L::start(next, filters);
          typename L::Floats shift = L::load(bias + k), sum = {};
          transform<4>(
              kResult, [&](int i) { return L::load(&results[i](row, k)); },
              [&](int i, auto value) { L::store(pixel(i) + k, value + shift), sum += value; });
          differences += sum - sum;
        }
});
      });
    }
    return all_zero<N>(differences);
  }
};

// The gradient of the transformed weights, from a share of the tiles.
template <class, int N>
struct WeightGradient {
  static void run(const Grid& g, Data data, Points sums, int64_t begin, int64_t end) {
    const Room room(g);
    clear_padding(room.results, 0, g.block, g.filters);
    for (int64_t first = begin; first < end; first += g.block) {
      const int64_t n = std::min(g.block, end - first);
      transform_tiles<N, 4>(g, kInput, room.inputs, as<float>(data[2]), g.input, g.padding,
                            room.zeros, first, n);
      transform_tiles<N, 2>(g, kResultGradient, room.results, as<float>(data[1]), g.result, {},
                            room.zeros, first, n);
      for (int i = 0; i < kPoints; ++i)
        g.tiles.multiply(sums[i], first == begin ? Matrix<float>{} : sums[i],
                         room.inputs[i].transposed(), room.results[i], g.channels, g.filters, n);
    }
  }
};

// Adds up the threads' shares, and transforms them back.
template <class, int N>
struct Total {
  static bool run(const Grid& g, float* out, Points sums, int64_t begin, int64_t end) {
    using L = Lanes<N>;
    const int64_t filters = g.filters, tap = g.channels * filters;
    typename L::Floats differences = {};
    for (int64_t c = begin; c < end; ++c)
      for (int64_t next = 0; next < filters; next += N) {
        const int64_t k = L::start(next, filters);
        auto total = [&](int i) {
          typename L::Floats sum = {};
          for (int share = 0; share < g.threads; ++share)
            sum += L::load(&sums[i](c, k) + share * sums.size());
          return sum;
        };
        transform<4>(kFilterGradient, total, [&](int i, auto value) {
          L::store(out + i * tap + c * filters + k, value);
          differences += value - value;
        });
      }
    return all_zero<N>(differences);
  }
};

}  // namespace

Attempt winograd(const Layout& result, const Layout& input, std::array<int64_t, 2> padding,
                 bool flipped) {
  const Grid g{result.shape, input.shape, padding};
  if (!g.pays(48)) return nullptr;
  const auto prepare = with_lanes<Filters, float>(int(g.tiles.lanes));
  const auto run = with_lanes<Forward, float>(int(g.tiles.lanes));
  return [=, threads = threads_for(g.weights.size())](Data data) {
    const Buffer buffer(g.weights.size() * 4);
    const Points weights = g.weights.at(buffer.data<float>());
    parallel_for(g.channels, threads, [&](auto... share) {
      prepare(g, weights, as<float>(data[2]), flipped, share...);
    });
    std::atomic<bool> finite = true;
    parallel_for(g.count, g.threads, [&](auto... share) {
      if (!run(g, data, weights, share...)) finite = false;
    });
    return finite.load();
  };
}

Attempt winograd_weight_gradient(const Layout& result, const Layout& input,
                                 std::array<int64_t, 2> padding) {
  const Grid g{result.shape, input.shape, padding};
  if (!g.pays(96)) return nullptr;
  const auto add = with_lanes<WeightGradient, float>(int(g.tiles.lanes));
  const auto total = with_lanes<Total, float>(int(g.tiles.lanes));
  const int64_t size = g.weights.size();
  return [=, threads = threads_for(g.threads * size)](Data data) {
    const Buffer buffer(g.threads * size * 4);
    parallel_for(g.threads, g.threads, [&](int64_t i, int64_t end) {
      for (; i < end; ++i)
        add(g, data, g.weights.at(buffer.data<float>() + i * size), g.count * i / g.threads,
            g.count * (i + 1) / g.threads);
    });
    std::atomic<bool> finite = true;
    parallel_for(g.channels, threads, [&](auto... share) {
      if (!total(g, as<float>(data[0]), g.weights.at(buffer.data<float>()), share...))
        finite = false;
    });
    return finite.load();
  };
}

}  // namespace tinydnn::loops
