// The kernels that the compiler puts in place of batch norm, an activation and max pooling.
// loops/norm_pool.h names their operands.
#include "loops/norm_pool.h"

#include "kernels/staging.h"
#include "loops/batch_norm.h"

namespace tinydnn::kernels {
namespace {

// Attributes: eps; whether the statistics are the batch's; the numbers of the activation's formula
// and of its gradient's, or -1; their two parameters; whether the gradient reads the result; the
// window's height and width.
loops::NormPool settings(const Dims& a) {
  auto formula = [](int64_t number) { return number < 0 ? nullptr : &loops::formulas()[number]; };
  return {from_attribute(a[0]),
          bool(a[1]),
          formula(a[2]),
          formula(a[3]),
          {from_attribute(a[4]), from_attribute(a[5])},
          bool(a[6]),
          a[7],
          a[8]};
}

// Stages images as channels-last in the input's dtype, and the rest as float32 vectors.
Plan on_images(Plan plan, const Problem& problem, int input, int outputs) {
  Layouts wanted;
  for (const Layout& operand : problem.operands)
    wanted.push_back(operand.rank() == 4
                         ? Layout::channels_last(operand.shape, problem.operands[input].dtype)
                         : operand.contiguous_as(DType::Float32));
  return staged(std::move(plan), problem.operands, wanted, {outputs});
}

Plan plan_moments(const Problem& problem) {
  return on_images(loops::channel_moments(problem.operands[2]), problem, 2, 2);
}

template <auto Pooled, auto Unpooled, int Input, int Outputs>
Plan plan(const Problem& problem) {
  const loops::NormPool s = settings(problem.attributes);
  const auto make = s.window_height * s.window_width > 1 ? Pooled : Unpooled;
  return on_images(make(problem.operands[Input], s), problem, Input, Outputs);
}

const Kernel kMoments{"channel_moments", plan_moments};
const Kernel kForward{"norm_pool", plan<loops::norm_pool, loops::norm_activate, 2, 2>};
const Kernel kGradient{"norm_pool_gradient",
                       plan<loops::norm_pool_gradient, loops::norm_activate_gradient, 5, 3>};

}  // namespace
}  // namespace tinydnn::kernels
