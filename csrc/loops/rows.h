// Small products over f32 rows that are read in place, often scattered about a table.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// Rows [batch, count, length], each dense. It is two operands: a matrix and int64 indices
// [batch, count] into it, or the rows themselves and null.
struct RowSource {
  RowSource(const Layout& rows, const Layout* indices, bool wraps);

  int64_t length, batch_step, count_step;  // steps through the indices, if there are any
  int64_t table_rows = 0, table_step = 0;
  bool wraps;  // whether negative indices count from the end
};

// out[b, m, n] = x[b, m] . y[b, n]. Operands: out, x, y.
Plan row_dots(const Layout& out, const RowSource& x, const RowSource& y);

// out[b, m] = the sum over n of weights[b, m, n] * rows[b, n]. Operands: out, weights, rows.
Plan row_mix(const Layout& out, const Layout& weights, const RowSource& rows);

// SGD with `row_mix` as the sparse gradient. Operands: the table; weights; rows, which are apart
// from it; fewer than 2^31 contiguous int64 indices [b, m] into it. Scalar: the learning rate.
// If it `puts`, it adds the sums as `index_put` does, and takes no scalar.
Plan row_update(const Layout& table, const Layout& weights, const RowSource& rows, bool puts);

}  // namespace tinydnn::loops
