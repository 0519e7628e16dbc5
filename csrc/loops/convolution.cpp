// Both are products with the matrix of all windows, which is never built. A patch of the input is
// copied into the cache with its padding, and there the element that a pixel of the result meets at
// a tap of the weight is `patch[places[pixel] + taps[tap]]`. The convolution sums over the taps,
// and the weight gradient over the pixels.
#include "loops/convolution.h"

#include "core/threads.h"
#include "loops/lanes.h"

namespace tinydnn::loops {
namespace {

constexpr int kRows = 6;               // by four vectors in 32 registers, or by two in 16
constexpr int64_t kPatchPixels = 256;  // of the result
constexpr int64_t kLine = 64;
constexpr int64_t kNarrowest = 8;  // fewer filters are padded to this many, a patch at a time
constexpr int64_t kMostWeights = 1 << 17, kFewestPixels = 100;

struct Patches {
  Layout result, input;
  Windows windows;
  int64_t rows, columns, down, across;  // a patch's pixels of the result; an image's patches
  int64_t planes, depth;                // the channels lie in planes, or else side by side
  int64_t height, width, size;          // of the copy
  int64_t tap_count;
  std::vector<int64_t> places, taps;  // with `kRows` to spare

  Patches(const Layout& result, const Layout& input, const Windows& w)
      : result(result), input(input), windows(w) {
    across = ceil_div(result.shape[3], kPatchPixels);
    columns = ceil_div(result.shape[3], across);
    down = across > 1 ? result.shape[2] : ceil_div(result.shape[2], kPatchPixels / columns);
    rows = ceil_div(result.shape[2], down);
    planes = input.is_contiguous() ? input.shape[1] : 1;
    depth = input.shape[1] / planes;
    height = (rows - 1) * w.stride[0] + (w.size[0] - 1) * w.dilation[0] + 1;
    width = (columns - 1) * w.stride[1] + (w.size[1] - 1) * w.dilation[1] + 1;
    size = planes * height * width * depth;
    for (int64_t i = 0; i < rows * columns; ++i)
      places.push_back((i / columns * w.stride[0] * width + i % columns * w.stride[1]) * depth);
    for (int64_t y = 0; y < w.size[0]; ++y)
      for (int64_t x = 0; x < w.size[1]; ++x)
        for (int64_t c = 0; c < input.shape[1]; ++c)
          taps.push_back((y * w.dilation[0] * width + x * w.dilation[1]) * depth +
                         (planes > 1 ? c * height * width : c));
    tap_count = std::ssize(taps);
    places.resize(places.size() + kRows);
    taps.resize(taps.size() + kRows, size);
  }

  int64_t count() const { return result.shape[0] * down * across; }
  int64_t filters() const { return std::max(result.shape[1], kNarrowest); }
  int threads() const {
    return threads_for(result.numel() / result.shape[1] * filters() * (1 + tap_count / 16));
  }
  // With wide gaps between the windows or their taps, most of the copy would go unread.
  bool suit() const {
    return 2 * result.shape[1] > kNarrowest && size <= 4 * rows * columns * tap_count;
  }

  // Copies a patch. Returns where its pixels start in the result, and how many they are.
  template <class T>
  std::pair<int64_t, int64_t> copy(float* to, const T* from, int64_t patch) const {
    const Dims &in = input.shape, &out = result.shape;
    const int64_t image = patch / across / down;
    const int64_t row = patch / across % down * rows, column = patch % across * columns;
    const int64_t top = row * windows.stride[0] - windows.padding[0];
    const int64_t left = column * windows.stride[1] - windows.padding[1];
    const int64_t skipped = std::max<int64_t>(-left, 0);
    const int64_t run = (std::min(width, in[3] - left) - skipped) * depth;
    std::fill_n(to, size, 0.f);
    for (int64_t plane = 0; plane < planes; ++plane) {
      for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + height, in[2]); ++y) {
        float* line = to + ((plane * height + y - top) * width + skipped) * depth;
        const T* source =
            from + (((image * planes + plane) * in[2] + y) * in[3] + left + skipped) * depth;
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < run; ++i) line[i] = cast<float>(source[i]);
      }
    }
    return {((image * out[2] + row) * out[3] + column) * out[1],
            std::min(rows, out[2] - row) * std::min(columns, out[3] - column)};
  }
};

// Copies `count` rows of `width` elements from one pitch to another.
template <class T>
void repitch(T* to, int64_t to_pitch, const T* from, int64_t from_pitch, int64_t count,
             int64_t width) {
  for (int64_t c = 0; c < width; ++c)
    for (int64_t i = 0; i < count; ++i) to[i * to_pitch + c] = from[i * from_pitch + c];
}

