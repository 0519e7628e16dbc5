// Scaled dot-product attention and its gradient.
#include "loops/attention.h"

#include "kernels/kernels.h"

namespace tinydnn::kernels {
namespace {

struct Attention {
  bool causal;
  double dropout;  // its probability, if there is a seed

  void fields(auto field) {
    field("causal", causal);
    field("dropout", dropout);
  }
};

// The inputs may have batch shapes that only broadcast to the outputs'. Scalar: the scale.
template <auto Loop>
Plan plan_attention(const Problem& problem, const Attention& attributes) {
  Problem wide = problem;
  const int row = problem.operands[0].rank() - 2;
  auto widen = [&](Layout& x, int64_t rows, int64_t columns) {
    Dims shape = problem.operands[0].shape;
    shape[row] = rows, shape[row + 1] = columns;
    x = x.broadcast_to(shape);
  };
  for (Layout* x : {&wide["query"], &wide["key"], &wide["value"]})
    widen(*x, x->shape[x->rank() - 2], x->shape.back());
  if (problem.has("mask")) widen(wide["mask"], wide["query"].shape[row], wide["key"].shape[row]);
  return Loop(wide.operands, attributes.causal, attributes.dropout);
}

const KernelWith<Attention> kAttention{{.name = "attention",
                                        .outputs = {"result"},
                                        .inputs = {"query", "key", "value", "mask?", "seed?"}},
                                       plan_attention<loops::attention>};
const KernelWith<Attention> kAttentionBackward{
    {.name = "attention_backward",
     .outputs = {"query_grad", "key_grad", "value_grad"},
     .inputs = {"query", "key", "value", "mask?", "seed?", "grad"}},
    plan_attention<loops::attention_backward>};

// The shape of the result, if the loop serves these arguments.
std::optional<Dims> result_shape(const Array& q, const Array& k, const Array& v, const Array* mask,
                                 const Array* seed, double p) {
  if (seed) check_dropout(*seed, p);
  if (q.dtype != DType::Float32 && q.dtype != DType::BFloat16) return std::nullopt;
  Dims shape;
  for (int seen = 0; const Array* x : {&q, &k, &v}) {
    if (x->rank() < 2 || x->dtype != q.dtype || x->numel() == 0) return std::nullopt;
    const Dims batch{x->shape.begin(), x->shape.end() - 2};
    // The loop draws for each head anew, so heads must not share their weights.
    if (seed && ++seen == 3 && !broadcasts_to(batch, shape)) return std::nullopt;
    shape = broadcast_shapes("scaled_dot_product_attention", shape, batch);
  }
  shape.push_back(q.shape[q.rank() - 2]);
  shape.push_back(k.shape[k.rank() - 2]);
  if (q.shape.back() != k.shape.back() || v.shape[v.rank() - 2] != shape.back() ||
      (mask && (mask->dtype != DType::Float32 || !broadcasts_to(mask->shape, shape))))
    return std::nullopt;
  shape.back() = v.shape.back();
  return shape;
}

// Whether PyTorch's result would lie as the query does. Elsewhere it is contiguous, and programs
// count on either when they call `view`.
bool follows_query(const Array& q, const Array& k, const Array& v, const Array* mask) {
  return (!mask || mask->rank() != 3) && std::ranges::all_of(std::array{&q, &k, &v}, [&](auto* x) {
           return x->rank() == 4 && x->strides[3] == 1 && x->shape[0] == q.shape[0] &&
                  x->shape[1] == q.shape[1] && x->shape[3] == q.shape[3];
         });
}

}  // namespace

std::optional<Array> attention(const Array& q, const Array& k, const Array& v, const Array* mask,
                               const Array* seed, bool causal, double scale, double p) {
  const std::optional<Dims> shape = result_shape(q, k, v, mask, seed, p);
  if (!shape) return std::nullopt;
  // One query fills one lane of each vector, so against many keys plain dot products are faster.
  if (q.shape[q.rank() - 2] == 1 && k.numel() >= 1 << 17 && q.dtype == DType::Float32)
    return std::nullopt;
  Array out = Array::empty(follows_query(q, k, v, mask) ? q.dense_as(q.dtype)
                                                        : Layout::contiguous(*shape, q.dtype));
  launch(kAttention, {&out}, {&q, &k, &v, mask, seed}, {causal, p}, {scale});
  return out;
}

Arrays attention_backward(const Array& grad, const Array& q, const Array& k, const Array& v,
                          const Array* mask, const Array* seed, bool causal, double scale,
                          double p) {
  if (result_shape(q, k, v, mask, seed, p) != grad.shape || grad.dtype != q.dtype)
    fail("scaled_dot_product_attention", "a ", grad.dtype, " gradient of shape ", grad.shape,
         " does not fit the result");
  // Each has the strides of its input, so undoing the views that made the input copies nothing.
  Arrays grads;
  for (const Array* x : {&q, &k, &v}) {
    Dims shape = grad.shape;
    std::copy(x->shape.end() - 2, x->shape.end(), shape.end() - 2);
    grads.push_back(Array::empty(x->broadcast_to(shape).dense_as(q.dtype)));
  }
  launch(kAttentionBackward, {&grads[0], &grads[1], &grads[2]}, {&q, &k, &v, mask, seed, &grad},
         {causal, p}, {scale});
  return grads;
}

}  // namespace tinydnn::kernels
