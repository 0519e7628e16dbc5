// Arrays made from nothing: sequences and random numbers.
#include "core/batching.h"
#include "kernels/kernels.h"

namespace tinydnn::kernels {
namespace {

using loops::Distribution;

Plan plan_iota(const Problem& problem) { return loops::iota(problem["result"].numel()); }

struct Random {
  Distribution distribution;
  int64_t bound;  // of integers

  void fields(auto field) {
    field("distribution", distribution, {"uniform", "normal", "integer", "permutation"});
    field("bound", bound);
  }
};

Plan plan_random(const Problem& problem, const Random& attributes) {
  const Layout& out = problem["result"];
  return loops::random(attributes.distribution, out.numel(), out.dtype, attributes.bound);
}

const Kernel kIota{{.name = "arange", .outputs = {"result"}, .inputs = {}}, plan_iota};
const KernelWith<Random> kRandom{{.name = "random",
                                  .outputs = {"result", "generator"},
                                  .inputs = {},
                                  .reads_outputs = true,
                                  .draws = true},
                                 plan_random};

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
  if (batching.in_backward)
    fail("vmap", "the backward pass of a mapped function cannot draw random numbers");
  for (const auto& [level, randomness] : batching.running) {
    if (randomness == Randomness::Error)
      fail("vmap", "the function draws random numbers; pass randomness='different' or 'same'");
    if (randomness == Randomness::Different) make_batched("random", out, level);
  }
  launch(kRandom, {&out, &generator}, {}, {distribution, bound});
  return out;
}

}  // namespace tinydnn::kernels
