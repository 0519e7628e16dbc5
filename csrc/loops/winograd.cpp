// A task of the convolution takes a block of tiles through a panel of filters. A task of the
// weight's gradient takes a share of the tiles, for some channels and some filters. So what a task
// works on stays in its core's cache, and there are tasks for many threads at any batch size.
#include "loops/winograd.h"

#include <atomic>
#include <numeric>

#include "loops/partial_sums.h"
#include "loops/winograd_tiles.h"

namespace tinydnn::loops::winograd {
namespace {

struct Weight {
  int64_t filter, channel, tap;  // strides

  explicit Weight(const Layout& w)
      : filter(w.strides[0]), channel(w.strides[1]), tap(w.strides[3]) {}
};

struct Convolution : Grid {
  Weight weight;
  bool flipped;
  Parts panels{filters, tiles.width, tiles.lanes};
  // Each block reads all the weights, so more of those want larger blocks.
  int64_t block = channels * filters <= 512 ? 24 : 48;

  // A panel's transformed weights are one run of memory, in the order in which they are read.
  Points panel(float* weights, int64_t i) const {
    const int64_t pitch = tiles.padded(panels.size(i));
    return {weights + i * panels.width * kPoints * (channels + 1), (channels + 1) * pitch, pitch};
  }
  int64_t weights_size() const { return tiles.padded(filters) * kPoints * (channels + 1); }
};

template <class, int N>
struct Filters {
  static void run(const Convolution& g, float* all, float* given, int64_t begin, int64_t end) {
    alignas(64) float taps[kTaps][5 * N];  // a panel has at most four vectors and a rest
    const Weight w = g.weight;
    const int first = g.flipped ? kTaps - 1 : 0, step = g.flipped ? -1 : 1;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t panel = task / g.channels, c = task % g.channels;
      const Points to = g.panel(all, panel);
      float* from = given + panel * g.panels.width * w.filter + c * w.channel;
      g.tiles.pack({taps[0], 5 * N}, {from, w.tap, w.filter}, kTaps, g.panels.size(panel));
      for (int64_t k = 0; k < to.pitch; k += N)
        transform<3>(
            kFilter, [&](int i) { return Lanes<N>::load(taps[first + i * step] + k); },
            [&](int i, auto value) { put<N>(&to[i](c, k), value); });
    }
  }
};

template <class, int N>
struct Forward {
  using L = Lanes<N>;

  static bool run(const Convolution& g, Data data, float* weights, int64_t begin, int64_t end) {
    Points inputs{nullptr, g.tiles.padded(g.channels)};
    Points results{nullptr, g.tiles.padded(g.panels.largest())};
    const int64_t widest = std::max(g.channels, g.filters);
    const Scratch scratch((g.block * (inputs.pitch + results.pitch) + 2 * widest) * 4);
    inputs.data = scratch.data<float>(), results.data = inputs.data + g.block * inputs.pitch;
    float *zeros = results.data + g.block * results.pitch, *unwanted = zeros + widest;
    std::fill_n(zeros, widest, 0.f);
    const float* bias = data[3] ? as<float>(data[3]) : zeros;
    const Images in = Images::of(data[1], g.input), out = Images::of(data[0], g.result);

    typename L::Floats differences = {};
    for (int64_t task = begin; task < end;) {
      const int64_t first = task / g.panels.count * g.block, n = std::min(g.block, g.count - first);
      g.transform_tiles<N, 4>(inputs, in, zeros, first, n);
      for (int64_t panel = task % g.panels.count; panel < g.panels.count && task < end;
           ++panel, ++task) {
        const int64_t left = panel * g.panels.width, filters = g.panels.size(panel);
        const Points w = g.panel(weights, panel);
        for (int i = 0; i < kPoints; ++i)
          g.tiles.multiply(results[i], {}, inputs[i], w[i], n, w.pitch, g.channels);
        differences += finish(g, out.part(left, filters), results, bias + left, unwanted, first, n);
      }
    }
    return all_zero<N>(differences);
  }

  static auto finish(const Grid& g, Images to, Points results, const float* bias, float* unwanted,
                     int64_t first, int64_t n) {
    typename L::Floats differences = {};
    g.each_tile(first, n, [&](int64_t row, Tile tile) {
      to.with_square<2>(tile, unwanted, [&](auto pixel) {
        for (int64_t next = 0; next < to.channels; next += N) {
          const int64_t k = L::start(next, to.channels);
          typename L::Floats shift = L::load(bias + k), sum = {};
          transform<4>(
              kResult, [&](int i) { return L::load(&results[i](row, k)); },
              [&](int i, auto value) { put<N>(pixel(i) + k, value + shift), sum += value; });
          differences += sum - sum;
        }
      });
    });
    return differences;
  }
};

struct Gradient : Grid {
  Weight weight;
  Parts by_filter{filters, 64, tiles.lanes}, by_channel{channels, 64, tiles.lanes};
  int64_t block = 24;
  int64_t parts = by_filter.count * by_channel.count;
  // The tiles are shared out only if there are too few parts to occupy the threads.
  int64_t shares = parts >= 4 * threads ? 1
                                        : std::min<int64_t>(threads / std::gcd(parts, threads),
                                                            ceil_div(count, 2 * block));
};

template <class, int N>
struct WeightGradient {
  using L = Lanes<N>;

