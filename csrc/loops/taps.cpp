// The tables of taps are made at each run, so that a plan for a long sequence holds no memory.
#include "loops/taps.h"

#include <cmath>
#include <numbers>

#include "core/threads.h"
#include "loops/cubic.h"
#include "loops/vector.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

template <class T>
struct Table {
  // An element takes the inputs from `begin` to `end`, with the weights from `first_weight` on.
  struct Entry {
    int64_t begin, end, first_weight;
    T divisor;
  };
  std::vector<Entry> entries;
  std::vector<T> weights;
  int64_t step = 1;
};

// Rounding decides between two neighbours, so every step rounds where PyTorch's does.
template <class Real>
int64_t nearest(const Taps& taps, int64_t i) {
  double centre = (double(i) + (taps.kind == Taps::Nearest ? 0 : 0.5)) * taps.step;
  if (taps.kind == Taps::NearestExactRounded) centre = Real(std::max(centre - 0.5, 0.)) + 0.5;
  return int64_t(float(centre));
}

// Appends the weights of the four neighbours of `place`. Those past an edge count as the edge.
template <class T, class Real>
typename Table<T>::Entry cubic_entry(std::vector<T>& weights, Real place, int64_t last) {
  const int64_t low = std::min(int64_t(std::floor(place)), last), first = std::ssize(weights);
  const Real share = std::clamp(place - Real(low), Real(0), Real(1));
  auto inside = [last](int64_t i) { return std::clamp<int64_t>(i, 0, last); };
  const int64_t begin = inside(low - 1), end = inside(low + 2) + 1;
  weights.resize(first + end - begin);
  for (int k = -1; k <= 2; ++k)
    weights[first + inside(low + k) - begin] += T(cubic(std::abs(share - Real(k))));
  return {begin, end, first, 1};
}

template <class Real>
Real filter(Taps::Kind kind, Real x) {
  if (kind == Taps::AntialiasedLinear) return 1 - x;
  if (kind == Taps::AntialiasedCubic) return cubic(x, Real(-0.5));
  const Real angle = x * std::numbers::pi_v<Real>;
  return x == 0 ? 1 : 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle);
}

// Appends the weights of all that the filter covers inside the image, scaled to add up to 1.
template <class T, class Real>
typename Table<T>::Entry filter_entry(std::vector<T>& weights, const Taps& taps, int64_t i,
                                      int64_t length) {
  const Real radius = Real(1 + taps.kind - Taps::AntialiasedLinear), step = Real(taps.step);
  const Real width = std::max(step, Real(1)), centre = step * (Real(i) + Real(0.5));
  auto edge = [&](Real side) {
    return std::clamp<int64_t>(int64_t(centre + side * width + Real(0.5)), 0, length);
  };
  const int64_t begin = edge(-radius), end = edge(radius), first = std::ssize(weights);
  Real total = 0;
  for (int64_t at = begin; at < end; ++at) {
    const Real distance = std::abs(Real(at) - centre + Real(0.5)) / width;
    const Real weight = distance < radius ? filter(taps.kind, distance) : 0;
    weights.push_back(T(weight)), total += weight;
  }
  for (size_t k = first; total != 0 && k < weights.size(); ++k) weights[k] = T(weights[k] / total);
  return {begin, end, first, 1};
}

