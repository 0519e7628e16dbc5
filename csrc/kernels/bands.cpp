// The kernel that stands for a stack of convolutions. Only the compiler calls it.
#include "loops/bands.h"

#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

Plan plan_stack(const Problem& problem, const loops::bands::Stack& stack) {
  Problem wanted = problem;
  const bool adds = problem.has("residual");
  for (Layout* image : {&wanted["result"], &wanted[adds ? "residual" : "result"]})
    if (image->strides[1] != 1 && image->shape[1] > 1)
      *image = Layout::channels_last(image->shape, image->dtype);
  const auto plan = loops::bands::plan(stack, wanted["result"],
                                       adds ? &wanted["residual"] : nullptr, wanted.all("pieces"));
  return plan ? staged(*plan, problem.operands, wanted.operands) : Plan{"declined", nullptr};
}

const KernelWith<loops::bands::Stack> kStack{{.name = "convolution_stack",
                                              .outputs = {"result"},
                                              .inputs = {"parameters", "residual?", "pieces..."},
                                              .keeps = "parameters"},
                                             plan_stack};

}  // namespace
}  // namespace tinydnn::kernels
