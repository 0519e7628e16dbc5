// Reductions over any axes, and the broadcast that is their gradient.
#include "core/threads.h"
#include "kernels/kernels.h"
#include "kernels/staging.h"
#include "loops/map.h"

namespace tinydnn::kernels {
namespace {

using loops::Axis;
using loops::Reduction;

// A long f32 sum drifts, so a long axis is reduced in blocks, and then the blocks are. That also
// shares one axis among threads, in a way that does not depend on their number.
constexpr int64_t kRowBlock = 2048, kColumnBlock = 128;

bool has_centers(Reduction op) { return op >= Reduction::Deviations; }

// `second` reads what `first` wrote to a temporary of `bytes`.
Plan chained(Plan first, bool with_centers, int64_t bytes, Plan second) {
  return first.with_run([=](Data data, Context) {
    const Buffer middle(bytes);
    std::byte* head[] = {middle.data(), data[1], with_centers ? data[2] : nullptr};
    std::byte* tail[] = {data[0], middle.data()};
    first.run(head, nullptr);
    second.run(tail, nullptr);
  });
}

Plan reduce_blocks(Reduction op, Axis axis, int64_t block, DType from) {
  const int64_t whole = axis.length / block, rest = axis.length % block;
  if ((rest && axis.outer > 1) || has_centers(op)) return loops::reduce(op, axis, block, from, 1);
  const Plan blocks = loops::reduce(op, {axis.outer * whole, block, axis.inner}, block, from, 1);
  if (!rest) return blocks;
  const Plan last = loops::reduce(op, {1, rest, axis.inner}, rest, from, 1);
  return blocks.with_run([=](Data data, Context) {
    blocks.run(data, nullptr);
    std::byte* tail[] = {data[0] + whole * axis.inner * size_of(compute_type(from)),
                         data[1] + whole * block * axis.inner * size_of(from)};
    last.run(tail, nullptr);
  });
}

// The first of the innermost run of marked axes, and the axis after it.
std::pair<int, int> last_run(const Dims& marked) {
  int end = marked.size();
  while (end > 0 && !marked[end - 1]) --end;
  int start = end;
  while (start > 0 && marked[start - 1]) --start;
  return {start, end};
}

// Reduces the marked axes of a contiguous array, innermost run first, to the compute type.
Plan reduce_contiguous(Reduction op, Dims shape, Dims marked, DType from, double divisor) {
  const auto [start, end] = last_run(marked);
  const Axis axis{product(shape, 0, start), product(shape, start, end),
                  product(shape, end, shape.size())};
  const int64_t block = axis.inner == 1 ? kRowBlock : kColumnBlock;
  const bool blocked = axis.length > block;
  if (!blocked && std::count(marked.begin(), marked.begin() + start, 1) == 0)
    return loops::reduce(op, axis, axis.length, from, divisor);

  std::fill(shape.begin() + start, shape.begin() + end, 1);
  shape[start] = ceil_div(axis.length, block);
  if (!blocked) std::fill(marked.begin() + start, marked.end(), 0);
  const DType middle = compute_type(from);
  return chained(
      blocked ? reduce_blocks(op, axis, block, from)
              : loops::reduce(op, axis, axis.length, from, 1),
      has_centers(op), product(shape, 0, shape.size()) * size_of(middle),
      reduce_contiguous(has_centers(op) ? Reduction::Sum : op, shape, marked, middle, divisor));
}

struct Reduce {
  Reduction reduction;
  bool mean;  // whether a sum is divided by the number of its terms

  const char* label() const {
    constexpr const char* names[] = {
        "sum", "prod", "max", "min", "mean", "sum of squares", "sum of magnitudes"};
    return mean ? "mean" : names[int(reduction)];
  }
  void fields(auto field) {
    field("reduction", reduction,
          {"sum", "prod", "max", "min", "deviations", "squares", "magnitudes"});
    field("mean", mean);
  }
};

// The result has the input's rank.
Plan plan_reduce(const Problem& problem, const Reduce& attributes) {
  const Layout &out = problem["result"], &in = problem["input"];
  const Dims order = in.memory_order();
  Dims axes, shape, marked;
  for (int64_t axis : order) {
    if (in.shape[axis] == 1) continue;
    axes.push_back(axis);
    shape.push_back(in.shape[axis]);
    marked.push_back(out.shape[axis] == 1);
  }
  const double divisor = attributes.mean ? double(in.numel() / out.numel()) : 1;
  const Plan plan = reduce_contiguous(attributes.reduction, shape, marked, in.dtype, divisor);
  Layouts actual = problem.operands;
  Layouts wanted{Layout::ordered(out.shape, compute_type(in.dtype), order), in.dense_as(in.dtype)};
  if (has_centers(attributes.reduction)) {
    // The first pass wants a center for each of its lines.
    Dims lines = in.shape;
    for (auto [i, end] = last_run(marked); i < end; ++i) lines[axes[i]] = 1;
    wanted.push_back(Layout::ordered(lines, in.dtype, order));
    actual[2] = problem.has("center") ? actual[2].broadcast_to(lines) : wanted[2];
  }
  return staged(plan, actual, wanted);
}

struct Locate {
  int axis;

  void fields(auto field) { field("axis", axis); }
};

Plan plan_locate(const Problem& problem, const Locate& attributes) {
  const DType dtype = problem["input"].dtype;
  Layouts wanted = all_contiguous(problem.operands, dtype);
  wanted[0].dtype = DType::Int64;
  return staged(loops::locate(Axis::of(wanted[1].shape, attributes.axis), dtype), problem.operands,
                wanted);
}

struct Broadcast {
  double scale;  // a factor for every element