template <class T>
Table<T> table_of(const Taps& taps, int64_t length, int64_t count) {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const int64_t last = length - 1;
  Table<T> table{std::vector<typename Table<T>::Entry>(count), {}, taps.dilation};
  int64_t longest = 0;
  for (int64_t i = 0; i < count; ++i) {
    auto& entry = table.entries[i];
    if (taps.kind >= Taps::AntialiasedLinear) {
      entry = filter_entry<T, Real>(table.weights, taps, i, length);
      continue;
    }
    if (taps.kind >= Taps::Linear) {
      const Real exact =
          taps.kind == Taps::Linear || taps.kind == Taps::Cubic
              ? (Real(i) + Real(0.5)) * Real(taps.step) - Real(0.5)
              : Real(i) * Real(double(last) / double(std::max<int64_t>(count - 1, 1)));
      if (taps.kind >= Taps::Cubic) {
        entry = cubic_entry(table.weights, exact, last);
        continue;
      }
      const Real place = std::max(exact, Real(0));
      const int64_t low = std::min(int64_t(place), last);
      const Real share = low < last ? place - Real(low) : 0;
      entry = {low, std::min(low + 2, length), 2 * i, 1};
      table.weights.insert(table.weights.end(), {T(1 - share), T(share)});
      continue;
    }
    if (taps.kind >= Taps::Nearest) {
      entry.begin = std::min(nearest<Real>(taps, i), last), entry.end = entry.begin + 1;
    } else if (taps.kind == Taps::Adaptive) {
      entry.begin = i * length / count, entry.end = ceil_div((i + 1) * length, count);
    } else {
      const int64_t start = i * taps.stride - taps.padding;
      entry.begin = start >= 0 ? start : start + ceil_div(-start, taps.dilation) * taps.dilation;
      entry.end = std::min(start + (taps.size - 1) * taps.dilation + 1, length);
    }
    entry.divisor = T(taps.kind == Taps::PaddedWindow ? taps.size : entry.end - entry.begin);
    longest = std::max(longest, entry.end - entry.begin);
  }
  if (taps.kind < Taps::Linear) table.weights.assign(longest, T(1));
  return table;
}

// The entries that take one input are consecutive, because windows only move forward.
template <class T>
Table<T> transpose_of(const Taps& taps, int64_t length, int64_t count) {
  const Table<T> forward = table_of<T>(taps, length, count);
  const bool uniform = taps.kind < Taps::Linear;
  Table<T> table;
  table.entries.reserve(length);
  if (uniform)
    for (const auto& entry : forward.entries) table.weights.push_back(1 / entry.divisor);
  for (int64_t at = 0, begin = 0, end = 0; at < length; ++at) {
    while (end < count && forward.entries[end].begin <= at) ++end;
    while (begin < end && forward.entries[begin].end <= at) ++begin;
    table.entries.push_back({begin, end, uniform ? begin : std::ssize(table.weights), 1});
    for (int64_t i = begin; !uniform && i < end; ++i)
      table.weights.push_back(
          forward.weights[forward.entries[i].first_weight + at - forward.entries[i].begin]);
  }
  return table;
}

template <class T>
struct Images {
  Table<T> down, across;
  T* out;
  int64_t* places;
  const T* in;
  int64_t channels, height, width;  // of the input
};

// Calls `Pixel::run` for each vector of channels of the result's pixels from `begin` to `end`. The
// last vector overlaps its neighbour.
template <template <class, int> class Pixel, class T, int N>
void walk(const Images<T>& p, int64_t begin, int64_t end) {
  const int64_t rows = std::ssize(p.down.entries), columns = std::ssize(p.across.entries);
  const int64_t channels = p.channels;
  for (int64_t row = begin / columns; row * columns < end; ++row) {
    const T* image = p.in + row / rows * p.height * p.width * channels;
    const auto down = p.down.entries[row % rows];
    for (int64_t pixel = std::max(begin, row * columns); pixel < std::min(end, (row + 1) * columns);
         ++pixel)
      for (int64_t next = 0; next < channels; next += N) {
        const int64_t c = std::min(next, channels - N);
        Pixel<T, N>::run(p, pixel * channels + c, image + c, down,
                         p.across.entries[pixel - row * columns]);
      }
  }
}

template <class T, int N>
struct Mix {
  using Vector = typename VectorOf<T, N>::Type;
  using InMemory = typename VectorOf<T, N>::Unaligned;

