// Elementwise work goes tile by tile. An operand that is not already a dense vector of the compute
// type is gathered into L1 first, so each formula needs only its dense loop, and bf16, mixed
// dtypes and broadcasting cost no pass over memory.
#include "loops/map.h"

#include "core/threads.h"
#include "loops/tasks.h"
#include "loops/tiles.h"
#include "loops/tiling.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int kMostOperands = kMostInputs + 1;
constexpr int64_t kVector = 16;  // the most floats that one holds
using Cut = Tiling<kMostOperands>;

template <class To, class From>
void transfer(void* to, Steps to_steps, const void* from, Steps from_steps, int64_t rows,
              int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    To* out = static_cast<To*>(to) + row * to_steps.row;
    const From* in = static_cast<const From*>(from) + row * from_steps.row;
    if (to_steps.column == 1 && from_steps.column == 1) {
      INDEPENDENT_ITERATIONS
      for (int64_t i = 0; i < columns; ++i) out[i] = cast<To>(in[i]);
    } else if (to_steps.column == 1 && from_steps.column == 0) {
      std::fill_n(out, columns, cast<To>(*in));
    } else {
      for (int64_t i = 0; i < columns; ++i)
        out[i * to_steps.column] = cast<To>(in[i * from_steps.column]);
    }
  }
}

// The type-erased core of a map: runs a vector loop on one tile.
struct TileMap {
  VectorLoop loop;
  Parameters parameters;
  int count;
  std::array<Steps, kMostOperands> steps;
  std::array<Transfer, kMostOperands> transfers{};  // null where the loop can use memory as it is

  struct Scratch {
    alignas(64) double tiles[kMostOperands][kTile];
    // What each input's tile holds, so that a broadcast one is gathered once.
    std::array<const std::byte*, kMostOperands> source{};
    int64_t rows = 0, columns = 0;
  };

  TileMap(const Formula& formula, const Parameters& parameters, const Layouts& operands,
          DType compute, const Cut& tiling)
      : loop(formula.loop(compute)),
        parameters(parameters),
        count(int(operands.size())),
        steps(tiling.steps) {
    for (int i = 0; i < count; ++i) {
      const DType dtype = operands[i].dtype;
      if (dtype != compute || !tiling.is_dense(i))
        transfers[i] = i ? transfer_between(compute, dtype) : transfer_between(dtype, compute);
    }
  }

  void operator()(Data addresses, int64_t rows, int64_t columns, Scratch& scratch) const {
    const bool same_size = rows == scratch.rows && columns == scratch.columns;
    scratch.rows = rows;
    scratch.columns = columns;
    const void* inputs[kMostInputs];
    for (int i = 1; i < count; ++i) {
      inputs[i - 1] = transfers[i] ? static_cast<void*>(scratch.tiles[i]) : addresses[i];
      if (!transfers[i] || (same_size && scratch.source[i] == addresses[i])) continue;
      transfers[i](scratch.tiles[i], {columns, 1}, addresses[i], steps[i], rows, columns);
      scratch.source[i] = addresses[i];
    }
    if (!transfers[0]) return loop(rows * columns, addresses[0], inputs, parameters);
    loop(rows * columns, scratch.tiles[0], inputs, parameters);
    transfers[0](addresses[0], steps[0], scratch.tiles[0], {columns, 1}, rows, columns);
  }
};

// A mask, all ones where a primitive's result must not be used.
template <bool Backward>
int doubted(float x, float result, Trusted trusted) {
  // A primitive multiplies by a slope of 0 where the formula picks 0, and inf * 0 is NaN.
  return trusted.doubts(x) | (Backward && result != result ? -1 : 0);
}

template <class T, bool Backward>
bool needs_repair(Data operands, int64_t n, Trusted trusted) {
  const T *out = as<T>(operands[0]), *in = as<T>(operands[1 + Backward]);
  int wrong = 0;  // the least of the masks, since Clang does not vectorise their union
#pragma omp simd reduction(min : wrong)
  for (int64_t i = 0; i < n; ++i)
    wrong = std::min(wrong, doubted<Backward>(cast<float>(in[i]), cast<float>(out[i]), trusted));
  return wrong;
}

// The other results stay, so that equal inputs give equal bits and tie in a later maximum.
template <class T, bool Backward>
void replace_doubted(Data operands, std::byte* repairs, int64_t n, Trusted trusted) {
  T* out = as<T>(operands[0]);
  const T *in = as<T>(operands[1 + Backward]), *right = as<T>(repairs);
#pragma omp simd
  for (int64_t i = 0; i < n; ++i) {
    const float result = cast<float>(out[i]), repaired = cast<float>(right[i]);
    out[i] = cast<T>(doubted<Backward>(cast<float>(in[i]), result, trusted) ? repaired : result);
  }
}

template <class T>
auto repair_loops(bool backward) {
  if (backward)
    return std::pair(vectorised<needs_repair<T, true>>(), vectorised<replace_doubted<T, true>>());
  return std::pair(vectorised<needs_repair<T, false>>(), vectorised<replace_doubted<T, false>>());
}

