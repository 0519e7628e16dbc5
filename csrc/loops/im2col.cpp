// A row of the window matrix holds all that one pixel of the result sees. The products with it
// vectorise over taps and channels together, so neither a stride nor few channels waste any lanes.
#include "loops/im2col.h"

#include <numeric>

#include "loops/lanes.h"
#include "loops/tiles.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kPixels = 96;  // the most rows of the window matrix that exist at a time
// Each block of pixels passes over all the weights, so those must stay in a core's cache.
constexpr int64_t kMostWeights = 1 << 17;
constexpr int64_t kFewestFilters = 5;  // to repay moving each window

// Some rows of each input image.
struct Band {
  int64_t begin, end;
};

struct WindowMatrix {
  Dims result, input;
  Windows windows;
  int64_t filters = result[1], channels = input[1], per_image = result[2] * result[3];
  int64_t columns = channels * windows.size[0] * windows.size[1], pitch = odd_lines(columns);
  int threads = threads_for(result[0] * per_image * columns * (2 + filters / 16) / 2);
  Tiles<float> tiles = Tiles<float>::for_this_cpu();

  // Calls `visit(place in the matrix, place in the input, length)` for each run of elements that
  // are adjacent in both, in `count` rows from pixel `first`. Before that, it calls `clipped(row)`
  // for a window that reaches beyond the band.
  void each_run(int64_t first, int64_t count, Band band, const auto& clipped,
                const auto& visit) const {
    const int64_t height = input[2], width = input[3], depth = channels, row_pitch = pitch;
    const int64_t down = windows.size[0], across = windows.size[1];
    const int64_t gap_y = windows.dilation[0], gap_x = windows.dilation[1];
    const int64_t stride = windows.stride[1], padding = windows.padding[1];
    // Successive windows do not overlap, because a load that overlaps a recent store stalls.
    const int64_t hop = ceil_div(across, stride);
    for (int64_t row = 0, pixels; row < count; row += pixels) {
      const int64_t line = (first + row) / result[3], x = (first + row) % result[3];
      const int64_t top = line % result[2] * windows.stride[0] - windows.padding[0];
      const int64_t start = (line / result[2] * height + top) * width;
      const auto [i0, i1] = inside(top - band.begin, down, gap_y, band.end - band.begin);
      pixels = std::min(count - row, result[3] - x);
      for (int64_t phase = 0; phase < hop; ++phase)
        for (int64_t p = phase; p < pixels; p += hop) {
          const int64_t left = (x + p) * stride - padding;
          const auto [j0, j1] = inside(left, across, gap_x, width);
          if (i1 - i0 < down || j1 - j0 < across) clipped(row + p);
          const int64_t taps = gap_x == 1 ? j1 - j0 : 1;
          for (int64_t j = j0; j < j1; j += taps)
            for (int64_t i = i0; i < i1; ++i)
              visit((row + p) * row_pitch + (i * across + j) * depth,
                    (start + i * gap_y * width + left + j * gap_x) * depth, taps * depth);
        }
    }
  }

  // The rows of the result whose windows may reach into a band.
  Band reaching(Band band) const {
    const int64_t stride = windows.stride[0], padding = windows.padding[0];
    const int64_t below = (windows.size[0] - 1) * windows.dilation[0];
    auto row = [&](int64_t top) {
      return std::clamp<int64_t>(ceil_div(top + padding, stride), 0, result[2]);
    };
    return {row(band.begin - below), row(band.end)};
  }

  // The range of taps that fall within an axis of the input.
  static std::pair<int64_t, int64_t> inside(int64_t start, int64_t taps, int64_t gap,
                                            int64_t size) {
    int64_t first = 0;
    while (first < taps && start + first * gap < 0) ++first;
    while (taps > first && start + (taps - 1) * gap >= size) --taps;
    return {first, taps};
  }
};

// to[:n] = from[:n], or += with `Add`. Runs are short, so the compiler's own tail is too slow.
template <int N, bool Add>
void move(float* to, const float* from, int64_t n) {
  using L = Lanes<N>;
  for (; n >= N; n -= N, to += N, from += N)
    L::store(to, Add ? L::load(to) + L::load(from) : L::load(from));
  if constexpr (N > 1)
    if (n) move<N / 2, Add>(to, from, n);
}

// Takes the images from `begin` to `end`. Only of a single one may the band be a part.
template <class, int N>
struct InputGradient {
  static void run(const WindowMatrix& w, Data data, const float* bias, Band band, int64_t begin,
                  int64_t end) {
    const Scratch scratch((kPixels + w.filters) * w.pitch * 4);
    float *matrix = scratch.data<float>(), *out = as<float>(data[0]);
    const Matrix<float> weight{matrix + kPixels * w.pitch, w.pitch};
    w.tiles.pack(weight, {as<float>(data[2]), w.columns}, w.filters, w.columns);
    const int64_t line = w.input[3] * w.channels, size = (band.end - band.begin) * line;
    auto clear = [&](int64_t image) {
      float* to = out + (image * w.input[2] + band.begin) * line;
      if (!bias) return void(std::fill_n(to, size, 0.f));
      for (int64_t i = 0; i < line; i += w.channels) move<N, false>(to + i, bias, w.channels);
      for (int64_t i = line; i < size; i += line) std::copy_n(to, line, to + i);
    };
    const Band rows = w.reaching(band);
    const int64_t last = (end - 1) * w.per_image + rows.end * w.result[3];
    int64_t cleared = begin;
    for (int64_t first = begin * w.per_image + rows.begin * w.result[3]; first < last;
         first += kPixels) {
      const int64_t count = std::min(kPixels, last - first);
      w.tiles.multiply({matrix, w.pitch}, {}, {as<float>(data[1]) + first * w.filters, w.filters},
                       weight, count, w.columns, w.filters);
      while (cleared * w.per_image < first + count) clear(cleared++);
      w.each_run(
          first, count, band, [](int64_t) {},
          [=](int64_t from, int64_t to, int64_t n) { move<N, true>(out + to, matrix + from, n); });
    }
    while (cleared < end) clear(cleared++);
  }
};

