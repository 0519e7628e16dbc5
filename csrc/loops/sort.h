// Ordering the rows of contiguous arrays of a compute type.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// Operands: int64 positions [rows, count], values [rows, length].
Plan argsort(int64_t rows, int64_t length, int64_t count, DType dtype, bool descending);

// Operands: int64 positions [rows, count], sorted values [rows, length], values [rows, count].
Plan searchsorted(int64_t rows, int64_t length, int64_t count, DType dtype, bool right);

}  // namespace tinydnn::loops
