// The work goes in tiles of windows, which are normalised into L1, where the activation's own loop
// runs on them. Only a window's winner has a gradient, so backward recomputes only the winners.
// bfloat16 is rounded wherever the separate layers would store it, so the same elements tie.
#include "loops/norm_pool.h"

#include "loops/batch_norm.h"
#include "loops/lanes.h"
#include "loops/math.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kTile = 2048;  // elements

// A tile is a stretch of one row of windows.
struct Tiles : NormPool {
  int64_t channels, images, height, width;
  int64_t rows, columns;    // an image's windows
  int64_t stretch, across;  // a tile's windows; a row's tiles
  // Tiles are read in bursts and with gaps, which the hardware prefetcher misses, so each access
  // also prefetches the element this far ahead in the input.
  int64_t ahead;
  int lanes, threads;
  std::vector<int64_t> taps;  // from a window's first element
  float gradient_of_nan = 0;  // that won no window; NaN where the activation multiplies

  Tiles(const Layout& input, const NormPool& settings) : NormPool(settings) {
    const Dims& shape = input.shape;
    const int64_t area = window_height * window_width;
    images = shape[0], channels = shape[1], height = shape[2], width = shape[3];
    rows = height / window_height, columns = width / window_width;
    across = ceil_div(columns, std::max<int64_t>(kTile / (area * channels), 1));
    stretch = ceil_div(columns, across);
    ahead = window_height * width * channels;
    lanes = lanes_for(channels), threads = threads_for(input.numel());
    for (int64_t i = 0; i < area; ++i)
      taps.push_back((i / window_width * width + i % window_width) * channels);
    if (slope) differentiate(1, &gradient_of_nan, &gradient_of_nan, &math::not_a_number<float>);
  }

  int64_t count() const { return images * rows * across; }
  // The floats that hold one element of each of a tile's windows.
  int64_t room() const { return stretch * ceil_div(channels, lanes) * lanes; }

  // Calls `visit(offset in the input, offset in the result, windows)` for each tile.
  template <class Visit>
  void walk(int64_t begin, int64_t end, const Visit& visit) const {
    int64_t image = begin / across / rows, row = begin / across % rows;
    for (int64_t column = begin % across * stretch; begin < end; ++begin) {
      visit(((image * height + row * window_height) * width + column * window_width) * channels,
            ((image * rows + row) * columns + column) * channels,
            std::min(stretch, columns - column));
      if ((column += stretch) < columns) continue;
      column = 0;
      if (++row == rows) row = 0, ++image;
    }
  }

  // Calls `body(a window's area)`, with a constant for the usual one so that its loops unroll.
  template <class Body>
  void with_area(const Body& body) const {
    if (taps.size() == 4) return body(std::integral_constant<int, 4>{});
    body(std::ssize(taps));
  }
};

// Writes the normalised elements of some windows to `to`, by vectors of channels, and returns their
// number.
template <class T, int N>
int64_t normalise(float* to, const T* x, const Tiles& t, const Coefficients& k, int64_t windows,
                  int64_t step, auto area, int64_t ahead) {
  using L = Lanes<N>;
  const int64_t* taps = t.taps.data();
  const float* start = to;
  for (int64_t next = 0; next < t.channels; next += N) {
    const int64_t c = L::start(next, t.channels);
    const auto mean = L::load(k.mean + c), factor = L::load(k.factor + c);
    const auto shift = L::load(k.shift + c);
    for (const T *at = x + c, *end = at + windows * step; at < end; at += step)
      for (int64_t tap = 0; tap < area; ++tap, to += N) {
        __builtin_prefetch(at + taps[tap] + ahead, 0, 2);
        L::store(to, L::template rounded<T>((L::load(at + taps[tap]) - mean) * factor + shift));
      }
  }
  return to - start;
}

