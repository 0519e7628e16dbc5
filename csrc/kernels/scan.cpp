// Kernels that go along one dim in order: running totals, sorting and searching.
#include "core/views.h"
#include "kernels/kernels.h"
#include "kernels/staging.h"
#include "loops/sort.h"

namespace tinydnn::kernels {
namespace {

// Attributes: the axis, and whether it multiplies.
Plan plan_cumulate(const Problem& problem) {
  const Layout& out = problem.operands[0];
  const DType compute = compute_type(out.dtype);
  const auto axis = loops::Axis::of(out.shape, int(problem.attributes[0]));
  return staged(loops::cumulate(axis, compute, problem.attributes[1]), problem.operands,
                all_contiguous(problem.operands, compute));
}

// Attributes: the axis, and whether the order descends.
Plan plan_argsort(const Problem& problem) {
  const Layout &out = problem.operands[0], &in = problem.operands[1];
  const int axis = int(problem.attributes[0]);
  const Dims order = order_with_last(axis, in.rank());
  const DType compute = compute_type(in.dtype);
  return staged(
      loops::argsort(in.numel() / in.shape[axis], in.shape[axis], out.shape[axis], compute,
                     problem.attributes[1]),
      problem.operands,
      {Layout::ordered(out.shape, out.dtype, order), Layout::ordered(in.shape, compute, order)});
}

Plan plan_search(const Problem& problem) {
  const Layouts& operands = problem.operands;
  const DType compute = compute_type(promote(operands[1].dtype, operands[2].dtype));
  Layouts wanted = all_contiguous(operands, compute);
  wanted[0].dtype = DType::Int64;
  const int64_t rows = product(operands[1].shape, 0, operands[1].rank() - 1);
  return staged(loops::searchsorted(rows, operands[1].shape.back(), operands[0].numel() / rows,
                                    compute, problem.attributes[0]),
                operands, wanted);
}

const Kernel kCumulate{"cumulate", plan_cumulate};
const Kernel kArgsort{"sort", plan_argsort};
const Kernel kSearch{"searchsorted", plan_search};

}  // namespace

Array cumulate(const Array& x, int64_t dim, bool multiply) {
  const int axis = wrap_dim(multiply ? "cumprod" : "cumsum", dim, x.rank());
  if (x.rank() == 0) return select(cumulate(unsqueeze(x, 0), 0, multiply), 0, 0);
  Array out = Array::empty(x.shape, is_float(x.dtype) ? x.dtype : DType::Int64);
  launch(kCumulate, {&out}, {&x}, {axis, multiply});
  return out;
}

Array argsort(const Array& x, int64_t dim, int64_t count, bool descending) {
  const int axis = wrap_dim("sort", dim, x.rank());
  if (x.rank() == 0) return select(argsort(unsqueeze(x, 0), 0, 1, descending), 0, 0);
  if (count < 0 || count > x.shape[axis])
    fail("topk", "k = ", count, " is out of range for dim ", axis, " of shape ", x.shape);
  Dims shape = x.shape;
  shape[axis] = count;
  Array out = Array::empty(shape, DType::Int64);
  launch(kArgsort, {&out}, {&x}, {axis, descending});
  return out;
}

Array searchsorted(const Array& sorted, const Array& values, bool right) {
  const bool one_row = sorted.rank() == 1;
  if (!one_row && (sorted.rank() == 0 || sorted.rank() != values.rank() ||
                   !std::equal(sorted.shape.begin(), sorted.shape.end() - 1, values.shape.begin())))
    fail("searchsorted", "shapes ", sorted.shape, " and ", values.shape,
         " differ before the last dim");
  Array out = Array::empty(values.shape, DType::Int64);
  launch(kSearch, {&out}, {&sorted, &values}, {right});
  return out;
}

}  // namespace tinydnn::kernels
