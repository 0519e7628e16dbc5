// There is a loop for every height of tile, so a row of any length is cut into nearly equal tiles.
#include "loops/band_products.h"

#include "core/threads.h"

namespace tinydnn::loops::bands {
namespace {

using Pass = Multiplier::Pass;
using Loop = decltype(Pass::loop);

template <int N, int Rows, int Vectors>
struct Tile {
  using L = Lanes<N>;
  using Floats = typename L::Floats;
  using Sums = Floats[Rows * Vectors];

  static void start(Sums& sums, const float* bias, int64_t first) {
    unrolled<Vectors>([&]<int J>() {
      const Floats value = bias ? L::load(bias + first + J * N) : Floats{};
      unrolled<Rows>([&]<int I>() { sums[I * Vectors + J] = value; });
    });
  }

  static void store(Sums& sums, float* out, int64_t pitch, int64_t filters) {
    unrolled<Rows>([&]<int I>() {
      unrolled<Vectors - 1>([&]<int J>() { L::store(out + J * N, sums[I * Vectors + J]); });
      store_lanes<N>(out + (Vectors - 1) * N, sums[I * Vectors + Vectors - 1],
                     filters - (Vectors - 1) * N);
      out += pitch;
    });
  }

  static void dense(const Product& p, const Pass& pass) {
    for (int64_t pixel = pass.begin; pixel < pass.end; pixel += Rows) {
      Sums sums;
      start(sums, p.bias, pass.first);
      const float* weights = p.weights + pass.skipped_weights;
      for (const Run& run : p.runs) {
        const int64_t step = run.step;
        const float *in = run.data + pixel * step, *end = in + run.length;
        do {
          Floats across[Vectors];
          unrolled<Vectors>([&]<int J>() { across[J] = L::load(weights + J * N); });
          unrolled<Rows>([&]<int I>() {
            unrolled<Vectors>([&]<int J>() { sums[I * Vectors + J] += in[I * step] * across[J]; });
          });
          weights += Vectors * N;
        } while (++in != end);
      }
      p.finish.apply<N>(sums);
      store(sums, p.out + pixel * p.pitch + pass.first, p.pitch, pass.filters);
    }
  }

  // With one vector of filters, every product has a load of its own. Known offsets make those
  // cheap.
  static void square(const Product& p, const Pass& pass) {
    const float *in = p.runs[0].data + pass.begin * N, *weights = p.weights;
    float* out = p.out + pass.begin * N;
    for (int64_t left = pass.end - pass.begin; left > 0; left -= Rows) {
      Sums sums;
      unrolled<N>([&]<int K>() {
        const Floats weight = L::load(weights + K * N);
        unrolled<Rows>(
            [&]<int I>() { sums[I] = K ? sums[I] + in[I * N + K] * weight : in[I * N] * weight; });
      });
      store(sums, out, N, N);
      in += Rows * N, out += Rows * N;
    }
  }

  static void depthwise(const Product& p, const Pass& pass) {
    const int64_t step = p.runs[0].step;
    for (int64_t pixel = pass.begin; pixel < pass.end; pixel += Rows) {
      const float* weights = p.weights;
      for (int64_t c = 0; c < pass.filters; c += N) {
        Sums sums;
        start(sums, p.bias, c);
        for (const Run& tap : p.runs) {
          const Floats weight = L::load(weights);
          const float* in = tap.data + pixel * step + c;
          asm("" : "+r"(in));  // or GCC keeps an offset for each row, and runs out of registers
          unrolled<Rows>([&]<int I>() { sums[I] += L::load(in + I * step) * weight; });
          weights += N;
        }
        p.finish.apply<N>(sums);
        store(sums, p.out + pixel * p.pitch + c, p.pitch, pass.filters - c);
      }
    }
  }
};

// The loops that `body<Rows>()` names, for tiles of one row, two rows, and so on.
template <int N, int MostRows, class Body>
std::span<const Loop> by_height(Body) {
  static constexpr auto loops = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{compiled_for<4 * N, Body{}.template operator()<I + 1>()>()...};
  }(std::make_integer_sequence<int, MostRows>{});
  return loops;
}

template <int N, int MostRows, int Vectors>
std::span<const Loop> dense_loops() {
  return by_height<N, MostRows>([]<int Rows>() { return &Tile<N, Rows, Vectors>::dense; });
}

// The sums fill up to 25 of AVX-512's 32 registers, or 12 of AVX2's 16. NEON has 32, but needs one
// for each row's element too.
template <int N>
struct Loops {
  static std::span<const Loop> dense(int64_t vectors) {
    if (vectors == 1) return dense_loops<N, 8, 1>();
    if constexpr (N == 8) {
      return dense_loops<N, 6, 2>();
    } else if constexpr (N == 4) {
      if (vectors == 2) return dense_loops<N, 8, 2>();
      return vectors == 3 ? dense_loops<N, 7, 3>() : dense_loops<N, 5, 4>();
    } else {
      if (vectors == 2) return dense_loops<N, 8, 2>();
      if (vectors == 3) return dense_loops<N, 8, 3>();
      return vectors == 4 ? dense_loops<N, 6, 4>() : dense_loops<N, 5, 5>();
    }
  }
  static std::span<const Loop> depthwise() {
    return by_height<N, 8>([]<int Rows>() { return &Tile<N, Rows, 1>::depthwise; });
  }
};

constexpr int kWidest = kWidestBytes / 4, kNarrowest = std::min(kWidest, 8);
bool has_widest() { return vector_bytes() == kWidestBytes; }

}  // namespace

void Multiplier::cover(Pass pass, std::span<const Loop> by_height) {
  const int64_t pixels = pass.end, tiles = ceil_div(pixels, std::ssize(by_height));
  if (!pixels) return;
  const int64_t rows = pixels / tiles, taller = pixels % tiles;
  pass.end = taller * (rows + 1);
  if (taller) pass.loop = by_height[rows], passes_.push_back(pass);
  pass.loop = by_height[rows - 1], pass.begin = pass.end, pass.end = pixels;
  passes_.push_back(pass);
}

Multiplier Multiplier::dense(int64_t pixels, int64_t filters, int64_t depth) {
  Multiplier all;
  each_panel(filters, [&](int64_t first, int64_t width) {
    all.cover({nullptr, 0, pixels, first, std::min(width, filters - first), first * depth},
              has_widest() ? Loops<kWidest>::dense(width / kWidest)
                           : Loops<kNarrowest>::dense(width / kNarrowest));
  });
  return all;
}

Multiplier Multiplier::square(int64_t pixels) {
  Multiplier all;
  all.cover({nullptr, 0, pixels, 0, kWidest, 0},
            by_height<kWidest, 8>([]<int Rows>() { return &Tile<kWidest, Rows, 1>::square; }));
  return all;
}

Multiplier Multiplier::depthwise(int64_t pixels, int64_t filters) {
  Multiplier all;
  all.cover({nullptr, 0, pixels, 0, filters, 0},
            has_widest() ? Loops<kWidest>::depthwise() : Loops<kNarrowest>::depthwise());
  return all;
}

}  // namespace tinydnn::loops::bands
