// Softmax along any dim, and the classification loss built on it.
#include "kernels/kernels.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

using loops::ClassLoss;
using loops::Rows;

// Attributes: the axis, and whether it is log_softmax. One input is forward, two backward.
Plan plan_softmax(const Problem& problem) {
  const Layout& out = problem.operands[0];
  const int axis = int(problem.attributes[0]);
  const bool log = problem.attributes[1], forward = problem.operands.size() == 2;
  const int64_t length = out.rank() ? out.shape[axis] : 1;
  const Rows rows{out.numel() / length, length};
  const DType compute = compute_type(out.dtype);
  const Layout in_rows = Layout::ordered(out.shape, compute, order_with_last(axis, out.rank()));
  // oneDNN's softmax is no faster than the loop, and zeroes the rest of a row that holds a NaN.
  return staged((forward ? loops::softmax : loops::softmax_backward)(rows, compute, log),
                problem.operands, Layouts(problem.operands.size(), in_rows));
}

// Both loss kernels end with log-probabilities, classes and weights.
template <auto Loop, int OutputCount>
Plan plan_class_loss(const Problem& problem) {
  const size_t count = problem.operands.size();
  const Layout& log_probs = problem.operands[count - 3];
  const DType compute = compute_type(log_probs.dtype);
  Layouts wanted = all_contiguous(problem.operands, compute);
  wanted[count - 2].dtype = DType::Int64;
  const ClassLoss loss{problem.attributes[0], from_attribute(problem.attributes[1]),
                       loops::LossReduction(problem.attributes[2])};
  return staged(Loop({log_probs.shape[0], log_probs.shape[1]}, compute, loss), problem.operands,
                wanted, {OutputCount});
}

const Kernel kSoftmax{"softmax", plan_softmax, [](const Dims& attributes) {
                        return attributes[1] ? "log_softmax" : "softmax";
                      }};
const Kernel kSoftmaxBackward{"softmax_backward", plan_softmax};
const Kernel kNllLoss{"nll_loss", plan_class_loss<loops::nll_loss, 2>};
const Kernel kCrossEntropyBackward{"cross_entropy_backward",
                                   plan_class_loss<loops::cross_entropy_backward, 1>};

Array run_softmax(const Operands& inputs, int64_t dim, bool log) {
  const char* op = log ? "log_softmax" : "softmax";
  const Array& x = *inputs[0];
  if (!is_float(x.dtype)) fail<NotImplementedError>(op, "not defined for ", x.dtype, " tensors");
  Array out = Array::empty(x.shape, x.dtype);
  launch(inputs.size() == 1 ? kSoftmax : kSoftmaxBackward, {&out}, inputs,
         {wrap_dim(op, dim, x.rank()), log});
  return out;
}

Dims checked_attributes(const Array& log_probs, const Array& target, const Array* weight,
                        ClassLoss loss) {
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
  return {loss.ignore_index, as_attribute(loss.smoothing), int(loss.reduction)};
}

Dims loss_shape(const Array& target, ClassLoss loss) {
  return loss.reduction == loops::LossReduction::None ? target.shape : Dims{};
}

}  // namespace

Array softmax(const Array& x, int64_t dim, bool log) { return run_softmax({&x}, dim, log); }

Array softmax_backward(const Array& grad, const Array& y, int64_t dim, bool log) {
  if (grad.shape != y.shape)
    fail("softmax", "a gradient of shape ", grad.shape, " does not fit shape ", y.shape);
  return run_softmax({&grad, &y}, dim, log);
}

std::pair<Array, Array> nll_loss(const Array& log_probs, const Array& target, const Array* weight,
                                 ClassLoss loss) {
  const Dims attributes = checked_attributes(log_probs, target, weight, loss);
  Array out = Array::empty(loss_shape(target, loss), log_probs.dtype);
  Array divisor = Array::empty({}, compute_type(log_probs.dtype));
  launch(kNllLoss, {&out, &divisor}, {&log_probs, &target, weight}, attributes);
  return {out, divisor};
}

Array cross_entropy_backward(const Array& grad, const Array& divisor, const Array& log_probs,
                             const Array& target, const Array* weight, ClassLoss loss) {
  const Dims attributes = checked_attributes(log_probs, target, weight, loss);
  if (grad.shape != loss_shape(target, loss) || divisor.rank() != 0)
    fail("cross_entropy", "a gradient of shape ", grad.shape, " does not fit the loss");
  Array out = Array::empty(log_probs.shape, grad.dtype);
  launch(kCrossEntropyBackward, {&out}, {&grad, &divisor, &log_probs, &target, weight}, attributes);
  return out;
}

}  // namespace tinydnn::kernels
