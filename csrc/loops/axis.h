// Seeing a contiguous array as [outer, length, inner], for loops that work along one axis.
#pragma once

#include "core/layout.h"
#include "core/threads.h"

namespace tinydnn::loops {

struct Axis {
  int64_t outer, length, inner;

  static Axis of(const Dims& shape, int axis) {
    return {product(shape, 0, axis), shape[axis], product(shape, axis + 1, shape.size())};
  }
  int64_t numel() const { return outer * length * inner; }
};

constexpr int64_t kStrip = 512;  // columns whose running results stay in L1

// Cuts the work into tasks, each a strip of neighbouring columns over the axis's whole length.
// Strips get narrower until each thread has one, but their width stays a multiple of `grain`.
struct Strips : Axis {
  Strips(Axis axis, int threads, int64_t grain = 16) : Axis(axis) {
    const int64_t wanted = std::max(ceil_div(inner, kStrip), ceil_div(threads, outer));
    width = ceil_div(inner, wanted * grain) * grain;
    across = ceil_div(inner, width);
  }

  int64_t count() const { return outer * across; }

  // Calls `visit(outer, first column, columns)` for the tasks numbered `begin` to `end`.
  template <class Visit>
  void walk(int64_t begin, int64_t end, const Visit& visit) const {
    for (int64_t block = begin / across, column = begin % across * width; begin < end; ++begin) {
      visit(block, column, std::min(width, inner - column));
      if ((column += width) >= inner) column = 0, ++block;
    }
  }

  int64_t width, across;
};

}  // namespace tinydnn::loops