template <class T, int N>
struct Forward {
  static void run(const Tiles& t, const Coefficients& k, Data data, int64_t begin, int64_t end) {
    using L = Lanes<N>;
    const Buffer buffer(t.room() * std::ssize(t.taps) * 4);
    const int64_t channels = t.channels, step = t.window_width * channels, *taps = t.taps.data();
    T *const result = as<T>(data[0]), *const chosen = as<T>(data[1]);
    t.with_area([&](auto area) {
      t.walk(begin, end, [&](int64_t in, int64_t out, int64_t windows) {
        float* y = buffer.data<float>();
        const T* x = as<T>(data[2]) + in;
        t.activate(normalise<T, N>(y, x, t, k, windows, step, area, t.ahead), y, y);
        for (int64_t next = 0; next < channels; next += N) {
          for (int64_t i = 0, c = L::start(next, channels); i < windows; ++i) {
            // As in the pooling layer, NaN takes the result but the first largest number wins.
            typename L::Floats best = -math::infinity<float> - typename L::Floats{}, nan = {};
            auto winner = L::load(x + i * step + c);
            for (int64_t tap = 0; tap < area; ++tap, y += N) {
              const auto value = L::template rounded<T>(L::load(y));
              winner = value > best ? L::load(x + i * step + c + taps[tap]) : winner;
              best = value > best ? value : best;
              nan = value != value ? value : nan;
            }
            L::store(result + out + i * channels + c, nan != nan ? nan : best);
            if (chosen) L::store(chosen + out + i * channels + c, winner);
          }
        }
      });
    });
  }
};

// With `sums`, adds up the normalised input's gradient, and its products with x - mean. Without,
// writes the input's gradient.
template <class T, int N>
struct Backward {
  using L = Lanes<N>;
  using Floats = typename L::Floats;

  // Leaves in `g` the gradient of each normalised winner, as `normalise` orders them.
  static void winners(float* g, float* y, const T* grad, const T* chosen, const Tiles& t,
                      const Coefficients& k, int64_t windows) {
    const int64_t channels = t.channels;
    int64_t n = 0;
    for (int64_t next = 0; next < channels; next += N)
      for (int64_t i = 0, c = L::start(next, channels); i < windows; ++i, n += N) {
        __builtin_prefetch(grad + i * channels + c + kTile, 0, 2);
        L::store(g + n, L::load(grad + i * channels + c));
      }
    if (!t.activation) return;
    normalise<T, N>(y, chosen, t, k, windows, channels, 1, kTile);
    if (t.slope_reads_result) t.activate(n, y, y);
    if (t.slope_reads_result && !std::is_same_v<T, float>)
      for (int64_t i = 0; i < n; i += N) L::store(y + i, L::template rounded<T>(L::load(y + i)));
    t.differentiate(n, g, g, y);
  }

  static void add(double* sums, float* block, const float* g, const T* chosen, int64_t channels,
                  const Coefficients& k, int64_t windows) {
    for (int64_t next = 0; next < channels; next += N) {
      const int64_t c = L::start(next, channels);
      Floats mean = L::load(k.mean + c), sum = {}, products = {};
      for (int64_t i = 0; i < windows; ++i, g += N) {
        const Floats grad = L::load(g);
        sum += grad, products += grad * (L::load(chosen + i * channels + c) - mean);
      }
      L::store(block + c, sum), L::store(block + channels + c, products);
    }
    for (int64_t c = 0; c < 2 * channels; ++c) sums[c] += block[c];
  }

  // The winner is the first element with its bits, since equal inputs tie.
  static void spread(T* dx, const T* x, const float* g, const T* chosen, const Tiles& t,
                     const Coefficients& k, int64_t windows, int64_t step, auto area) {
    using Bits = typename L::Bits;
    const int64_t channels = t.channels, ahead = t.ahead, *taps = t.taps.data();
    const bool batch_statistics = t.batch_statistics;
    const Floats lost = t.gradient_of_nan - Floats{};
    for (int64_t next = 0; next < channels; next += N) {
      const int64_t c = L::start(next, channels);
      const Floats mean = L::load(k.mean + c), factor = L::load(k.factor + c);
      const Floats tilt = L::load(k.tilt + c), lift = L::load(k.lift + c);
      for (int64_t i = 0; i < windows; ++i, g += N) {
        Floats left = L::load(g);
        const Bits winner = Bits(L::load(chosen + i * channels + c));
        for (int64_t tap = 0; tap < area; ++tap) {
          const int64_t at = i * step + c + taps[tap];
          __builtin_prefetch(x + at + ahead, 0, 2), __builtin_prefetch(dx + at + ahead, 0, 2);
          const Floats value = L::load(x + at);
          const Floats own = Bits(value) == winner ? left : 0;
          left = Floats(Bits(left) ^ Bits(own));  // of a second select, GCC makes scalar code
          const Floats rest =
              batch_statistics ? (value - mean) * tilt + lift : (value != value ? lost : 0);
          L::store(dx + at, L::template rounded<T>(own * factor + rest));
        }
      }
    }
  }

