// Layers that only our loops compute, in any float dtype. As with those of layers.cpp, Python
// checks their arguments and allocates their results, and no operand is empty.
#include "kernels/layers.h"
#include "kernels/staging.h"
#include "loops/distances.h"
#include "loops/sampling.h"
#include "loops/standardize.h"
#include "loops/taps.h"

namespace tinydnn::kernels {
namespace {

Problem computing(Problem problem, DType dtype) {
  problem.operands = all_contiguous(problem.operands, compute_type(dtype));
  return problem;
}

struct Mix {
  loops::ImageTaps taps;
  bool transposed;

  void fields(auto field) { field("taps", taps), field("transposed", transposed); }
};

Plan plan_mix(const Problem& problem, const Mix& mix) {
  Layouts wanted;
  for (const Layout& x : problem.operands)
    wanted.push_back(Layout::channels_last(x.shape, compute_type(x.dtype)));
  return staged(loops::mix_taps(wanted[0], wanted[1], mix.taps, mix.transposed), problem.operands,
                wanted);
}

struct Largest {
  loops::ImageTaps taps;

  void fields(auto field) { field("taps", taps); }
};

Plan plan_largest(const Problem& problem, const Largest& largest) {
  const Layout& x = problem["input"];
  const DType dtype = x.shape[2] * x.shape[3] > INT32_MAX ? DType::Float64 : compute_type(x.dtype);
  const Layout out = Layout::channels_last(problem["result"].shape, dtype);
  const Layout in = Layout::channels_last(x.shape, dtype);
  return staged(loops::largest_tap(out, in, largest.taps), problem.operands,
                {out, out.dense_as(DType::Int64), in}, {2});
}

template <auto Loop>
Plan plan_standardize(const Problem& problem, const loops::Standardize& settings) {
  const Problem wanted = computing(problem, problem["input"].dtype);
  return staged(Loop(wanted["input"], settings), problem.operands, wanted.operands, {3});
}

struct Order {
  double p;

  void fields(auto field) { field("p", p); }
};

Plan plan_distances(const Problem& problem, const Order& order) {
  const Problem wanted = computing(problem, problem["a"].dtype);
  return staged(loops::distances(wanted["a"], wanted["b"], order.p), problem.operands,
                wanted.operands);
}

Plan plan_distances_gradient(const Problem& problem, const Order& order) {
  Problem wanted = computing(problem, problem["a"].dtype);
  wanted["weights"] = wanted["distances"] = problem["distances"].dense_as(wanted["a"].dtype);
  return staged(loops::distances_gradient(wanted["a"], wanted["b"], wanted["weights"], order.p),
                problem.operands, wanted.operands);
}

template <auto Loop, int Outputs>
Plan plan_sample(const Problem& problem, const loops::Sampling& settings) {
  const Problem wanted = computing(problem, problem["input"].dtype);
  return staged(Loop(wanted["input"], wanted["grid"], settings), problem.operands, wanted.operands,
                {Outputs});
}

const KernelWith<Mix> kMix{{.name = "mix_taps", .outputs = {"result"}, .inputs = {"input"}},
                           plan_mix};
const KernelWith<Largest> kLargest{
    {.name = "largest_tap", .outputs = {"result", "places"}, .inputs = {"input"}}, plan_largest};
const KernelWith<loops::Standardize> kStandardize{{.name = "standardize",
                                                   .outputs = {"result", "mean", "variance"},
                                                   .inputs = {"input", "scale?", "shift?"}},
                                                  plan_standardize<loops::standardize>};
const KernelWith<loops::Standardize> kStandardizeGradient{
    {.name = "standardize_gradient",
     .outputs = {"input_grad", "scale_grad?", "shift_grad?"},
     .inputs = {"grad", "input", "mean", "variance", "scale?"}},
    plan_standardize<loops::standardize_gradient>};
const KernelWith<Order> kPairDistances{
    {.name = "distances", .outputs = {"result"}, .inputs = {"a", "b"}}, plan_distances};
const KernelWith<Order> kDistancesGradient{{.name = "distances_gradient",
                                            .outputs = {"a_grad"},
                                            .inputs = {"weights", "distances", "a", "b"}},
                                           plan_distances_gradient};
const KernelWith<loops::Sampling> kSample{
    {.name = "sample", .outputs = {"result"}, .inputs = {"input", "grid"}},
    plan_sample<loops::sample, 1>};
const KernelWith<loops::Sampling> kSampleGradient{{.name = "sample_gradient",
                                                   .outputs = {"grid_grad", "input_grad?"},
                                                   .inputs = {"grad", "input", "grid"}},
                                                  plan_sample<loops::sample_gradient, 2>};

const Kernel* const kLoopLayers[] = {
    &kMix,           &kLargest,           &kStandardize, &kStandardizeGradient,
    &kPairDistances, &kDistancesGradient, &kSample,      &kSampleGradient};

}  // namespace

std::span<const Kernel* const> loop_layers() { return kLoopLayers; }

}  // namespace tinydnn::kernels
