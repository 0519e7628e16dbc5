// The weight's gradient is the transpose of Winograd's method. A task takes a share of the tiles,
// for so few channels and filters that their sums stay in its core's cache.
#include <atomic>

#include "loops/partial_sums.h"
#include "loops/tasks.h"
#include "loops/winograd.h"
#include "loops/winograd_tiles.h"

namespace tinydnn::loops::winograd {
namespace {

constexpr int64_t kBlock = 24;                     // tiles
constexpr int64_t kFilters = 64, kColumns = 1152;  // of a task's sums

struct Gradient : Grid {
  Weight weight;
  Parts by_filter{filters, kFilters, tiles.lanes};
  Parts by_channel{channels, std::max<int64_t>(kColumns / terms.count() / 16, 1) * 16, tiles.lanes};
  int64_t parts = by_filter.count * by_channel.count;
  int64_t shares = shares_for(parts, threads, count, 2 * kBlock);
};

template <class, int N>
struct WeightGradient {
  using L = Lanes<N>;

  static bool run(const Gradient& g, Data data, float* out, int64_t part, int64_t share) {
    const int64_t i = part / g.by_channel.count, j = part % g.by_channel.count;
    const int64_t top = i * g.by_filter.width, left = j * g.by_channel.width;
    const Images dy = g.result.at(as<float>(data[1]), top, g.by_filter.size(i));
    const Images x = g.input.at(as<float>(data[2]), left, g.by_channel.size(j));
    const int64_t width = g.tiles.padded(x.channels), widest = std::max(x.channels, dy.channels);
    auto inputs = Matrices::interleaved(g.terms.count(), width), sums = inputs;
    auto grads = Matrices::interleaved(kPoints, dy.channels);
    const Scratch scratch(
        (kBlock * (inputs.pitch + grads.pitch) + dy.channels * sums.pitch + widest) * 4);
    inputs.data = scratch.data<float>(), grads.data = inputs.data + kBlock * inputs.pitch;
    sums.data = grads.data + kBlock * grads.pitch;
    float* zeros = sums.data + dy.channels * sums.pitch;
    std::fill_n(zeros, widest, 0.f);
    // Products read whole vectors, and leftovers there could be denormal numbers, which are slow.
    if (width > x.channels) std::fill(inputs.data, grads.data, 0.f);

    const int64_t begin = g.count * share / g.shares, end = g.count * (share + 1) / g.shares;
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t n = std::min(kBlock, end - first);
      g.transform_input<N>(inputs, x, zeros, first, n);
      g.transform_squares<N, 2>(kResultGradient, grads, dy, {}, zeros, first, n);
      for (int p = 0; p < kPoints; ++p) {
        const int64_t term = g.terms.starts[p];
        g.tiles.multiply(sums[term], first == begin ? Matrix<float>{} : sums[term],
                         grads[p].transposed(), inputs[term], dy.channels, g.terms.at(p) * width,
                         n);
      }
    }
    return finish(g, out + top * g.weight.filter + left * g.weight.channel, sums, dy.channels,
                  x.channels);
  }

  static bool finish(const Gradient& g, float* out, Matrices sums, int64_t filters,
                     int64_t channels) {
    const Weight w = g.weight;
    typename L::Floats differences = {}, taps[kMostTaps];
    for (int64_t k = 0; k < filters; ++k)
      for (int64_t next = 0; next < channels; next += N) {
        const int64_t c = L::start(next, channels);
        auto sum = [&](int64_t i) { return L::load(&sums[i](k, c)); };
        if (g.terms.is_3x3) {
          transform<4>(kFilterGradient, sum, [&](int i, auto value) { taps[i] = value; });
        } else {
          std::fill_n(taps, w.taps, typename L::Floats{});
          for (int64_t i = 0; i < g.terms.count(); ++i)
            for (const auto [tap, factor] : g.terms.all[i].shares) taps[tap] += factor * sum(i);
        }
        float* to = out + k * w.filter + c * w.channel;
        for (int64_t i = 0; i < w.taps; ++i, to += w.tap) {
          differences += taps[i] - taps[i];
          for (int lane = 0; lane < N; ++lane) to[lane * w.channel] = taps[i][lane];
        }
      }
    return all_zero<N>(differences);
  }
};

}  // namespace

Attempt weight_gradient(const Layout& result, const Layout& input, const Layout& weight,
                        const Windows& windows) {
  if (Weight(weight).taps > kMostTaps) return nullptr;
  const auto [y, x] = images_of(result, input, windows);
  const Terms terms(axis_of(windows, 0), axis_of(windows, 1), windows.size[1]);
  const Gradient g{{y, x, terms}, Weight(weight)};
  if (!g.is_fit() || g.cost(std::min(g.filters, kFilters)) >= direct_cost(result, weight))
    return nullptr;
  const auto run = with_lanes<WeightGradient, float>(int(g.tiles.lanes));
  const PartialSums sums(weight.numel(), g.shares);
  return [=](Data data, Kept*) {
    std::atomic<bool> finite = true;
    sums.compute(as<float>(data[0]), [&](const auto& place_of) {
      balanced_for(g.shares * g.parts, 1, g.threads, [&](int64_t task, int64_t end) {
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