  static void run(const Tiles& t, const Coefficients& k, Data data, double* sums, int64_t begin,
                  int64_t end) {
    const Buffer buffer(3 * t.room() * 4);
    float *g = buffer.data<float>(), *y = g + t.room();
    T* dx = as<T>(data[0]);
    const T *grad = as<T>(data[3]), *chosen = as<T>(data[4]), *x = as<T>(data[5]);
    const int64_t channels = t.channels, covered = t.columns * t.window_width;
    t.walk(begin, end, [&](int64_t in, int64_t out, int64_t windows) {
      winners(g, y, grad + out, chosen + out, t, k, windows);
      if (sums) return add(sums, y, g, chosen + out, channels, k, windows);
      t.with_area([&](auto area) {
        spread(dx + in, x + in, g, chosen + out, t, k, windows, t.window_width * channels, area);
      });
    });
    if (sums || (covered == t.width && t.rows * t.window_height == t.height)) return;

    // Pixels beyond the last windows are windows of one element and no gradient.
    std::fill_n(g, t.room(), 0.f);
    const int64_t lines = t.images * t.height;
    for (int64_t line = lines * begin / t.count(); line < lines * end / t.count(); ++line) {
      const bool pooled = line % t.height < t.rows * t.window_height;
      for (int64_t column = pooled ? covered : 0; column < t.width; column += t.stretch) {
        const int64_t at = (line * t.width + column) * channels;
        spread(dx + at, x + at, g, x + at, t, k, std::min(t.stretch, t.width - column), channels,
               1);
      }
    }
  }
};

// A NaN that wins no window still reaches the parameters' gradients. The batch's own statistics
// would carry it there; given ones do not.
void add_losers(std::vector<double>& sums, const Tiles& t, const Plan& moments, std::byte* input) {
  const Buffer mean(t.channels * 4), variance(t.channels * 4);
  moments.run(std::array{mean.data(), variance.data(), input}.data(), nullptr);
  for (int64_t c = 0; c < t.channels; ++c) {
    if (std::isnan(mean.data<float>()[c])) sums[c] += t.gradient_of_nan;
    sums[t.channels + c] += 0 * mean.data<float>()[c];
  }
}

}  // namespace

Plan norm_pool(const Layout& input, const NormPool& settings) {
  const Tiles t(input, settings);
  const auto run = with_lanes<Forward>(input.dtype, t.lanes);
  return {"loop:norm_pool", [=](Data data, const double*) {
            const Coefficients k(t.channels, t.channels, t.eps, data + 3);
            parallel_for(t.count(), t.threads,
                         [&](int64_t begin, int64_t end) { run(t, k, data, begin, end); });
          }};
}

Plan norm_pool_gradient(const Layout& input, const NormPool& settings) {
  const Tiles t(input, settings);
  const auto run = with_lanes<Backward>(input.dtype, t.lanes);
  const Plan moments = channel_moments(input);
  return {"loop:norm_pool", [=](Data data, const double*) {
            Coefficients k(t.channels, t.channels, t.eps, data + 6);
            if (t.batch_statistics || data[1] || data[2]) {
              auto sums = channel_sums(input, t.count(), t.threads,
                                       [&](auto... share) { run(t, k, data, share...); });
              if (!t.batch_statistics) add_losers(sums, t, moments, data[5]);
              k.take_sums(sums, input.numel() / t.channels, data + 1);
            }
            parallel_for(t.count(), t.threads,
                         [&](int64_t begin, int64_t end) { run(t, k, data, nullptr, begin, end); });
          }};
}

}  // namespace tinydnn::loops
