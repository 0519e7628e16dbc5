// A task takes a block of tiles through a panel of filters. So what it works on stays in its core's
// cache, and there are tasks for many threads at any batch size.
#include "loops/winograd.h"

#include <atomic>

#include "loops/tasks.h"
#include "loops/winograd_tiles.h"

namespace tinydnn::loops::winograd {
namespace {

struct Convolution : Grid {
  Weight weight;
  int64_t offset = 0;  // of the result's first pixel
  Parts panels{filters, tiles.width, tiles.lanes};
  // Each block reads all the weights, so more of those want larger blocks.
  int64_t block = channels * filters <= 512 ? 24 : 48;
  // A spare row after each point keeps the points out of each other's cache sets.
  int64_t rows = terms.count() * channels + kPoints;

  // A panel's transformed weights are one run of memory, in the order in which they are read.
  Matrix<float> weights_of(float* all, int64_t panel, int point) const {
    const int64_t pitch = tiles.padded(panels.size(panel));
    return {all + panel * panels.width * rows + (terms.starts[point] * channels + point) * pitch,
            pitch};
  }
  int64_t weights_size() const { return odd_lines(tiles.padded(filters) * rows); }
};

template <class, int N>
struct Filters {
  static void run(const Convolution& g, float* all, float* given, int64_t begin, int64_t end) {
    using L = Lanes<N>;
    alignas(64) float taps[kMostTaps][5 * N];  // a panel has at most four vectors and a rest
    const Weight w = g.weight;
    const Terms& terms = g.terms;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t panel = task / g.channels, c = task % g.channels;
      float* from = given + panel * g.panels.width * w.filter + c * w.channel;
      g.tiles.pack({taps[0], 5 * N}, {from, w.tap, w.filter}, w.taps, g.panels.size(panel));
      if (terms.is_3x3) {
        const Matrix<float> first = g.weights_of(all, panel, 0);
        const Matrices to{first.data, (g.channels + 1) * first.row, first.row};
        for (int64_t k = 0; k < to.pitch; k += N)
          transform<3>(
              kFilter, [&](int i) { return L::load(taps[terms.taps[i]] + k); },
              [&](int i, auto value) { put<N>(&to[i](c, k), value); });
        continue;
      }
      for (int point = 0; point < kPoints; ++point) {
        const Matrix<float> to = g.weights_of(all, panel, point);
        for (int64_t i = 0; i < terms.at(point); ++i)
          for (int64_t k = 0; k < to.row; k += N) {
            typename L::Floats sum = {};
            for (const auto [tap, factor] : terms.all[terms.starts[point] + i].shares)
              sum += factor * L::load(taps[tap] + k);
            put<N>(&to(i * g.channels + c, k), sum);
          }
      }
    }
  }
};

template <class, int N>
struct Forward {
  using L = Lanes<N>;

  static bool run(const Convolution& g, Data data, float* weights, Tasks tasks) {
    auto inputs = Matrices::interleaved(g.terms.count(), g.channels);
    auto results = Matrices::interleaved(kPoints, g.tiles.padded(g.panels.largest()));
    const int64_t widest = std::max(g.channels, g.filters);
    const Scratch scratch((g.block * (inputs.pitch + results.pitch) + 2 * widest) * 4);
    inputs.data = scratch.data<float>(), results.data = inputs.data + g.block * inputs.pitch;
    float *zeros = results.data + g.block * results.pitch, *unwanted = zeros + widest;
    std::fill(g.terms.is_3x3 ? zeros : results.data, unwanted, 0.f);  // a point may have no terms
    const float* bias = data[3] ? as<float>(data[3]) : zeros;
    const Images in = g.input.at(as<float>(data[1]), 0, g.channels);

    typename L::Floats differences = {};
    for (int64_t task, ready = -1; tasks.next(task);) {
      const int64_t first = task / g.panels.count * g.block, n = std::min(g.block, g.count - first);
      if (std::exchange(ready, first) != first) g.transform_input<N>(inputs, in, zeros, first, n);
      const int64_t panel = task % g.panels.count, left = panel * g.panels.width;
      for (int i = 0; i < kPoints; ++i)
        if (const Matrix<float> w = g.weights_of(weights, panel, i); g.terms.at(i))
          g.tiles.multiply(results[i], {}, inputs[g.terms.starts[i]], w, n, w.row,
                           g.terms.at(i) * g.channels);
      const Images out = g.result.at(as<float>(data[0]) + g.offset, left, g.panels.size(panel));
      differences += finish(g, out, results, bias + left, unwanted, first, n);
    }
    return all_zero<N>(differences);
  }

