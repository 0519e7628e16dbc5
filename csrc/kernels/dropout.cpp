// Dropout, which is also its own gradient.
#include "loops/dropout.h"

#include "kernels/kernels.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

struct Dropout {
  double p;
  int64_t shared;  // how many of the last dims share one draw

  void fields(auto field) {
    field("p", p);
    field("shared", shared);
  }
};

// Elements are numbered as in a contiguous array, so the mask does not depend on their strides.
Plan plan_dropout(const Problem& problem, const Dropout& settings) {
  const Layout dense = problem["result"].dense_as(problem["result"].dtype);
  Dims draws = dense.shape;
  std::fill(draws.end() - settings.shared, draws.end(), 1);
  const Layout numbers = Layout::contiguous(draws, dense.dtype).broadcast_to(dense.shape);
  return staged(loops::dropout(dense, numbers, settings.p), problem.operands,
                {dense, dense, problem["key"]});
}

const KernelWith<Dropout> kDropout{
    {.name = "dropout", .outputs = {"result"}, .inputs = {"input", "key"}}, plan_dropout};

}  // namespace

void check_dropout(const Array& key, double p) {
  if (key.dtype != DType::Int64 || key.numel() != 1 || !(p >= 0 && p <= 1))
    fail("dropout", "expected one int64 key and a probability, got shape ", key.shape, " and ", p);
}

Array dropout(const Array& x, const Array& key, double p, int64_t shared) {
  check_dropout(key, p);
  if (!is_float(x.dtype))
    fail<NotImplementedError>("dropout", "not defined for ", x.dtype, " tensors");
  Array out = x.is_expanded() ? Array::empty(x.shape, x.dtype) : Array::empty_like(x, x.dtype);
  launch(kDropout, {&out}, {&x, &key}, {p, std::clamp<int64_t>(shared, 0, x.rank())});
  return out;
}

}  // namespace tinydnn::kernels