bool is_fast_transpose(const Layout& to, const Layout& from) {
  if (to.dtype != from.dtype || size_of(to.dtype) < 4) return false;
  const Cut tiling({to, from}, to.dtype);
  return tiling.steps[0].column == 1 && tiling.steps[1].row == 1 && tiling.steps[1].column > 1 &&
         tiling.tile_columns >= kVector;
}

// Moves the columns that fill whole vectors, as bits, and returns how many those are.
template <class T>
int64_t transpose(std::byte* to, Steps out, std::byte* from, Steps in, int64_t rows,
                  int64_t columns) {
  const auto tiles = Tiles<T>::for_this_cpu();
  const int64_t whole = columns & -tiles.lanes;
  if (whole) tiles.pack({as<T>(to), out.row}, {as<T>(from), in.row, in.column}, rows, whole);
  return whole;
}

}  // namespace

Transfer transfer_between(DType to, DType from) {
  return with_type(to, [&]<class To>() {
    return with_type(from,
                     []<class From>() -> Transfer { return vectorised<transfer<To, From>>(); });
  });
}

Plan map(const Formula& formula, const Parameters& parameters, const Layouts& operands,
         DType compute) {
  const Cut tiling(operands, compute);
  const TileMap tile_map(formula, parameters, operands, compute, tiling);
  // The operands often come from a product that all threads made, and so lie in their caches.
  const int threads = threads_for(2 * operands[0].numel());
  const int64_t grain = ceil_div(16 * kTile, tiling.tile_rows * tiling.tile_columns);
  return {"loop:map", [=](Data data, const double*) {
            balanced_for(tiling.count(), grain, threads, [&](int64_t begin, int64_t end) {
              TileMap::Scratch scratch;
              tiling.walk(data, begin, end, [&](const auto& at, int64_t rows, int64_t columns) {
                tile_map(at.data(), rows, columns, scratch);
              });
            });
          }};
}

bool copies_vectors(const Layout& to, const Layout& from) {
  const Layouts simple = simplified({to, from});
  const bool rows = simple[0].strides.back() == 1 && simple[1].strides.back() == 1;
  return (rows && simple[0].shape.back() >= 8) || is_fast_transpose(to, from);
}

Plan copy(const Layout& to, const Layout& from) {
  const bool transposes = is_fast_transpose(to, from);
  // Long runs of the source, which the hardware prefetches.
  const Cut tiling({to, from}, to.dtype, transposes ? 8 * kTile : kTile);
  const int64_t size = size_of(to.dtype);
  const auto by_vectors = size == 4 ? transpose<float> : transpose<double>;
  const Transfer move = transfer_between(to.dtype, from.dtype);
  const int threads = threads_for(to.numel() * std::max<int64_t>(size, 2) / 4);
  return {"loop:copy", [=](Data data, const double*) {
            parallel_for(tiling.count(), threads, [&](int64_t begin, int64_t end) {
              tiling.walk(data, begin, end, [&](const auto& at, int64_t rows, int64_t columns) {
                const Steps out = tiling.steps[0], in = tiling.steps[1];
                const int64_t done =
                    transposes ? by_vectors(at[0], out, at[1], in, rows, columns) : 0;
                if (done < columns)
                  move(at[0] + done * size, out, at[1] + done * in.column * size, in, rows,
                       columns - done);
              });
            });
          }};
}

Plan repair(const Formula& formula, const Parameters& parameters, const Layouts& operands,
            Trusted trusted) {
  constexpr int64_t kStretch = 128;
  const Cut tiling(operands, DType::Float32);
  const TileMap tile_map(formula, parameters, operands, DType::Float32, tiling);
  const auto [check, replace] = operands[0].dtype == DType::BFloat16
                                    ? repair_loops<bf16>(formula.inputs == 2)
                                    : repair_loops<float>(formula.inputs == 2);
  const int64_t size = size_of(operands[0].dtype), last = int64_t(operands.size()) - 1;
  const int threads = threads_for(operands[0].numel());
  return {"loop:repair", [=](Data data, const double*) {
            parallel_for(tiling.count(), threads, [&](int64_t begin, int64_t end) {
              TileMap::Scratch scratch;
              alignas(64) std::byte repairs[kStretch * sizeof(float)];
              tiling.walk(data, begin, end, [&](auto at, int64_t, int64_t columns) {
                if (!check(at.data(), columns, trusted)) return;
                for (; columns > 0; columns -= kStretch) {
                  const int64_t n = std::min(columns, kStretch);
                  if (check(at.data(), n, trusted)) {
                    auto aside = at;
                    aside[0] = repairs;
                    tile_map(aside.data(), 1, n, scratch);
                    replace(at.data(), repairs, n, trusted);
                  }
                  for (int i = 0; i <= last; ++i) at[i] += n * size;
                }
              });
            });
          }};
}

}  // namespace tinydnn::loops
