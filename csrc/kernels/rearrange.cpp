// Flips, padding from an array's own edges, and triangles.
#include "kernels/moving.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

struct Pattern {
  loops::Runs runs;

  void fields(auto field) { field("runs", runs); }
};

Plan plan_copy_runs(const Problem& problem, const Pattern& pattern) {
  const Layout& in = problem["input"];
  return staged(loops::copy_runs(in.shape, pattern.runs, in.dtype), problem.operands,
                all_contiguous(problem.operands, in.dtype));
}

Plan plan_add_runs(const Problem& problem, const Pattern& pattern) {
  const Layout& out = problem["result"];
  const DType compute = compute_type(out.dtype);
  const auto axis = loops::Axis::of(out.shape, int(pattern.runs[0].axis));
  return staged(loops::add_runs(axis, pattern.runs, compute), problem.operands,
                all_contiguous(problem.operands, compute));
}

struct Triangle {
  int64_t diagonal;
  bool upper;

  const char* label() const { return upper ? "triu" : "tril"; }
  void fields(auto field) {
    field("diagonal", diagonal);
    field("upper", upper);
  }
};

Plan plan_triangle(const Problem& problem, const Triangle& attributes) {
  const Layout& out = problem["result"];
  return staged(loops::triangle(out, attributes.diagonal, attributes.upper), problem.operands,
                all_contiguous(problem.operands, out.dtype));
}

const KernelWith<Pattern> kCopyRuns{
    {.name = "copy_runs", .outputs = {"result"}, .inputs = {"input"}}, plan_copy_runs};
const KernelWith<Pattern> kAddRuns{{.name = "add_runs", .outputs = {"result"}, .inputs = {"input"}},
                                   plan_add_runs};
const KernelWith<Triangle> kTriangle{
    {.name = "triangle", .outputs = {"result"}, .inputs = {"input"}}, plan_triangle};

// The runs, checked against the shape that they read, and the shape that they fill.
std::pair<Pattern, Dims> checked(const std::vector<Dims>& runs, const Dims& source) {
  Pattern pattern;
  Dims shape = source, seen(source.size(), 0);
  for (const Dims& fields : runs) {
    if (fields.size() != 4) fail("pad", "expected an axis, a start, a step and a length");
    const loops::Run run{fields[0], fields[1], fields[2], fields[3]};
    auto within = [&](int64_t i) { return i >= 0 && i < source[run.axis]; };
    if (run.axis < 0 || run.axis >= source.size() || run.step < -1 || run.step > 1 ||
        run.length < 0 ||
        (run.length && !(within(run.start) && within(run.start + (run.length - 1) * run.step))))
      fail("pad", "dim ", run.axis, " of shape ", source, " lacks the elements to pad with");
    shape[run.axis] = (seen[run.axis]++ ? shape[run.axis] : 0) + run.length;
    check_shape("pad", shape);
    pattern.runs.push_back(run);
  }
  return {pattern, shape};
}

}  // namespace

Array copy_runs(const Array& x, const std::vector<Dims>& runs) {
  if (runs.empty()) fail("pad", "expected at least one run");
  const auto [pattern, shape] = checked(runs, x.shape);
  Array out = Array::empty(shape, x.dtype);
  launch(kCopyRuns, {&out}, {&x}, pattern);
  return out;
}

Array add_runs(const Array& grad, const std::vector<Dims>& runs, int64_t size) {
  auto elsewhere = [&](const Dims& run) { return run.empty() || run[0] != runs[0][0]; };
  if (runs.empty() || std::ranges::any_of(runs, elsewhere) || !is_float(grad.dtype) || !grad.rank())
    fail("pad", "expected a float gradient and the runs of one dim");
  Dims shape = grad.shape;
  shape[wrap_dim("pad", runs[0][0], grad.rank())] = size;
  const auto [pattern, padded] = checked(runs, shape);
  if (padded != grad.shape)
    fail("pad", "a gradient of shape ", grad.shape, " does not fit shape ", padded);
  Array out = Array::empty(shape, grad.dtype);
  launch(kAddRuns, {&out}, {&grad}, pattern);
  return out;
}

Array triangle(const Array& x, int64_t diagonal, bool upper) {
  if (x.rank() < 2) fail(upper ? "triu" : "tril", "expected at least 2 dims, got shape ", x.shape);
  Array out = Array::empty(x.shape, x.dtype);
  launch(kTriangle, {&out}, {&x}, {diagonal, upper});
  return out;
}

}  // namespace tinydnn::kernels
