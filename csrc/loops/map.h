// Elementwise loops over any strides and dtypes.
#pragma once

#include "core/plan.h"
#include "core/trusted.h"
#include "loops/formulas.h"

namespace tinydnn::loops {

// `operands` are the output and the inputs, all of one shape. The arithmetic is in `compute`.
Plan map(const Formula& formula, const Parameters& parameters, const Layouts& operands,
         DType compute);

// Copies, converting the dtype. Both have one shape.
Plan copy(const Layout& to, const Layout& from);

// Whether `copy` would move whole vectors, as rows or by transposing them.
bool copies_vectors(const Layout& to, const Layout& from);

// Computes `formula` again, over dense operands that lie alike, where the last input is not
// trusted, or where a gradient came out as NaN.
Plan repair(const Formula& formula, const Parameters& parameters, const Layouts& operands,
            Trusted trusted);

}  // namespace tinydnn::loops
