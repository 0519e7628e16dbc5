// The packed parameters are the bias, the weights of the direct sum, and those of Winograd's method
// if the layer uses it. Each group's or phase's weights are a matrix in panels.
#include "loops/band_layer.h"

#include <cmath>

#include "loops/convolution.h"
#include "loops/winograd_tiles.h"

namespace tinydnn::loops::bands {
namespace {

using enum Layer::Method;
using winograd::kPoints;

constexpr int64_t kMostReach = 32;

Finish finish_for(const Formula* activation, Parameters parameters) {
  const std::string_view name = activation ? activation->name : "";
  if (name == "relu") return {Finish::Clamp, 0, INFINITY};
  if (name == "hardtanh") return {Finish::Clamp, float(parameters[0]), float(parameters[1])};
  return {name == "hardswish" ? Finish::Hardswish : Finish::None};
}

// Calls `visit(place, filter, i)` for each element of a matrix [depth, filters] in panels.
void each_weight(int64_t depth, int64_t filters, const auto& visit) {
  each_panel(filters, [&](int64_t first, int64_t width) {
    for (int64_t k = first; k < std::min(first + width, filters); ++k)
      for (int64_t i = 0; i < depth; ++i) visit(first * depth + i * width + k - first, k, i);
  });
}

// The matrices of a block of tiles, in which a tile is a row. Point p's input is matrix p + 1, and
// its result takes the place of matrix p, so that both together need little more cache than one.
struct Points {
  explicit Points(const Layer& layer)
      : pitch(layer.padded(std::max(layer.group_channels, layer.group_filters))),
        tiles(pitch <= 16 ? 16 : 24),
        gap(odd_lines(tiles * pitch)) {}

  int64_t pitch, tiles, gap;
};

// Computes two rows, and returns whether they are finite before the activation.
template <int N>
struct TwoRows {
  using L = Lanes<N>;
  using Floats = typename L::Floats;

  static bool run(const Layer& layer, const Target& to, Window from, const float* bias,
                  const float* weights, float* scratch) {
    const Points points(layer);
    const int64_t channels = layer.group_channels, filters = layer.group_filters;
    const int64_t wide = layer.padded(filters), tiles = ceil_div(to.columns.size(), 2);
    Floats differences = {};
    for (int64_t left = ceil_div(tiles, points.tiles), first = 0, n; left > 0; --left, first += n) {
      n = ceil_div(tiles - first, left);
      const bool square = N == 16 && channels == N && wide == N;
      const auto multiply = square ? Multiplier::square(n) : Multiplier::dense(n, wide, channels);
      for (int64_t group = 0; group < layer.groups; ++group) {
        transform_input(scratch + points.gap, points, from,
                        2 * first * from.pitch + group * channels, channels, n);
        for (int p = 0; p < kPoints; ++p) {
          const Run run{scratch + (p + 1) * points.gap, points.pitch, channels};
          multiply({{&run, 1},
                    weights + (group * kPoints + p) * channels * wide,
                    nullptr,
                    scratch + p * points.gap,
                    points.pitch});
        }
        differences += finish(layer, to, scratch, points, bias, group * filters, first, n);
      }
    }
    return winograd::all_zero<N>(differences);
  }

  static void transform_input(float* to, Points points, Window from, int64_t offset,
                              int64_t channels, int64_t n) {
    const float* rows[] = {from.rows[0], from.rows[1], from.rows[2], from.rows[3]};
    // Neighbouring tiles share two columns, so each column is transformed only once.
    for (int64_t c = 0; c < channels; c += N) {
      int64_t at = offset + c;
      auto column = [&] {
        const int64_t x = std::exchange(at, at + from.pitch);
        return winograd::kInput(L::load(rows[0] + x), L::load(rows[1] + x), L::load(rows[2] + x),
                                L::load(rows[3] + x));
      };
      auto first = column(), second = column();
      for (int64_t tile = 0; tile < n; ++tile) {
        const auto third = column(), fourth = column();
        float* out = to + tile * points.pitch + c;
        unrolled<4>([&]<int Y>() {
          const auto row = winograd::kInput(first[Y], second[Y], third[Y], fourth[Y]);
          unrolled<4>([&]<int X>() { winograd::put<N>(out + X * points.gap, row[X]); });
          out += 4 * points.gap;
          asm("" : "+r"(out));  // or GCC keeps all 16 addresses, on the stack
          first[Y] = third[Y], second[Y] = fourth[Y];
        });
      }
    }
  }

