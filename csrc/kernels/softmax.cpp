// Softmax along any dim, and the classification loss built on it.
#include "kernels/kernels.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

using loops::ClassLoss;
using loops::Rows;

struct Softmax {
  int axis;
  bool log;

  void fields(auto field) {
    field("axis", axis);
    field("log", log);
  }
};

struct ForwardSoftmax : Softmax {
  const char* label() const { return log ? "log_softmax" : "softmax"; }
};

template <auto Loop, auto ColumnLoop, class Attributes>
Plan plan_softmax(const Problem& problem, const Attributes& attributes) {
  const Layout& out = problem.operands[0];
  const auto [axis, log] = attributes;
  const int64_t length = out.rank() ? out.shape[axis] : 1;
  const Rows rows{out.numel() / length, length};
  const DType compute = compute_type(out.dtype);
  // Columns that fill a vector need no transposing, unless the axis is stored innermost anyway.
  if (product(out.shape, axis + 1, out.rank()) >= 8 && problem.operands.back().strides[axis] != 1)
    return staged(ColumnLoop(loops::Axis::of(out.shape, axis), compute, log), problem.operands,
                  all_contiguous(problem.operands, compute));
  const Layout in_rows = Layout::ordered(out.shape, compute, order_with_last(axis, out.rank()));
  // oneDNN's softmax is no faster than the loop, and zeroes the rest of a row that holds a NaN.
  return staged(Loop(rows, compute, log), problem.operands,
                Layouts(problem.operands.size(), in_rows));
}

struct Loss : ClassLoss {
  void fields(auto field) {
    field("ignore_index", ignore_index);
    field("smoothing", smoothing);
    field("reduction", reduction, {"none", "mean", "sum"});
  }
};

template <auto Loop>
Plan plan_class_loss(const Problem& problem, const Loss& loss) {
  const Layout& log_probs = problem["log_probs"];
  const DType compute = compute_type(log_probs.dtype);
  Layouts wanted = all_contiguous(problem.operands, compute);
  wanted[problem.index("target")].dtype = DType::Int64;
  Plan plan = staged(Loop({log_probs.shape[0], log_probs.shape[1]}, compute, loss),
                     problem.operands, wanted, {int(problem.signature->outputs.size())});
  plan.bounds = {{problem.index("target"), 0, log_probs.shape[1], loss.ignore_index}};
  return plan;
}

const KernelWith<ForwardSoftmax> kSoftmax{
    {.name = "softmax", .outputs = {"result"}, .inputs = {"input"}},
    plan_softmax<loops::softmax, loops::softmax_columns>};
const KernelWith<Softmax> kSoftmaxBackward{
    {.name = "softmax_backward", .outputs = {"input_grad"}, .inputs = {"grad", "result"}},
    plan_softmax<loops::softmax_backward, loops::softmax_columns_backward>};
const KernelWith<Loss> kNllLoss{{.name = "nll_loss",
                                 .outputs = {"result", "divisor"},
                                 .inputs = {"log_probs", "target", "weight?"},
                                 .has_effects = true},
                                plan_class_loss<loops::nll_loss>};
// It need not run for its check of the classes, which the forward kernel has made.
const KernelWith<Loss> kCrossEntropyBackward{
    {.name = "cross_entropy_backward",
     .outputs = {"input_grad"},
     .inputs = {"grad", "divisor", "log_probs", "target", "weight?"}},
    plan_class_loss<loops::cross_entropy_backward>};

Array run_softmax(const Kernel& kernel, const Operands& inputs, int64_t dim, bool log) {
  const char* op = log ? "log_softmax" : "softmax";
  const Array& x = *inputs[0];
  if (!is_float(x.dtype)) fail<NotImplementedError>(op, "not defined for ", x.dtype, " tensors");
  Array out = Array::empty(x.shape, x.dtype);
  launch(kernel, {&out}, inputs, encode(Softmax{wrap_dim(op, dim, x.rank()), log}));
  return out;
}

void check_loss(const Array& log_probs, const Array& target, const Array* weight) {
  const char* op = "cross_entropy";
  if (!is_float(log_probs.dtype))
    fail<NotImplementedError>(op, "not defined for ", log_probs.dtype, " inputs");
  if (log_probs.rank() != 2 || target.shape != Dims{log_probs.shape[0]})
    fail<ValueError>(op, "an input of shape ", log_probs.shape,
                     " needs one class for each row, but the target has shape ", target.shape);
  if (target.dtype != DType::Int64 && target.dtype != DType::UInt8)
    fail(op, "expected int64 classes as the target, got ", target.dtype);
  if (weight && weight->shape != Dims{log_probs.shape[1]})
    fail(op, "weight has shape ", weight->shape, ", but there are ", log_probs.shape[1],
         " classes");
}

Dims loss_shape(const Array& target, ClassLoss loss) {
  return loss.reduction == loops::LossReduction::None ? target.shape : Dims{};
}

}  // namespace

Array softmax(const Array& x, int64_t dim, bool log) {
  return run_softmax(kSoftmax, {&x}, dim, log);
}

Array softmax_backward(const Array& grad, const Array& y, int64_t dim, bool log) {
  if (grad.shape != y.shape)
    fail("softmax", "a gradient of shape ", grad.shape, " does not fit shape ", y.shape);
  return run_softmax(kSoftmaxBackward, {&grad, &y}, dim, log);
}

std::pair<Array, Array> nll_loss(const Array& log_probs, const Array& target, const Array* weight,
                                 ClassLoss loss) {
  check_loss(log_probs, target, weight);
  Array out = Array::empty(loss_shape(target, loss), log_probs.dtype);
  Array divisor = Array::empty({}, compute_type(log_probs.dtype));
  launch(kNllLoss, {&out, &divisor}, {&log_probs, &target, weight}, {loss});
  return {out, divisor};
}

Array cross_entropy_backward(const Array& grad, const Array& divisor, const Array& log_probs,
                             const Array& target, const Array* weight, ClassLoss loss) {
  check_loss(log_probs, target, weight);
  if (grad.shape != loss_shape(target, loss) || divisor.rank() != 0)
    fail("cross_entropy", "a gradient of shape ", grad.shape, " does not fit the loss");
  Array out = Array::empty(log_probs.shape, grad.dtype);
  launch(kCrossEntropyBackward, {&out}, {&grad, &divisor, &log_probs, &target, weight}, {loss});
  return out;
}

}  // namespace tinydnn::kernels
