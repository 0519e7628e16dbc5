// Kernels that go along one dim in order: running totals, sorting and searching.
#include "loops/scan.h"

#include "core/views.h"
#include "kernels/kernels.h"
#include "kernels/staging.h"
#include "loops/sort.h"

namespace tinydnn::kernels {
namespace {

struct Cumulate {
  int axis;
  bool multiply, reverse;

  void fields(auto field) {
    field("axis", axis);
    field("multiply", multiply);
    field("reverse", reverse);
  }
};

Plan plan_cumulate(const Problem& problem, const Cumulate& attributes) {
  const Layout& out = problem["result"];
  const DType compute = compute_type(out.dtype);
  const auto axis = loops::Axis::of(out.shape, attributes.axis);
  return staged(loops::cumulate(axis, compute, attributes.multiply, attributes.reverse),
                problem.operands, all_contiguous(problem.operands, compute));
}

struct Along {
  int axis;

  void fields(auto field) { field("axis", axis); }
};

Plan plan_product_gradient(const Problem& problem, const Along& attributes) {
  const Layout& in = problem["input"];
  const DType compute = compute_type(in.dtype);
  return staged(loops::product_gradient(loops::Axis::of(in.shape, attributes.axis), compute,
                                        problem["grad"].shape != in.shape),
                problem.operands, all_contiguous(problem.operands, compute));
}

// Runs a loop over rows, which are the lines along `axis`.
Plan on_rows(Plan loop, const Problem& problem, int axis) {
  const Layout &out = problem["result"], &in = problem["input"];
  const Dims order = order_with_last(axis, in.rank());
  return staged(std::move(loop), problem.operands,
                {Layout::ordered(out.shape, out.dtype, order),
                 Layout::ordered(in.shape, compute_type(in.dtype), order)});
}

Plan plan_median(const Problem& problem, const Along& attributes) {
  const Layout& in = problem["input"];
  const int64_t length = in.shape[attributes.axis];
  return on_rows(loops::argmedian(in.numel() / length, length, in.dtype), problem, attributes.axis);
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
  return on_rows(loops::argsort(in.numel() / in.shape[axis], in.shape[axis], out.shape[axis],
                                in.dtype, attributes.descending),
                 problem, axis);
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
const KernelWith<Along> kProductGradient{
    {.name = "product_gradient", .outputs = {"input_grad"}, .inputs = {"grad", "input"}},
    plan_product_gradient};
const KernelWith<Along> kMedian{{.name = "median", .outputs = {"result"}, .inputs = {"input"}},
                                plan_median};
const KernelWith<Sort> kArgsort{{.name = "sort", .outputs = {"result"}, .inputs = {"input"}},
                                plan_argsort};
const KernelWith<Search> kSearch{
    {.name = "searchsorted", .outputs = {"result"}, .inputs = {"sorted", "values"}}, plan_search};

}  // namespace

Array cumulate(const Array& x, int64_t dim, bool multiply, bool reverse) {
  const int axis = wrap_dim(multiply ? "cumprod" : "cumsum", dim, x.rank());
  if (x.rank() == 0) return select(cumulate(unsqueeze(x, 0), 0, multiply, reverse), 0, 0);
  Array out = Array::empty(x.shape, is_float(x.dtype) ? x.dtype : DType::Int64);
  launch(kCumulate, {&out}, {&x}, {axis, multiply, reverse});
  return out;
}

Array product_gradient(const Array& grad, const Array& x, int64_t dim) {
  const int axis = wrap_dim("prod", dim, x.rank());
  Dims kept = x.shape;
  if (x.rank()) kept[axis] = 1;
  if (!x.rank() || !is_float(x.dtype) || (grad.shape != x.shape && grad.shape != kept))
    fail("prod", "a gradient of shape ", grad.shape, " does not fit shape ", x.shape);
  Array out = Array::empty(x.shape, x.dtype);
  launch(kProductGradient, {&out}, {&grad, &x}, {axis});
  return out;
}

Array argmedian(const Array& x, int64_t dim) {
  const int axis = wrap_dim("median", dim, x.rank());
  if (x.rank() == 0) return argsort(x, 0, 1, false);
  if (x.shape[axis] == 0)
    fail<IndexError>("median", "dim ", axis, " of shape ", x.shape,
                     " has no elements to choose from");
  Dims shape = x.shape;
  shape[axis] = 1;
  Array out = Array::empty(shape, DType::Int64);
  launch(kMedian, {&out}, {&x}, {axis});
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