template <class, int N>
struct WeightGradient {
  static void run(const WindowMatrix& w, Data data, float* sums, int64_t begin, int64_t end) {
    const Scratch scratch(kPixels * w.pitch * 4);
    float *matrix = scratch.data<float>(), *in = as<float>(data[2]);
    std::fill_n(matrix, kPixels * w.pitch, 0.f);
    const Matrix<float> total{sums, w.pitch};
    for (int64_t first = begin; first < end; first += kPixels) {
      const int64_t count = std::min(kPixels, end - first);
      w.each_run(
          first, count, {0, w.input[2]},
          [&](int64_t row) { std::fill_n(matrix + row * w.pitch, w.columns, 0.f); },
          [=](int64_t to, int64_t from, int64_t n) { move<N, false>(matrix + to, in + from, n); });
      w.tiles.multiply(total, first == begin ? Matrix<float>{} : total,
                       {as<float>(data[1]) + first * w.filters, 1, w.filters}, {matrix, w.pitch},
                       w.filters, w.columns, count);
    }
  }
};

void add_shares(float* __restrict total, const float* shares, int64_t count, int64_t gap,
                int64_t n) {
  std::copy_n(shares, n, total);
  for (int64_t share = 1; share < count; ++share)
    for (int64_t i = 0; i < n; ++i) total[i] += shares[share * gap + i];
}

}  // namespace

std::optional<Plan> col2im_input_gradient(const Layout& result, const Layout& input,
                                          const Windows& windows, bool bias) {
  const WindowMatrix w{result.shape, input.shape, windows};
  const int64_t images = input.shape[0];
  const bool strided = windows.stride[0] * windows.stride[1] > 1;
  const bool narrow = w.channels < w.tiles.lanes && w.filters >= kFewestFilters;
  // oneDNN vectorises over channels, so with very few of them it is slower than a cache miss.
  const bool very_narrow = narrow && 2 * w.channels <= w.tiles.lanes;
  if (!(strided || narrow) || w.filters * w.pitch > (very_narrow ? 32 : 1) * kMostWeights)
    return std::nullopt;
  // Windows overlap, so each thread takes whole images if there are enough. Otherwise it takes
  // bands, and the windows that reach into two of those are computed twice.
  const bool enough = 4 * images >= 3 * ceil_div(images, w.threads) * w.threads;
  const int64_t cuts = w.threads / std::gcd(images, w.threads), height = input.shape[2];
  const int64_t shared = (windows.size[0] - 1) * windows.dilation[0] + 1 - windows.stride[0];
  const bool low = height < cuts * std::max<int64_t>(4 * shared, 2 * windows.stride[0]);
  if (!enough && low && !very_narrow) return std::nullopt;
  const bool whole = enough || low;
  const int64_t bands = whole ? 1 : cuts;
  const auto run = with_lanes<InputGradient, float>(int(w.tiles.lanes));
  return Plan{"loop:col2im", [=](Data data, const double*) {
                const float* start = bias ? as<float>(data[3]) : nullptr;
                parallel_for(images * bands, w.threads, [&](int64_t i, int64_t end) {
                  if (whole) return run(w, data, start, {0, height}, i, end);
                  for (; i < end; ++i) {
                    const Band band{height * (i % bands) / bands, height * (i % bands + 1) / bands};
                    run(w, data, start, band, i / bands, i / bands + 1);
                  }
                });
              }};
}

std::optional<Plan> im2col_weight_gradient(const Layout& result, const Layout& input,
                                           const Windows& windows) {
  const WindowMatrix w{result.shape, input.shape, windows};
  const int64_t pixels = result.shape[0] * w.per_image, size = w.filters * w.pitch;
  // Each thread has a whole gradient of its own, which takes many pixels to repay.
  if (w.filters < kFewestFilters || size > kMostWeights || pixels < 2 * kPixels * w.threads)
    return std::nullopt;
  const auto run = with_lanes<WeightGradient, float>(int(w.tiles.lanes));
  return Plan{"loop:im2col", [=, add = vectorised<add_shares>()](Data data, const double*) {
                const Buffer buffer(w.threads * size * 4);
                float *total = as<float>(data[0]), *shares = buffer.data<float>();
                parallel_for(w.threads, w.threads, [&](int64_t i, int64_t end) {
                  for (; i < end; ++i)
                    run(w, data, shares + i * size, pixels * i / w.threads,
                        pixels * (i + 1) / w.threads);
                });
                parallel_for(w.filters, threads_for(w.threads * size), [&](int64_t i, int64_t end) {
                  for (; i < end; ++i)
                    add(total + i * w.columns, shares + i * w.pitch, w.threads, size, w.columns);
                });
              }};
}

}  // namespace tinydnn::loops