// Calls `take(row, v, c, sum)` with `bias[c:]` plus the sum over i of `patch[rows[row] + steps[i]]
// * matrix[i][c:]`, for `kRows` rows and for `Vectors` vectors v, from channel `first`. Each step
// also fetches a cache line from `ahead` on.
template <int N, int Vectors, class T, class Take>
void block(const float* patch, const int64_t* rows, const int64_t* steps, int64_t count,
           const T* matrix, const float* bias, int64_t channels, int64_t first, const Take& take,
           const char* ahead = nullptr) {
  using L = Lanes<N>;
  const int64_t last = L::start(first + (Vectors - 1) * N, channels);
  auto channel = [=](int v) { return v + 1 < Vectors ? first + v * N : last; };
  typename L::Floats sums[kRows][Vectors], line[Vectors] = {};
  const float* starts[kRows];
  for (int v = 0; bias && v < Vectors; ++v) line[v] = L::load(bias + channel(v));
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
    for (int v = 0; v < Vectors; ++v) sums[row][v] = line[v];
    starts[row] = patch + rows[row];
    asm("" : "+r"(starts[row]));  // or GCC adds the three terms anew for each load
  }
  for (const int64_t* step = steps; step < steps + count; ++step, matrix += channels) {
    if (ahead) __builtin_prefetch(ahead, 0, 2), ahead += kLine;
    for (int v = 0; v < Vectors; ++v) line[v] = L::load(matrix + channel(v));
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row)
      for (int v = 0; v < Vectors; ++v) sums[row][v] += starts[row][*step] * line[v];
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row)
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) take(row, v, channel(v), sums[row][v]);
}

// Calls `visit.operator()<Vectors>(first)` for blocks that cover the channels.
template <int N, int Vectors = vector_registers(4 * N) / 8, class Visit>
void blocks(int64_t channels, const Visit& visit, int64_t first = 0) {
  for (; first + (Vectors - 1) * N < channels; first += Vectors * N)
    visit.template operator()<Vectors>(first);
  if constexpr (Vectors > 1) blocks<N, Vectors - 1>(channels, visit, first);
}

template <class T, int N>
struct Forward {
  static void run(const Patches& p, Data data, int64_t begin, int64_t end) {
    using L = Lanes<N>;
    const Buffer buffer(p.size * 4);
    const int64_t channels = p.filters(), given = p.result.shape[1];
    const int64_t *places = p.places.data(), *taps = p.taps.data(), tap_count = p.tap_count;
    const float *weight = as<float>(data[2]), *bias = as<float>(data[3]);
    float* copy = buffer.data<float>();
    T wide[kPatchPixels * kNarrowest];
    std::vector<float> padded(given < channels ? (tap_count + 1) * channels : 0);
    if (given < channels) {
      repitch(&padded[channels], channels, weight, given, tap_count, given);
      if (bias) std::copy_n(bias, given, padded.data());
      weight = &padded[channels], bias = padded.data();
    }
    for (int64_t patch = begin; patch < end; ++patch) {
      const auto [offset, pixels] = p.copy(copy, as<T>(data[1]), patch);
      T* out = given < channels ? wide : as<T>(data[0]) + offset;
      for (int64_t pixel = 0; pixel < pixels; pixel += kRows, out += kRows * channels) {
        const int64_t rows = pixels - pixel;
        blocks<N>(channels, [=]<int Vectors>(int64_t first) {
          block<N, Vectors>(copy, places + pixel, taps, tap_count, weight, bias, channels, first,
                            [=](int row, int, int64_t c, auto sum) {
                              if (row < rows)
                                L::store(out + row * channels + c, L::template rounded<T>(sum));
                            });
        });
      }
      if (given < channels) repitch(as<T>(data[0]) + offset, given, wide, channels, pixels, given);
    }
  }
};

