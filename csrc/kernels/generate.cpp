// Arrays made from nothing: sequences and random numbers.
#include "kernels/kernels.h"

namespace tinydnn::kernels {
namespace {

using loops::Distribution;

const Kernel kIota{"arange",
                   [](const Problem& problem) { return loops::iota(problem.operands[0].numel()); }};

const Kernel kRandom{"random", [](const Problem& problem) {
                       const Layout& out = problem.operands[0];
                       return loops::random(Distribution(problem.attributes[0]), out.numel(),
                                            out.dtype, problem.attributes[1]);
                     }};

}  // namespace

Array iota(int64_t count) {
  Array out = Array::empty({count}, DType::Int64);
  launch(kIota, {&out}, {});
  return out;
}

Array random(const Array& generator, Distribution distribution, const Dims& shape, DType dtype,
             int64_t bound) {
  if (generator.dtype != DType::Int64 || generator.shape != Dims{2} || !generator.is_contiguous())
    fail("random", "a generator's state is two int64 values, got shape ", generator.shape);
  const bool real = distribution == Distribution::Uniform || distribution == Distribution::Normal;
  if (real && !is_float(dtype))
    fail<NotImplementedError>("random", "real numbers cannot be drawn as ", dtype);
  check_shape("random", shape);
  Array out = Array::empty(shape, real ? dtype : DType::Int64);
  launch(kRandom, {&out, &generator}, {}, {int(distribution), bound});
  return out;
}

}  // namespace tinydnn::kernels