  static Floats finish(const Layer& layer, Target to, const float* from, Points points,
                       const float* bias, int64_t first_filter, int64_t first, int64_t n) {
    const Finish activation = layer.finish;
    const int64_t last_filter = first_filter + layer.group_filters;
    Floats differences = {};
    for (int64_t x = 2 * first; x < 2 * (first + n); x += 2, from += points.pitch)
      for (int64_t k = first_filter; k < last_filter; k += N) {
        const float* in = from + k - first_filter;
        asm("" : "+r"(in));
        const Floats shift = L::load(bias + k);
        Floats pixels[4];
        winograd::transform<4>(
            winograd::kResult, [&](int i) { return L::load(in + i * points.gap); },
            [&](int i, Floats value) { pixels[i] = value + shift; });
        const Floats sum = (pixels[0] + pixels[1]) + (pixels[2] + pixels[3]);
        differences += sum - sum;
        activation.apply<N>(pixels);
        unrolled<4>([&]<int I>() {
          if (to.rows[I / 2] && x + I % 2 < to.columns.size())
            store_lanes<N>(to.rows[I / 2] + (x + I % 2) * to.pitch + k, pixels[I], to.filters - k);
        });
      }
    return differences;
  }
};

}  // namespace

Layer::Layer(const Convolution& convolution, int64_t channels)
    : Convolution(convolution), channels(channels), finish(finish_for(activation, parameters)) {
  const bool plain_3x3 = size == Pair{3, 3} && stride == Pair{1, 1} && dilation == Pair{1, 1};
  method = transposed                                              ? Transposed
           : groups > 1 && groups == channels && groups == filters ? Depthwise
           : plain_3x3 && group_channels >= 16                     ? Winograd
                                                                   : Direct;
  rows_at_once = method == Winograd ? 2 : 1;
}

bool Layer::is_fit() const {
  for (int axis : {0, 1}) {
    const int64_t reach = (size[axis] - 1) * dilation[axis] + 1;
    // Every window must meet the image.
    if (reach > kMostReach || stride[axis] > kMostReach || padding_before[axis] < 0 ||
        std::max(padding_before[axis], padding_after[axis]) >= reach)
      return false;
  }
  if (transposed)
    return groups == 1 && stride == size && dilation == Pair{1, 1} && padding_before == Pair{} &&
           padding_after == Pair{};
  // The window matrix serves a few filters better, and so does Winograd's method a large kernel.
  const bool few_filters = filters <= kFewChannels && taps > 1 && channels >= 8;
  const bool large =
      std::max(size[0] / stride[0], size[1] / stride[1]) > 3 && dilation == Pair{1, 1};
  if (groups == 1) return !few_filters && !(large && std::min(channels, filters) >= 16);
  return method == Depthwise || !(group_channels % lanes || group_filters % lanes);
}

bool Layer::is_pointwise() const { return method == Direct && taps == 1 && groups == 1; }

Range Layer::needs(int axis, Range wanted) const {
  if (transposed) return {wanted.begin / stride[axis], ceil_div(wanted.end, stride[axis])};
  if (method == Winograd) wanted.end += wanted.size() % 2;
  const int64_t last = (wanted.end - 1) * stride[axis] + (size[axis] - 1) * dilation[axis];
  return {wanted.begin * stride[axis] - padding_before[axis], last + 1 - padding_before[axis]};
}

double Layer::cost() const {
  // Transforms, stores and the loads of a depthwise layer take time too.
  const int64_t terms = method == Winograd    ? 4 * group_channels + 24
                        : method == Depthwise ? 2 * taps
                                              : depth;
  return double(padded(filters) * (terms + 4));
}

int64_t Layer::direct_size() const { return phases * padded(filters) * depth; }

int64_t Layer::winograd_size() const {
  return method == Winograd ? kPoints * group_channels * padded(filters) : 0;
}

int64_t Layer::scratch_size() const {
  return method == Winograd ? (kPoints + 1) * Points(*this).gap : 0;
}

void Layer::pack(float* packed, const float* given) const {
  std::fill_n(packed, packed_size(), 0.f);
  std::copy_n(given + given_size() - filters, filters, packed);
  float *direct = packed + padded(filters), *transformed = direct + direct_size();
  if (method == Depthwise) {
    for (int64_t k = 0; k < filters; ++k)
      for (int64_t tap = 0; tap < taps; ++tap)
        direct[(k / lanes * taps + tap) * lanes + k % lanes] = given[k * taps + tap];
    return;
  }
  const int64_t wide = padded(group_filters);
  for (int64_t part = 0; part < groups * phases; ++part, direct += depth * wide)
    each_weight(depth, group_filters, [&](int64_t place, int64_t k, int64_t i) {
      direct[place] = transposed ? given[(i * filters + k) * taps + part]
                                 : given[(part * group_filters + k) * depth +
                                         i % group_channels * taps + i / group_channels];
    });
  const int64_t gap = group_channels * wide;
  for (int64_t group = 0; method == Winograd && group < groups; ++group)
    each_weight(group_channels, group_filters, [&](int64_t place, int64_t k, int64_t c) {
      const float* filter = given + (group * group_filters + k) * depth + c * taps;
      winograd::transform<3>(
          winograd::kFilter, [&](int i) { return filter[i]; },
          [&](int p, float value) { transformed[(group * kPoints + p) * gap + place] = value; });
    });
}

void Layer::compute(const Target& to, std::span<const Run> from, const float* packed) const {
  Multiplier::dense(to.columns.size(), to.filters,
                    depth)({from, packed + padded(filters), packed, to.rows[0], to.pitch, finish});
}

void Layer::directly(const Target& to, int row, Window from, const float* packed) const {
  // Where the pixels have no gaps between them, a row of the kernel is one run.
  const bool joined = groups == 1 && dilation[1] == 1 && from.pitch == channels;
  SmallVector<Run, 49> runs;
  for (int64_t i = 0; i < size[0]; ++i)
    for (int64_t j = 0; j < (joined ? 1 : size[1]); ++j)
      runs.push_back({from.rows[row + i * dilation[0]] + j * dilation[1] * from.pitch,
                      stride[1] * from.pitch, group_channels * (joined ? size[1] : 1)});
  Product product{
      {runs.begin(), runs.end()}, packed + padded(filters), packed, to.rows[row], to.pitch, finish};
  if (method == Depthwise) return Multiplier::depthwise(to.columns.size(), to.filters)(product);
  const auto multiply =
      Multiplier::dense(to.columns.size(), groups > 1 ? group_filters : to.filters, depth);
  for (int64_t group = 0; group < groups; ++group) {
    multiply(product);
    for (Run& run : runs) run.data += group_channels;
    product.weights += depth * group_filters;
    product.bias += group_filters, product.out += group_filters;
  }
}

void Layer::compute(const Target& to, Window from, const float* packed, float* scratch) const {
  const float* direct = packed + padded(filters);
  if (transposed) {
    const auto [begin, end] = to.columns;
    for (int64_t x = begin, hop = stride[1]; x < std::min(begin + hop, end); ++x) {
      const Run run{from.rows[0] + (x / hop - begin / hop) * from.pitch, from.pitch, channels};
      const int64_t phase = to.y % stride[0] * hop + x % hop;
      Multiplier::dense(ceil_div(end - x, hop), to.filters,
                        depth)({{&run, 1},
                                direct + phase * depth * padded(filters),
                                packed,
                                to.rows[0] + (x - begin) * to.pitch,
                                hop * to.pitch,
                                finish});
    }
    return;
  }
  // Winograd's method would turn an infinity into NaN, so the direct sum then does the rows again.
  if (method == Winograd &&
      for_this_cpu<TwoRows>()(*this, to, from, packed, direct + direct_size(), scratch))
    return;
  for (int row = 0; row < rows_at_once && to.rows[row]; ++row) directly(to, row, from, packed);
}

}  // namespace tinydnn::loops::bands
