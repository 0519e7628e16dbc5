// Running totals along the middle axis of a contiguous array of a compute type.
#pragma once

#include "core/plan.h"
#include "loops/axis.h"

namespace tinydnn::loops {

// Running sums or products, from the start or from the end. Operands: the result, and the array.
Plan cumulate(Axis axis, DType dtype, bool multiply, bool reverse);

// Operands: the array's gradient, the gradient of its running products, and the array. With
// `last_only`, the second is [outer, inner] and belongs to the product of the whole axis.
Plan product_gradient(Axis axis, DType dtype, bool last_only);

}  // namespace tinydnn::loops
