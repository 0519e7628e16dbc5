// Ordering the rows of contiguous arrays of a compute type. NaN is the largest; ties keep order.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// Operands: int64 positions [rows, count], values [rows, length].
Plan argsort(int64_t rows, int64_t length, int64_t count, DType dtype, bool descending);

// Finds each row's lower median, or its first NaN. Operands: int64 positions [rows], the values.
Plan argmedian(int64_t rows, int64_t length, DType dtype);

// Operands: int64 positions [rows, count], sorted values [rows, length], values [rows, count].
Plan searchsorted(int64_t rows, int64_t length, int64_t count, DType dtype, bool right);

}  // namespace tinydnn::loops
