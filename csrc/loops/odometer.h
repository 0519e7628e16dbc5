// Walking a shape in order while keeping several strided offsets up to date.
#pragma once

#include <array>

#include "core/layout.h"

namespace tinydnn::loops {

template <int Offsets>
struct Odometer {
  Dims shape;
  std::array<Dims, Offsets> strides;

  int64_t count() const { return product(shape, 0, shape.size()); }

  // Calls `visit(offsets, index)` for the positions numbered `begin` to `end`.
  template <class Visit>
  void walk(int64_t begin, int64_t end, const Visit& visit) const {
    Dims index(shape.size(), 0);
    std::array<int64_t, Offsets> offsets{};
    int axis = shape.size() - 1;
    for (int64_t rest = begin; rest; rest /= shape[axis--]) {
      index[axis] = rest % shape[axis];
      for (int i = 0; i < Offsets; ++i) offsets[i] += index[axis] * strides[i][axis];
    }
    for (int64_t position = begin; position < end; ++position) {
      visit(offsets, index);
      for (axis = shape.size(); axis--;) {
        const int64_t move = ++index[axis] < shape[axis] ? 1 : 1 - shape[axis];
        for (int i = 0; i < Offsets; ++i) offsets[i] += move * strides[i][axis];
        if (move == 1) break;
        index[axis] = 0;
      }
    }
  }
};

}  // namespace tinydnn::loops