  void fields(auto field) { field("scale", scale); }
};

Plan plan_broadcast(const Problem& problem, const Broadcast& attributes) {
  const double scale = attributes.scale;
  const Layout &out = problem["result"], &in = problem["input"];
  const Layouts operands{out, in.broadcast_to(out.shape)};
  const Layout number = Layout::contiguous({}, DType::Float64).broadcast_to(out.shape);
  const Plan multiply =
      loops::map(loops::formula("mul"), {}, {out, operands[1], number}, compute_type(out.dtype));
  return multiply.with_run([run = multiply.run, scale](Data data, Context) {
    double factor = scale;
    std::byte* all[] = {data[0], data[1], reinterpret_cast<std::byte*>(&factor)};
    run(all, nullptr);
  });
}

const KernelWith<Reduce> kReduce{{.name = "reduce", .outputs = {"result"}, .inputs = {"input"}},
                                 plan_reduce};
const KernelWith<Reduce> kDistances{
    {.name = "sum_of_distances", .outputs = {"result"}, .inputs = {"input", "center?"}},
    plan_reduce};
const KernelWith<Locate> kLocate{
    {.name = "locate", .outputs = {"result"}, .inputs = {"input", "values"}}, plan_locate};
const KernelWith<Broadcast> kBroadcast{
    {.name = "broadcast_to", .outputs = {"result"}, .inputs = {"input"}, .broadcasts = true},
    plan_broadcast};

Array reduce(const char* name, Reduction op, const Array& x, const Dims& dims, bool keepdim,
             DType dtype, bool mean, const Array* center = nullptr) {
  Dims marked(std::max(x.rank(), 1), dims.empty());
  for (int64_t dim : dims)
    if (marked[wrap_dim(name, dim, x.rank())]++) fail(name, "dims ", dims, " name one dim twice");
  Dims kept = x.shape, dropped;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!marked[axis]) {
      dropped.push_back(x.shape[axis]);
      continue;
    }
    kept[axis] = 1;
    if (x.shape[axis] != 0 || (op != Reduction::Max && op != Reduction::Min)) continue;
    if (dims.empty()) fail(name, "a tensor of shape ", x.shape, " has no elements to choose from");
    fail<IndexError>(name, "dim ", axis, " of shape ", x.shape, " has no elements to choose from");
  }
  if (center && center->shape != kept)
    fail(name, "centers of shape ", center->shape, " do not fit shape ", kept);
  Array out = Array::empty(kept, dtype);
  if (x.numel() == 0)
    fill(out, double(op == Reduction::Product));
  else if (has_centers(op))
    launch(kDistances, {&out}, {&x, center}, {op, mean});
  else
    launch(kReduce, {&out}, {&x}, {op, mean});
  // A kernel makes this NaN, where anomaly detection sees it.
  if (const Operand total{&out, {}}; x.numel() == 0 && mean)
    elementwise(loops::formula("div"), std::array{total, total}, {}, &out);
  return keepdim ? out : out.viewed(Layout::contiguous(dropped, dtype));
}

}  // namespace

Plan plan_sum(const Layout& out, const Layout& in) {
  return plan_reduce({&kReduce, {out, in}, {true, true}}, {Reduction::Sum, false});
}

Array sum(const Array& x, const Dims& dims, bool keepdim, bool mean) {
  if (mean && !is_float(x.dtype))
    fail("mean", "expected a floating-point tensor, got ", x.dtype, "; call .float() first");
  return reduce(mean ? "mean" : "sum", Reduction::Sum, x, dims, keepdim,
                is_float(x.dtype) ? x.dtype : DType::Int64, mean);
}

Array prod(const Array& x, const Dims& dims, bool keepdim) {
  return reduce("prod", Reduction::Product, x, dims, keepdim,
                is_float(x.dtype) ? x.dtype : DType::Int64, false);
}

Array extreme(const Array& x, const Dims& dims, bool keepdim, bool largest) {
  return reduce(largest ? "max" : "min", largest ? Reduction::Max : Reduction::Min, x, dims,
                keepdim, x.dtype, false);
}

Array mean_deviation(const Array& x, const Array& center, const Dims& dims) {
  if (!is_float(x.dtype) || is_half(x.dtype))
    fail("var", "expected float32 or float64, got ", x.dtype);
  return reduce("var", Reduction::Deviations, x, dims, true, x.dtype, true, &center);
}

Array sum_of_distances(const Array& x, const Array* center, const Dims& dims, bool keepdim,
                       bool squared) {
  if (!is_float(x.dtype) || is_half(x.dtype))
    fail("norm", "expected float32 or float64, got ", x.dtype);
  return reduce("norm", squared ? Reduction::Squares : Reduction::Magnitudes, x, dims, keepdim,
                x.dtype, false, center);
}

Array locate(const Array& x, const Array& values, int64_t dim) {
  const int axis = wrap_dim("argmax", dim, x.rank());
  Array out = Array::empty(values.shape, DType::Int64);
  if (x.rank() > 0 && values.numel() * x.shape[axis] != x.numel())
    fail("argmax", "values of shape ", values.shape, " do not come from shape ", x.shape);
  if (x.rank() == 0 || x.numel() == 0)
    fill(out, int64_t(0));
  else
    launch(kLocate, {&out}, {&x, &values}, {axis});
  return out;
}

Array broadcast(const Array& x, const Dims& shape, double scale) {
  if (!broadcasts_to(x.shape, shape))
    fail("broadcast_to", "shape ", x.shape, " does not broadcast to ", shape);
  Array out = Array::empty(shape, x.dtype);
  launch(kBroadcast, {&out}, {&x}, {scale});
  return out;
}

}  // namespace tinydnn::kernels