// Adds to `sums`, which has a row of whole vectors for each tap. The taps after the weight's point
// at ones, and so give the bias's gradient.
template <class T, int N>
struct WeightGradient {
  static void run(const Patches& p, Data data, float* sums, int64_t begin, int64_t end) {
    using L = Lanes<N>;
    const Buffer buffer(2 * p.size * 4);
    std::fill_n(buffer.data<float>() + p.size, p.size, 1.f);
    const int64_t channels = p.filters(), given = p.result.shape[1];
    const int64_t width = ceil_div(channels, N) * N;
    T wide[kPatchPixels * kNarrowest] = {};
    for (int64_t patch = begin; patch < end; ++patch) {
      const auto [offset, pixels] = p.copy(buffer.data<float>(), as<T>(data[3]), patch);
      // Blocks read a few channels of each pixel in bursts, which the hardware prefetcher misses.
      const T* grad = as<T>(data[2]) + offset;
      const char* next = reinterpret_cast<const char*>(grad + pixels * given);
      if (given < channels)
        repitch(wide, channels, std::exchange(grad, wide), given, pixels, given);
      int64_t fetched = 0;
      blocks<N>(channels, [&]<int Vectors>(int64_t first) {
        for (int64_t tap = 0; tap < p.tap_count + bool(data[1]); tap += kRows) {
          auto add = [&](int row, int v, int64_t, auto sum) {
            float* to = sums + (tap + row) * width + first + v * N;
            L::store(to, L::load(to) + sum);
          };
          block<N, Vectors>(
              buffer.data<float>(), &p.taps[tap], p.places.data(), pixels, grad, nullptr, channels,
              first, add,
              fetched < channels * int64_t(sizeof(T)) ? next + fetched * pixels : nullptr);
          fetched += kLine;
        }
      });
    }
  }
};

// One row of the gradient, from the shares' sums, which lie `gap` apart.
template <class, int N>
struct Total {
  static void run(float* out, int64_t channels, const float* sums, int64_t shares, int64_t gap) {
    using L = Lanes<N>;
    for (int64_t c = 0; c < channels; c += N) {
      typename L::Floats total = {};
      for (int64_t share = 0; share < shares; ++share) total += L::load(sums + share * gap + c);
      // The last vector overlaps the one before it, unless the channels were padded.
      if (channels >= kNarrowest)
        L::store(out + L::start(c, channels), total);
      else
        for (int64_t i = 0; i < std::min<int64_t>(N, channels - c); ++i) out[c + i] = total[i];
    }
  }
};

}  // namespace

Layout weight_layout(const Dims& shape) {
  return Layout::ordered(shape, DType::Float32, {2, 3, 1, 0});
}

std::optional<Plan> convolution(const Layout& result, const Layout& input, const Windows& windows) {
  if (input.shape[1] > kFewChannels) return std::nullopt;
  const Patches p(result, input, windows);
  if (!p.suit()) return std::nullopt;
  const auto run = with_lanes<Forward>(result.dtype, lanes_for(p.filters()));
  return Plan{"loop:convolution", [=, threads = p.threads()](Data data, const double*) {
                parallel_for(p.count(), threads,
                             [&](int64_t begin, int64_t end) { run(p, data, begin, end); });
              }};
}

std::optional<Plan> convolution_weight_gradient(const Layout& result, const Layout& input,
                                                const Windows& windows) {
  const Patches p(result, input, windows);
  if (!p.suit()) return std::nullopt;
  const int64_t channels = result.shape[1];
  const int lanes = lanes_for(p.filters()), threads = p.threads();
  // Each patch adds to its thread's whole gradient, which must stay in the cache and be worth the
  // visit. With many channels, oneDNN also wins where a block would be one vector wide.
  if (input.shape[1] > kFewChannels &&
      (p.tap_count * channels > kMostWeights || p.rows * p.columns < kFewestPixels ||
       p.count() < 2 * threads || channels <= lanes))
    return std::nullopt;
  const auto add = with_lanes<WeightGradient>(result.dtype, lanes);
  const auto total = with_lanes<Total, float>(lanes);
  const int64_t width = ceil_div(p.filters(), lanes) * lanes, gap = std::ssize(p.taps) * width;
  const int64_t shares = std::min<int64_t>(threads, p.count());
  return Plan{
      "loop:convolution", [=](Data data, const double*) {
        const Buffer buffer(shares * gap * 4);
        float* sums = buffer.data<float>();
        parallel_for(shares, threads, [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            std::fill_n(sums + i * gap, gap, 0.f);
            add(p, data, sums + i * gap, p.count() * i / shares, p.count() * (i + 1) / shares);
          }
        });
        parallel_for(p.tap_count, threads_for(shares * gap), [&](int64_t tap, int64_t end) {
          for (; tap < end; ++tap)
            total(as<float>(data[0]) + tap * channels, channels, sums + tap * width, shares, gap);
        });
        if (data[1]) total(as<float>(data[1]), channels, sums + p.tap_count * width, shares, gap);
      }};
}

}  // namespace tinydnn::loops
