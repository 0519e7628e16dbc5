// Views: other layouts over the same storage. `op` names the caller in errors.
#pragma once

#include <optional>

#include "core/array.h"

namespace tinydnn {

// `shape` with its -1, if it has one, worked out from the array's size.
Dims resolve_shape(const char* op, const Array& x, Dims shape);
// Nothing if the strides cannot express the (resolved) shape.
std::optional<Array> try_view(const Array& x, const Dims& shape);
Array view(const Array& x, const Dims& shape);
Array permute(const Array& x, Dims dims);
Array transpose(const Array& x, int64_t dim0, int64_t dim1);
Array expand(const Array& x, Dims shape);
Array unsqueeze(const Array& x, int64_t dim);
Array select(const Array& x, int64_t dim, int64_t index);
// `length` elements from `start`, `step` apart.
Array slice(const Array& x, int64_t dim, int64_t start, int64_t length, int64_t step);
// Any layout within the storage. `offset` counts from the array's first element.
Array as_strided(const Array& x, const Dims& shape, const Dims& strides, int64_t offset);

}  // namespace tinydnn
