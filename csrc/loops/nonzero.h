// Listing where a mask is true.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// How many of `n` adjacent bools are true.
int64_t count_nonzero(const std::byte* mask, int64_t n);

// Operands: int64 coordinates [true elements, rank] with any strides, and a contiguous bool array.
Plan nonzero(const Layout& coordinates, const Dims& shape);

}  // namespace tinydnn::loops
