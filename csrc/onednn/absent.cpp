// Takes the place of this folder's other files in a build without oneDNN. Every planner declines,
// so each kernel runs a loop of ours, and a layer that has none runs its definition.
#include "onednn/layers.h"

namespace tinydnn::onednn {

using MaybePlan = std::optional<Plan>;

std::optional<std::string> version() { return {}; }
MaybePlan unless_refused(const std::function<MaybePlan()>& plan) { return plan(); }

std::optional<Eltwise> eltwise(const Formula&, const Parameters&, int64_t, DType) { return {}; }
std::optional<EltwiseAlgorithm> post_op(const Epilogue&) { return {}; }
MaybePlan binary(const Formula&, const Layouts&) { return {}; }
MaybePlan matmul(const Layout&, const Layout&, const Layout&, bool, const Epilogue&, bool) {
  return {};
}
bool suits_matmul(const Layout&) { return false; }
Layout unaliased(Layout matrix, int, int64_t) { return matrix; }
MaybePlan reorder(const Layout&, const Layout&) { return {}; }
MaybePlan concat(int64_t, const Dims&, DType) { return {}; }

MaybePlan convolution(const Call&, const Convolution&) { return {}; }
MaybePlan convolution_input_gradient(const Call&, const Convolution&) { return {}; }
MaybePlan convolution_weight_gradient(const Call&, const Convolution&) { return {}; }
MaybePlan fused_convolution(const Call&, const Convolution&, const Epilogue&) { return {}; }
MaybePlan fused_deconvolution(const Call&, const Convolution&, const Epilogue&) { return {}; }
MaybePlan pooling(const Call&, const Pooling&) { return {}; }
MaybePlan pooling_gradient(const Call&, const Pooling&) { return {}; }
MaybePlan resampling(const Call&, const Resampling&) { return {}; }
MaybePlan batch_norm(const Call&, const Norm&) { return {}; }
MaybePlan batch_norm_gradient(const Call&, const BatchNormGradient&) { return {}; }
MaybePlan layer_norm(const Call&, const Norm&) { return {}; }
MaybePlan layer_norm_gradient(const Call&, const Norm&) { return {}; }
MaybePlan recurrent(const Call&, const Recurrence&) { return {}; }
MaybePlan recurrent_gradient(const Call&, const Recurrence&) { return {}; }

}  // namespace tinydnn::onednn
