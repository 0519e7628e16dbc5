// Gathering and scattering along one axis, with an int64 index for each element.
#pragma once

#include <string>

#include "core/plan.h"

namespace tinydnn::loops {

// The values and the indices have one shape, and the table is at least as large off the axis. The
// indices are dense, apart from axes along which they are expanded. Other strides are free.
struct Along {
  std::string op;
  int axis;
  Layout table, values, indices;
};

// Operands: the values, the table, the indices.
Plan gather_along(const Along& along);
// Operands: the table, the values, the indices. Of repeated indices the last wins, unless they
// accumulate. A bad index raises before anything is written. The values have the table's dtype,
// except that float32 may be added to float64.
Plan scatter_along(const Along& along, bool accumulate);

}  // namespace tinydnn::loops
