// Batched matrix products and the linear layer.
#include "core/thresholds.h"
#include "core/views.h"
#include "kernels/kernels.h"
#include "kernels/staging.h"
#include "loops/gemm.h"

namespace tinydnn::kernels {
namespace {

Dims with_batch(Dims batch, const Dims& matrix) {
  batch.push_back(matrix[matrix.size() - 2]);
  batch.push_back(matrix.back());
  return batch;
}

Dims batch_of(const Layout& x) { return {x.shape.begin(), x.shape.end() - 2}; }

bool suits_onednn(const Layout& out, const Layout& a, const Layout& b) {
  const bool transposed = a.strides.back() != 1 || b.strides.back() != 1;
  return thresholds::matmul(out.shape[out.rank() - 2], out.shape.back(), a.shape.back(), transposed,
                            out.dtype);
}

Plan plan_matmul(const Problem& problem) {
  const Layouts& actual = problem.operands;
  const Layout& out = problem["result"];
  const Dims batch = batch_of(out);
  if (suits_onednn(out, problem["input"], problem["weight"])) {
    Layouts wanted = all_contiguous(actual, out.dtype);
    for (int i : {1, 2})
      if (onednn::suits_matmul(actual[i])) wanted[i] = actual[i];
    if (out.rank() == 2) {
      wanted[1] = onednn::unaliased(wanted[1], 1, out.shape[1]);
      wanted[2] = onednn::unaliased(wanted[2], 0, out.shape[0]);
    }
    auto matmul = [&](const Layouts& operands) {
      auto full_rank = [&](const Layout& x) {
        Dims shape(out.rank() - x.rank(), 1);
        shape.append(x.shape);
        return x.broadcast_to(shape);
      };
      return onednn::matmul(operands[0], full_rank(operands[1]), full_rank(operands[2]),
                            problem.has("bias"));
    };
    if (auto plan = on_onednn(out.dtype, actual, wanted, matmul)) return *plan;
    if (auto plan = on_onednn(out.dtype, actual, all_contiguous(actual, out.dtype), matmul))
      return *plan;
  }

  Layouts wanted = all_contiguous(actual, compute_type(out.dtype));
  for (int i : {1, 2})
    if (actual[i].dtype == wanted[i].dtype) wanted[i] = actual[i];
  auto batched = [&](const Layout& x) { return x.broadcast_to(with_batch(batch, x.shape)); };
  return staged(loops::gemm(wanted[0], batched(wanted[1]), batched(wanted[2]), problem.has("bias")),
                actual, wanted);
}

// In any product, "input" is the left matrix and "weight" the right one.
const Kernel kMatmul{{.name = "matmul",
                      .outputs = {"result"},
                      .inputs = {"input", "weight", "bias?"},
                      .keeps = "weight"},
                     plan_matmul};

Array multiply(const char* op, const Array& a, const Array& b, const Array* bias) {
  if (a.dtype != b.dtype || (bias && bias->dtype != a.dtype))
    fail(op, "expected one dtype, got ", a.dtype, " and ",
         a.dtype != b.dtype ? b.dtype : bias->dtype);
  if (a.dtype == DType::Bool) fail<NotImplementedError>(op, "not defined for bool tensors");
  Dims shape = with_batch(broadcast_shapes(op, batch_of(a), batch_of(b)), a.shape);
  shape.back() = b.shape.back();
  Array out = Array::empty(shape, a.dtype);
  launch(kMatmul, {&out}, {&a, &b, bias});
  return out;
}

}  // namespace

Plan plan_product(const Layout& out, const Layout& a, const Layout& b, bool bias) {
  const Layout row = Layout::contiguous({out.shape.back()}, out.dtype);
  return plan_matmul({&kMatmul, {out, a, b, row}, {true, true, true, bias}});
}

Array matmul(const Array& a, const Array& b, bool transpose_a, bool transpose_b) {
  if (a.rank() < 2 || b.rank() < 2)
    fail("matmul", "expected matrices, got shapes ", a.shape, " and ", b.shape);
  const Array left = transpose_a ? transpose(a, -1, -2) : a;
  const Array right = transpose_b ? transpose(b, -1, -2) : b;
  if (left.shape.back() != right.shape[right.rank() - 2])
    fail("matmul", "shapes ", left.shape, " and ", right.shape, " cannot be multiplied");
  return multiply("matmul", left, right, nullptr);
}

Array linear(const Array& x, const Array& weight, const Array* bias) {
  if (x.rank() == 0 || weight.rank() != 2 || x.shape.back() != weight.shape[1])
    fail("linear", "an input of shape ", x.shape, " cannot be multiplied by a weight of shape ",
         weight.shape, ": their last sizes must be equal");
  if (bias && bias->shape != Dims{weight.shape[0]})
    fail("linear", "a bias of shape ", bias->shape, " does not fit a weight of shape ",
         weight.shape);
  if (x.rank() == 2) return multiply("linear", x, transpose(weight, 0, 1), bias);
  const Array rows = reshape("linear", x, {product(x.shape, 0, x.rank() - 1), x.shape.back()});
  Dims shape = x.shape;
  shape.back() = weight.shape[0];
  return linear(rows, weight, bias).viewed(Layout::contiguous(shape, x.dtype));
}

}  // namespace tinydnn::kernels
