// The kernels that the compiler puts in place of batch norm, an activation and max pooling.
// loops/norm_pool.h explains their operands.
#include "loops/norm_pool.h"

#include "kernels/staging.h"
#include "loops/batch_norm.h"

namespace tinydnn::kernels {
namespace {

struct NormPool {
  double eps;
  bool batch_statistics;      // whether the mean and the variance depend on the input
  const Formula* activation;  // null for none
  Parameters parameters;
  std::array<int64_t, 2> window;  // 1 by 1 for no pooling
  std::array<int64_t, 2> stride, padding;

  void fields(auto field) {
    field("eps", eps);
    field("batch_statistics", batch_statistics);
    field("activation", activation);
    field("parameters", parameters);
    field("window", window);
    field("stride", stride);
    field("padding", padding);
  }
};

// Stages images as channels-last in the input's dtype, and the rest as float32 vectors.
Plan on_images(Plan plan, const Problem& problem) {
  if (problem["input"].dtype == DType::Float16) return {"declined", nullptr};
  Layouts wanted;
  for (const Layout& operand : problem.operands)
    wanted.push_back(operand.rank() == 4
                         ? Layout::channels_last(operand.shape, problem["input"].dtype)
                         : operand.contiguous_as(DType::Float32));
  return staged(std::move(plan), problem.operands, wanted,
                {int(problem.signature->outputs.size())});
}

Plan plan_moments(const Problem& problem) {
  return on_images(loops::channel_moments(problem["input"]), problem);
}

template <auto Overlapping, auto Pooled, auto Unpooled>
Plan plan(const Problem& problem, const NormPool& attributes) {
  const auto& [eps, batch_statistics, activation, parameters, window, stride, padding] = attributes;
  const Formula* slope = activation ? activation->gradient : nullptr;
  const bool reads_result =
      slope && activation->activation->gradient_takes == GradientTakes::Result;
  const loops::NormPool settings{eps,          batch_statistics, activation, slope,  parameters,
                                 reads_result, window[0],        window[1],  stride, padding};
  const Layout &input = problem["input"],
               &pooled = problem[Overlapping == loops::norm_overlap ? "result" : "grad"];
  for (int i : {0, 1})
    if (stride[i] != window[i] || padding[i] ||
        pooled.shape[2 + i] != input.shape[2 + i] / window[i])
      return on_images(Overlapping(input, pooled, settings), problem);
  const auto make = window[0] * window[1] > 1 ? Pooled : Unpooled;
  return on_images(make(input, settings), problem);
}

const Kernel kMoments{
    {.name = "channel_moments", .outputs = {"mean", "variance"}, .inputs = {"input"}},
    plan_moments};
const KernelWith<NormPool> kForward{
    {.name = "norm_pool",
     .outputs = {"result", "chosen?"},
     .inputs = {"input", "mean?", "variance?", "scale?", "shift?"}},
    plan<loops::norm_overlap, loops::norm_pool, loops::norm_activate>};
const KernelWith<NormPool> kGradient{
    {.name = "norm_pool_gradient",
     .outputs = {"input_grad", "scale_grad?", "shift_grad?"},
     .inputs = {"grad", "chosen?", "input", "mean?", "variance?", "scale?", "shift?"}},
    plan<loops::norm_overlap_gradient, loops::norm_pool_gradient, loops::norm_activate_gradient>};

}  // namespace
}  // namespace tinydnn::kernels
