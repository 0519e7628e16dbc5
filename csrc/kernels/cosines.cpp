// The cosines between a few unit vectors and every row of a NumPy table. The plan runs at once and
// not through `launch`, so that to `compile` and `capture` a query is plain Python, as NumPy is.
#include "loops/cosines.h"

#include "kernels/kernels.h"

namespace tinydnn::kernels {

void cosines(const Array& out, const Array& rows, const Array& queries) {
  if (rows.rank() != 2 || queries.rank() != 2 || rows.shape[1] != queries.shape[1] ||
      out.shape != Dims{queries.shape[0], rows.shape[0]})
    fail<ValueError>("cosines", "expected shapes (k, n), (n, d) and (k, d), got ", out.shape, ", ",
                     rows.shape, " and ", queries.shape);
  if (!is_float(rows.dtype)) fail<ValueError>("cosines", "the rows are ", rows.dtype);
  for (const Array* x : {&out, &rows, &queries}) {
    const DType dtype = x == &rows ? rows.dtype : compute_type(rows.dtype);
    if (!x->storage->owner || !x->is_contiguous() || x->dtype != dtype)
      fail<ValueError>("cosines", "expected a contiguous NumPy array of ", dtype);
  }
  check_writable("cosines", out);
  const Plan plan = loops::cosines(rows, queries);
  std::byte* const data[] = {out.data(), rows.data(), queries.data()};
  auto run = [&] { plan.run(data, nullptr); };
  rows.numel() < kLongRun ? run() : run_long(run);
}

}  // namespace tinydnn::kernels
