// The cosines between a few unit vectors and every row of a table.
#include "loops/cosines.h"

#include "kernels/kernels.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

Plan plan_cosines(const Problem& problem) {
  const Layout& rows = problem["rows"];
  Layouts wanted = all_contiguous(problem.operands, compute_type(rows.dtype));
  wanted[problem.index("rows")].dtype = rows.dtype;
  return staged(loops::cosines(rows, problem["queries"]), problem.operands, wanted);
}

const Kernel kCosines{{.name = "cosines", .outputs = {"result"}, .inputs = {"rows", "queries"}},
                      plan_cosines};

}  // namespace

Array cosines(const Array& rows, const Array& queries) {
  if (rows.rank() != 2 || queries.rank() != 2 || rows.shape[1] != queries.shape[1])
    fail<ValueError>("cosines", "expected two matrices with rows of one size, got shapes ",
                     rows.shape, " and ", queries.shape);
  if (!is_float(rows.dtype))
    fail<NotImplementedError>("cosines", "not defined for ", rows.dtype, " tensors");
  Array out = Array::empty({queries.shape[0], rows.shape[0]}, compute_type(rows.dtype));
  launch(kCosines, {&out}, {&rows, &queries});
  return out;
}

}  // namespace tinydnn::kernels
