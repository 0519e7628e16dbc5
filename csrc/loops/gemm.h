// Matrix products without oneDNN: for all but large ones, and for float64 and integers.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// With this few rows or columns in the result, the loop beats oneDNN at any size.
constexpr int64_t kThin = 2;

// out = a b + bias, in f32, f64 or int64. `out` is contiguous [..., m, n]; `a` and `b` have its
// batch shape and any strides; `bias`, if there is one, is a contiguous [n].
Plan gemm(const Layout& out, const Layout& a, const Layout& b, bool bias);

}  // namespace tinydnn::loops