  static bool run(const Gradient& g, Data data, float* out, int64_t part, int64_t share) {
    const int64_t i = part / g.by_channel.count, j = part % g.by_channel.count;
    const int64_t top = i * g.by_filter.width, left = j * g.by_channel.width;
    const Images dy = Images::of(data[1], g.result).part(top, g.by_filter.size(i));
    const Images x = Images::of(data[2], g.input).part(left, g.by_channel.size(j));
    const int64_t width = g.tiles.padded(x.channels), widest = std::max(x.channels, dy.channels);
    Points inputs{nullptr, width}, grads{nullptr, g.tiles.padded(dy.channels)};
    Points sums{nullptr, (dy.channels + 1) * width, width};
    const Scratch scratch((g.block * (inputs.pitch + grads.pitch) + kPoints * sums.gap + widest) *
                          4);
    inputs.data = scratch.data<float>(), grads.data = inputs.data + g.block * inputs.pitch;
    sums.data = grads.data + g.block * grads.pitch;
    float* zeros = sums.data + kPoints * sums.gap;
    std::fill_n(zeros, widest, 0.f);
    // Products read whole vectors, and leftovers there could be denormal numbers, which are slow.
    if (width > x.channels) std::fill(inputs.data, grads.data, 0.f);

    const int64_t begin = g.count * share / g.shares, end = g.count * (share + 1) / g.shares;
    for (int64_t first = begin; first < end; first += g.block) {
      const int64_t n = std::min(g.block, end - first);
      g.transform_tiles<N, 4>(inputs, x, zeros, first, n);
      g.transform_tiles<N, 2>(grads, dy, zeros, first, n);
      for (int p = 0; p < kPoints; ++p)
        g.tiles.multiply(sums[p], first == begin ? Matrix<float>{} : sums[p], grads[p].transposed(),
                         inputs[p], dy.channels, width, n);
    }
    return finish(out + top * g.weight.filter + left * g.weight.channel, g.weight, sums,
                  dy.channels, x.channels);
  }

  static bool finish(float* out, Weight w, Points sums, int64_t filters, int64_t channels) {
    typename L::Floats differences = {};
    for (int64_t k = 0; k < filters; ++k)
      for (int64_t next = 0; next < channels; next += N) {
        const int64_t c = L::start(next, channels);
        float taps[kTaps][N];
        transform<4>(
            kFilterGradient, [&](int i) { return L::load(&sums[i](k, c)); },
            [&](int i, auto value) { put<N>(taps[i], value), differences += value - value; });
        float* to = out + k * w.filter + c * w.channel;
        for (int lane = 0; lane < N; ++lane, to += w.channel)
          for (int i = 0; i < kTaps; ++i) to[i * w.tap] = taps[i][lane];
      }
    return all_zero<N>(differences);
  }
};

}  // namespace

Attempt convolution(const Layout& result, const Layout& input, const Layout& weight,
                    std::array<int64_t, 2> padding, bool flipped) {
  const Convolution g{{result.shape, input.shape, padding}, Weight(weight), flipped};
  if (!g.pays()) return nullptr;
  const auto prepare = with_lanes<Filters, float>(int(g.tiles.lanes));
  const auto run = with_lanes<Forward, float>(int(g.tiles.lanes));
  return [=, threads = threads_for(g.weights_size())](Data data, Kept* kept) {
    Kept own, &copy = kept ? *kept : own;
    if (!copy.buffer.data()) copy.buffer = Buffer(g.weights_size() * 4);
    float* weights = copy.buffer.data<float>();
    if (!copy.valid)
      parallel_for(g.panels.count * g.channels, threads,
                   [&](auto... share) { prepare(g, weights, as<float>(data[2]), share...); });
    copy.valid = true;
    std::atomic<bool> finite = true;
    parallel_for(ceil_div(g.count, g.block) * g.panels.count, g.threads, [&](auto... share) {
      if (!run(g, data, weights, share...)) finite = false;
    });
    return finite.load();
  };
}

Attempt weight_gradient(const Layout& result, const Layout& input, const Layout& weight,
                        std::array<int64_t, 2> padding) {
  const Gradient g{{result.shape, input.shape, padding}, Weight(weight)};
  if (!g.pays()) return nullptr;
  const auto run = with_lanes<WeightGradient, float>(int(g.tiles.lanes));
  const PartialSums sums(weight.numel(), g.shares);
  return [=](Data data, Kept*) {
    std::atomic<bool> finite = true;
    sums.compute(as<float>(data[0]), [&](const auto& place_of) {
      parallel_for(g.shares * g.parts, g.threads, [&](int64_t task, int64_t end) {
        for (; task < end; ++task)
          if (const int64_t share = task / g.parts;
              !run(g, data, place_of(share), task % g.parts, share))
            finite = false;
      });
    });
    return finite.load();
  };
}

}  // namespace tinydnn::loops::winograd
