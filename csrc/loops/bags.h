// Reducing bags of a table's rows, which are read where they lie.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// Bag `b` holds the rows named by the int64 indices from `offsets[b]` up to the next offset, or up
// to the end if there is none. The plans check both arrays.
struct Bags {
  int64_t count, offsets, indices;  // how many of each there are
  int64_t rows, width;              // of the table
  int64_t padding;                  // an index that is left out, unless it is negative
};

// In these plans the rows of `source` are adjacent elements of any float dtype. The other arrays
// are contiguous, and in its compute type.

// Operands: the sums, the source, the indices, the offsets, and a weight for each index or null.
// The source is the table. If `transposed`, it has a row for each bag, and the sums are the table's
// gradient.
Plan bag_sums(const Bags& bags, const Layout& source, bool mean, bool transposed);

// Operands: the maxima, the int64 row that each came from or -1, the table, the indices, the
// offsets.
Plan bag_maxima(const Bags& bags, const Layout& source);

// The gradient of the weights. Operands: for each index, its row's dot product with its bag's; the
// table; the indices; the offsets; and a row for each bag.
Plan bag_dots(const Bags& bags, const Layout& source);

}  // namespace tinydnn::loops
