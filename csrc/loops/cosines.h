// The dot products of queries with a table's rows, each divided by the row's length, in one pass
// over the table. A zero row gives 0. Equal rows give equal bits, at any number of threads.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// Operands, all contiguous: the result, [k, n]; the rows, [n, d], of any float dtype; the queries,
// [k, d]. The result and the queries have the dtype that the rows are computed in.
Plan cosines(const Layout& rows, const Layout& queries);

}  // namespace tinydnn::loops
