// The kernels that pick, move and reduce elements by indices, masks and patterns.
#pragma once

#include <string>

#include "core/array.h"
#include "loops/rearrange.h"

namespace tinydnn::kernels {

// along.cpp. Each element of `indices` names a position along `dim`, and keeps its own position
// along the other dims. `op` names the caller in errors.
Array gather_along(std::string op, const Array& table, int64_t dim, const Array& indices);
// The values broadcast to the shape of the indices.
void scatter_along(std::string op, const Array& table, int64_t dim, const Array& indices,
                   const Array& values, bool accumulate);
// The coordinates of a mask's true elements: a row for each of them, or with `by_dim` for each dim.
// It reads their number, so a call cannot be deferred.
Array nonzero(const Array& mask, bool by_dim);

// rearrange.cpp. Each run is (axis, start, step, length), as in loops/rearrange.h.
Array copy_runs(const Array& x, const std::vector<Dims>& runs);
// The gradient of `copy_runs`, for runs of one axis that had `size` elements.
Array add_runs(const Array& grad, const std::vector<Dims>& runs, int64_t size);
Array triangle(const Array& x, int64_t diagonal, bool upper);

// bags.cpp. loops/bags.h tells what these compute. There are `count` bags over `rows` rows.
Array bag_sums(const Array& source, const Array& indices, const Array& offsets,
               const Array* weights, int64_t count, int64_t rows, int64_t padding, bool mean,
               bool transposed);
std::pair<Array, Array> bag_maxima(const Array& table, const Array& indices, const Array& offsets,
                                   int64_t count, int64_t padding);
Array bag_dots(const Array& table, const Array& indices, const Array& offsets, const Array& others,
               int64_t padding);

}  // namespace tinydnn::kernels