  static auto finish(const Grid& g, Images to, Matrices results, const float* bias, float* unwanted,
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

// Runs convolutions that each write their own pixels of one result.
Attempt attempt(const std::vector<Convolution>& all, double to_beat) {
  int64_t size = 0;
  double cost = 0;
  for (const Convolution& g : all) {
    if (!g.is_fit()) return nullptr;
    size += g.weights_size(), cost += g.cost(g.filters);
  }
  if (cost >= to_beat) return nullptr;
  const auto prepare = with_lanes<Filters, float>(int(all[0].tiles.lanes));
  const auto run = with_lanes<Forward, float>(int(all[0].tiles.lanes));
  return [=, threads = threads_for(2 * all[0].weights_size())](Data data, Kept* kept) {
    Kept own, &copy = kept ? *kept : own;
    if (!copy.buffer.data()) copy.buffer = Buffer(size * 4);
    float* weights = copy.buffer.data<float>();
    std::atomic<bool> finite = true;
    for (const Convolution& g : all) {
      if (!copy.valid)
        parallel_for(g.panels.count * g.channels, threads,
                     [&](auto... share) { prepare(g, weights, as<float>(data[2]), share...); });
      Tasks::run(ceil_div(g.count, g.block) * g.panels.count, g.threads, [&](Tasks tasks) {
        if (!run(g, data, weights, tasks)) finite = false;
      });
      weights += g.weights_size();
    }
    copy.valid = true;
    return finite.load();
  };
}

// The taps by which the result's gradient reaches every stride'th pixel of the input, from `phase`.
Axis reversed(const Axis& forward, int64_t phase) {
  Axis axis{{}, 1};
  for (const auto [offset, index] : forward.taps)
    if ((phase - offset) % forward.stride == 0)
      axis.taps.insert(axis.taps.begin(), {(phase - offset) / forward.stride, index});
  return axis;
}

}  // namespace

Attempt convolution(const Layout& result, const Layout& input, const Layout& weight,
                    const Windows& windows) {
  if (Weight(weight).taps > kMostTaps) return nullptr;
  const auto [y, x] = images_of(result, input, windows);
  const Terms terms(axis_of(windows, 0), axis_of(windows, 1), windows.size[1]);
  return attempt({{{y, x, terms}, Weight(weight)}}, direct_cost(result, weight));
}

// Each phase of the stride is a convolution of the gradient, with the weight's first axes swapped.
Attempt input_gradient(const Layout& result, const Layout& input, const Layout& weight,
                       const Windows& windows) {
  const Axis down = axis_of(windows, 0), across = axis_of(windows, 1);
  if (Weight(weight).taps > kMostTaps || down.stride > windows.size[0] ||
      across.stride > windows.size[1])
    return nullptr;
  const auto [y, x] = images_of(result, input, windows);
  std::vector<Convolution> phases;
  for (int64_t i = 0; i < down.stride; ++i)
    for (int64_t j = 0; j < across.stride; ++j) {
      Images phase = x;
      phase.height = ceil_div(x.height - i, down.stride), phase.row *= down.stride;
      phase.width = ceil_div(x.width - j, across.stride), phase.column *= across.stride;
      const Terms terms(reversed(down, i), reversed(across, j), windows.size[1]);
      phases.push_back(
          {{phase, y, terms}, Weight(weight.permuted({1, 0, 2, 3})), i * x.row + j * x.column});
    }
  return attempt(phases, direct_cost(result, weight));
}

}  // namespace tinydnn::loops::winograd
