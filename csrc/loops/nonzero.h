// Listing where a mask is true.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// Operands: int64 coordinates [true elements, rank] with any strides, and a contiguous bool array.
Plan nonzero(const Layout& coordinates, const Dims& shape);

}  // namespace tinydnn::loops
