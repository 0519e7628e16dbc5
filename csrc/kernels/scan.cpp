// Kernels that go along one dim in order: running totals, sorting and searching.
#include "core/views.h"
#include "kernels/kernels.h"
#include "kernels/staging.h"
#include "loops/sort.h"

namespace tinydnn::kernels {
namespace {

struct Cumulate {
  int axis;
  bool multiply;

  void fields(auto field) {
    field("axis", axis);
    field("multiply", multiply);
  }
};

Plan plan_cumulate(const Problem& problem, const Cumulate& attributes) {
  const Layout& out = problem["result"];
  const DType compute = compute_type(out.dtype);
  const auto axis = loops::Axis::of(out.shape, attributes.axis);
  return staged(loops::cumulate(axis, compute, attributes.multiply), problem.operands,
                all_contiguous(problem.operands, compute));
}

struct Sort {
  int axis;
  bool descending;

  void fields(auto field) {
    field("axis", axis);
    field("descending", descending);
  }
};

Plan plan_argsort(const Problem& problem, const Sort& attributes) {
  const Layout &out = problem["result"], &in = problem["input"];
  const int axis = attributes.axis;
  const Dims order = order_with_last(axis, in.rank());
  const DType compute = compute_type(in.dtype);
  return staged(
      loops::argsort(in.numel() / in.shape[axis], in.shape[axis], out.shape[axis], compute,
                     attributes.descending),
      problem.operands,
      {Layout::ordered(out.shape, out.dtype, order), Layout::ordered(in.shape, compute, order)});
}

struct Search {
  bool right;  // whether a value goes after its equals

  void fields(auto field) { field("right", right); }
};

Plan plan_search(const Problem& problem, const Search& attributes) {
  const Layout& sorted = problem["sorted"];
  const Layouts& operands = problem.operands;
  const DType compute = compute_type(promote(sorted.dtype, problem["values"].dtype));
  Layouts wanted = all_contiguous(operands, compute);
  wanted[0].dtype = DType::Int64;
  const int64_t rows = product(sorted.shape, 0, sorted.rank() - 1);
  return staged(loops::searchsorted(rows, sorted.shape.back(), problem["result"].numel() / rows,
                                    compute, attributes.right),
                operands, wanted);
}

const KernelWith<Cumulate> kCumulate{
    {.name = "cumulate", .outputs = {"result"}, .inputs = {"input"}}, plan_cumulate};
const KernelWith<Sort> kArgsort{{.name = "sort", .outputs = {"result"}, .inputs = {"input"}},
                                plan_argsort};
const KernelWith<Search> kSearch{
    {.name = "searchsorted", .outputs = {"result"}, .inputs = {"sorted", "values"}}, plan_search};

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