  static void run(const Images<T>& p, int64_t at, const T* image, auto down, auto across) {
    // Adding to -0 changes no value, not even a zero's sign.
    const bool any = down.begin < down.end && across.begin < across.end;
    Vector total = any ? -Vector{} : Vector{};
    const T* row_weight = p.down.weights.data() + down.first_weight;
    for (int64_t y = down.begin; any && y < down.end; ++y) {
      Vector sum = -Vector{};
      const T* weight = p.across.weights.data() + across.first_weight;
      for (int64_t x = across.begin; x < across.end; ++x)
        sum +=
            *weight++ * *reinterpret_cast<const InMemory*>(image + (y * p.width + x) * p.channels);
      total += *row_weight++ * sum;
    }
    const T divisor = down.divisor * across.divisor;
    if (divisor != 1) total /= divisor;
    *reinterpret_cast<InMemory*>(p.out + at) = total;
  }
};

template <class T, int N>
struct Largest {
  using Place = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

  // As in PyTorch, it finds the first of equal numbers, and the last NaN. The lanes are spelled
  // out, since GCC 12 makes scalar code of selections between AVX-512's vectors.
  static void run(const Images<T>& p, int64_t at, const T* image, auto down, auto across) {
    const bool any = down.begin < down.end && across.begin < across.end;
    T best[N];
    Place found[N];
    std::fill_n(best, N, -T(INFINITY));
    std::fill_n(found, N, Place(any ? down.begin * p.width + across.begin : -1));
    for (int64_t y = down.begin; y < down.end; y += p.down.step)
      for (int64_t x = across.begin; x < across.end; x += p.across.step) {
        const T* value = image + (y * p.width + x) * p.channels;
        const Place place = Place(y * p.width + x);
#pragma omp simd
        for (int i = 0; i < N; ++i) {
          const bool takes = (value[i] > best[i]) | (value[i] != value[i]);
          found[i] = takes ? place : found[i];
          best[i] = takes ? value[i] : best[i];
        }
      }
#pragma omp simd
    for (int i = 0; i < N; ++i) p.out[at + i] = best[i], p.places[at + i] = found[i];
  }
};

template <template <class, int> class Pixel, class T>
Plan plan(const Layout& out, const Layout& in, const ImageTaps& taps, bool transposed, int input) {
  constexpr int kLanes = 16 / sizeof(T);
  const int64_t channels = in.shape[1], pixels = out.numel() / channels;
  auto loop =
      vectorised<walk<Pixel, T, kLanes>, walk<Pixel, T, 2 * kLanes>, walk<Pixel, T, 4 * kLanes>>();
  if (channels * int64_t(sizeof(T)) < vector_bytes()) loop = vectorised<walk<Pixel, T, kLanes>>();
  if (channels < kLanes) loop = vectorised<walk<Pixel, T, 1>>();
  const int64_t overlap =
      ceil_div(taps[0].size, taps[0].stride) * ceil_div(taps[1].size, taps[1].stride);
  const int threads = threads_for((out.numel() + in.numel()) * std::min<int64_t>(overlap, 64));
  return {"loop:taps", [=](Data data, const double*) {
            auto table = [&](int axis) {
              const int64_t from = in.shape[2 + axis], to = out.shape[2 + axis];
              return transposed ? transpose_of<T>(taps[axis], to, from)
                                : table_of<T>(taps[axis], from, to);
            };
            const Images<T> images{
                table(0),           table(1), as<T>(data[0]), as<int64_t>(data[1]),
                as<T>(data[input]), channels, in.shape[2],    in.shape[3]};
            parallel_for(pixels, threads,
                         [&](int64_t begin, int64_t end) { loop(images, begin, end); });
          }};
}

}  // namespace

Plan mix_taps(const Layout& out, const Layout& in, const ImageTaps& taps, bool transposed) {
  return with_compute_type(in.dtype,
                           [&]<class T>() { return plan<Mix, T>(out, in, taps, transposed, 1); });
}

Plan largest_tap(const Layout& out, const Layout& in, const ImageTaps& taps) {
  return (in.dtype == DType::Float32 ? plan<Largest, float> : plan<Largest, double>)(out, in, taps,
                                                                                     false, 2);
}

}  // namespace tinydnn::loops
