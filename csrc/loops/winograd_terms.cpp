// Grouping each axis's taps, and crossing the two axes' products.
#include "loops/winograd_terms.h"

#include <algorithm>

namespace tinydnn::loops::winograd {
namespace {

struct Product {
  Terms::Pair input;
  std::vector<Terms::Share> weight;
};

// The products of each of an axis's four points.
std::array<std::vector<Product>, 4> products_of(Axis axis) {
  std::array<std::vector<Product>, 4> m;
  while (!axis.taps.empty()) {
    const int64_t start = axis.taps[0].offset;
    auto d = [&](int64_t i) { return start + i * axis.stride; };
    std::vector<int64_t> g;
    while (g.size() < 3) {
      const auto tap = std::ranges::find(axis.taps, d(std::ssize(g)), &Axis::Tap::offset);
      if (tap == axis.taps.end()) break;
      g.push_back(tap->index);
      axis.taps.erase(tap);
    }
    if (g.size() == 3) {
      m[0].push_back({{d(0), d(2), -1}, {{g[0], 1}}});
      m[1].push_back({{d(1), d(2), 1}, {{g[0], 0.5f}, {g[1], 0.5f}, {g[2], 0.5f}}});
      m[2].push_back({{d(2), d(1), -1}, {{g[0], 0.5f}, {g[1], -0.5f}, {g[2], 0.5f}}});
      m[3].push_back({{d(1), d(3), -1}, {{g[2], 1}}});
    } else if (g.size() == 2) {
      m[0].push_back({{d(0), d(1), -1}, {{g[0], 1}}});
      m[1].push_back({{d(1), d(1), 0}, {{g[0], 1}, {g[1], 1}}});
      m[3].push_back({{d(1), d(2), -1}, {{g[1], 1}}});
    } else {
      m[0].push_back({{d(0), d(0), 0}, {{g[0], 1}}});
      m[3].push_back({{d(1), d(1), 0}, {{g[0], -1}}});
    }
  }
  return m;
}

bool has_three_neighbours(const Axis& axis) {
  return axis.stride == 1 && axis.taps.size() == 3 &&
         axis.taps[2].offset == axis.taps[0].offset + 2;
}

}  // namespace

Terms::Terms(const Axis& down, const Axis& across, int64_t width)
    : stride{down.stride, across.stride},
      is_3x3(has_three_neighbours(down) && has_three_neighbours(across)) {
  for (const Axis::Tap& y : down.taps)
    for (const Axis::Tap& x : across.taps) taps.push_back(y.index * width + x.index);
  const auto rows = products_of(down), columns = products_of(across);
  for (int point = 0; point < kPoints; ++point) {
    for (const Product& y : rows[point / 4])
      for (const Product& x : columns[point % 4]) {
        all.push_back({y.input, x.input, {}});
        for (const Share& i : y.weight)
          for (const Share& j : x.weight)
            all.back().shares.push_back({i.tap * width + j.tap, i.factor * j.factor});
      }
    starts[point + 1] = count();
  }
}

}  // namespace tinydnn::loops::winograd
