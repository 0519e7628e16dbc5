// The table of oneDNN's layers, and staging their operands.
#include "kernels/layers.h"

#include "core/thresholds.h"
#include "kernels/convolution.h"
#include "kernels/recurrent.h"
#include "kernels/staging.h"
#include "loops/batch_norm.h"
#include "loops/lanes.h"
#include "loops/norm_pool.h"
#include "loops/pooling.h"
#include "onednn/layers.h"

namespace tinydnn::kernels {
namespace {

using enum Form;
using onednn::Call;
using onednn::Convolution;

// Gives `Make` the operands in the forms that the kernel declares.
template <auto Make, bool Float32MayServe = true, class Settings>
Plan plan_layer(const Problem& problem, const Settings& settings) {
  const Signature& layer = *problem.signature;
  Layouts wanted;
  for (const auto* side : {&layer.outputs, &layer.inputs})
    for (const Slot& slot : *side) {
      const Layout& operand = problem.operands[wanted.size()];
      if (operand.numel() == 0 && slot.form != Workspace) return {"declined", nullptr};
      wanted.push_back(
          slot.form == Image
              ? Layout::channels_last(operand.shape, operand.dtype)
              : operand.contiguous_as(slot.form == Float32 ? DType::Float32 : operand.dtype));
    }
  auto make = [&](const Layouts& operands) {
    return onednn::unless_refused(
        [&] { return Make({{&layer, operands, problem.present}}, settings); });
  };
  const int outputs = int(layer.outputs.size());
  const DType dtype = wanted[outputs].dtype;
  auto plan = on_onednn(dtype, problem.operands, wanted, make, {outputs});
  // Where the bf16 primitive is missing or wrong, the f32 one may serve. Not for a recurrent layer,
  // whose forward leaves values of its own dtype in the workspace.
  if (!plan && dtype == DType::BFloat16 && Float32MayServe) {
    for (Layout& layout : wanted)
      if (layout.dtype == dtype) layout.dtype = DType::Float32;
    plan = on_onednn(dtype, problem.operands, wanted, make, {outputs});
  }
  return plan.value_or(Plan{"declined", nullptr});
}

std::optional<Plan> repaired_pooling(const Call& call, const onednn::Pooling& settings) {
  const auto plan = onednn::pooling(call, settings);
  if (!plan || settings.kind != onednn::Pooling::Max) return plan;
  return in_sequence(*plan, loops::repair_max_pooling(call["result"], call["input"],
                                                      windows_of(settings, settings.size)));
}

Plan plan_pooling(const Problem& problem, const onednn::Pooling& settings) {
  const Layout& x = problem["input"];
  const bool scatters = settings.kind == onednn::Pooling::Max && settings.training;
  const int64_t shrinks = x.numel() / std::max<int64_t>(problem["result"].numel(), 1);
  if (!thresholds::pooling(x.shape[1], x.strides[1] == 1, scatters ? shrinks : 1))
    return {"declined", nullptr};
  return plan_layer<repaired_pooling>(problem, settings);
}

// Whether all the images are alike, and the other operands have an element for each channel.
bool fits_channels(const Call& call) {
  const Layout& x = call["input"];
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const Layout& each = call.operands[i];
    const bool fits = each.rank() == 4 ? each.shape == x.shape && each.dtype == x.dtype
                                       : each.shape == Dims{x.shape[1]};
    if (call.present[i] && !fits) return false;
  }
  return true;
}

// Where the primitive's sums would drift and the loop has too few channels, the layer's definition
// runs.
std::optional<Plan> primitive_unless_loop(std::optional<Plan> primitive, const Call& call,
                                          bool pays, const std::function<Plan()>& loop) {
  // A primitive has checked the operands.
  if (!primitive && (onednn_available() || !fits_channels(call))) return std::nullopt;
  const Layout& x = call["input"];
  const bool drifts = x.numel() / x.shape[1] > onednn::kLongestSum;
  if (x.shape[1] >= loops::kFewestLanes && (!primitive || !pays || drifts)) return loop();
  return drifts ? std::nullopt : primitive;
}

std::optional<Plan> batch_norm(const Call& call, const onednn::Norm& settings) {
  const Layout& x = call["input"];
  const bool pays = thresholds::batch_norm(x.numel(), x.shape[1]);
  return primitive_unless_loop(onednn::batch_norm(call, settings), call, pays, [&] {
    const Plan moments = loops::channel_moments(x);
    const Plan loop = loops::norm_activate(x, {.eps = settings.eps});
    return loop.with_run([=](Data d, const double*) {
      if (!d[6]) moments.run(d + 1, nullptr);
      const Data statistics = d[6] ? d + 6 : d + 1;
      std::byte* all[] = {d[0], nullptr, d[3], statistics[0], statistics[1], d[4], d[5]};
      loop.run(all, nullptr);
    });
  });
}

std::optional<Plan> batch_norm_gradient(const Call& call,
                                        const onednn::BatchNormGradient& settings) {
  const Layout& x = call["input"];
  const bool pays = thresholds::batch_norm_gradient(x.shape[1]);
  return primitive_unless_loop(onednn::batch_norm_gradient(call, settings), call, pays, [&] {
    const Plan loop = loops::norm_activate_gradient(
        x, {.eps = settings.eps, .batch_statistics = settings.batch_statistics});
    return loop.with_run([=](Data d, const double*) {
      std::byte* all[] = {d[0], d[1], d[2], d[3], nullptr, d[4], d[5], d[6], d[7], nullptr};
      loop.run(all, nullptr);
    });
  });
}

template <auto Make, Pass Which>
Plan plan_convolution(const Problem& problem, const Convolution& settings) {
  auto direct = [settings](const Problem& given) {
    const auto own = direct_convolution(Which, given, settings);
    const Plan plan = own ? *own : plan_layer<Make>(given, settings);
    return plan.run ? plan : general_convolution(Which, given, settings);
  };
  const auto fast = winograd_convolution(Which, problem, settings, direct);
  return fast ? *fast : direct(problem);
}

const KernelWith<Convolution> kConvolution{
    {.name = "convolution",
     .outputs = {{"result", Image}},
     .inputs = {{"input", Image}, {"weight", Plain}, {"bias?", Float32}},
     .keeps = "weight"},
    plan_convolution<onednn::convolution, Pass::Forward>};
// This is also the transposed convolution, and its operands are named for that role.
const KernelWith<Convolution> kConvolutionInputGradient{
    {.name = "convolution_input_gradient",
     .outputs = {{"result", Image}},
     .inputs = {{"input", Image}, {"weight", Plain}},
     .keeps = "weight"},
    plan_convolution<onednn::convolution_input_gradient, Pass::InputGradient>};
const KernelWith<Convolution> kConvolutionWeightGradient{
    {.name = "convolution_weight_gradient",
     .outputs = {{"weight_grad", Plain}, {"bias_grad?", Float32}},
     .inputs = {{"grad", Image}, {"input", Image}}},
    plan_convolution<onednn::convolution_weight_gradient, Pass::WeightGradient>};
const KernelWith<onednn::Pooling> kPooling{
    {.name = "pooling",
     .outputs = {{"result", Image}, {"workspace?", Workspace}},
     .inputs = {{"input", Image}}},
    plan_pooling};
const KernelWith<onednn::Pooling> kPoolingGradient{
    {.name = "pooling_gradient",
     .outputs = {{"input_grad", Image}},
     .inputs = {{"grad", Image}, {"workspace?", Workspace}}},
    plan_layer<onednn::pooling_gradient>};
const KernelWith<onednn::Resampling> kResampling{
    {.name = "resampling", .outputs = {{"result", Image}}, .inputs = {{"input", Image}}},
    plan_layer<onednn::resampling>};
// It either is given the statistics, or measures and returns those of the batch.
const KernelWith<onednn::Norm> kBatchNorm{
    {.name = "batch_norm",
     .outputs = {{"result", Image}, {"batch_mean?", Float32}, {"batch_variance?", Float32}},
     .inputs = {{"input", Image},
                {"scale?", Float32},
                {"shift?", Float32},
                {"mean?", Float32},
                {"variance?", Float32}}},
    plan_layer<batch_norm>};
const KernelWith<onednn::BatchNormGradient> kBatchNormGradient{
    {.name = "batch_norm_gradient",
     .outputs = {{"input_grad", Image}, {"scale_grad?", Float32}, {"shift_grad?", Float32}},
     .inputs = {{"grad", Image},
                {"input", Image},
                {"mean", Float32},
                {"variance", Float32},
                {"scale?", Float32}}},
    plan_layer<batch_norm_gradient>};
const KernelWith<onednn::Norm> kLayerNorm{
    {.name = "layer_norm",
     .outputs = {{"result", Plain}, {"mean", Float32}, {"variance", Float32}},
     .inputs = {{"input", Plain}, {"scale?", Float32}, {"shift?", Float32}}},
    plan_layer<onednn::layer_norm>};
const KernelWith<onednn::Norm> kLayerNormGradient{
    {.name = "layer_norm_gradient",
     .outputs = {{"input_grad", Plain}, {"scale_grad?", Float32}, {"shift_grad?", Float32}},
     .inputs = {{"grad", Plain},
                {"input", Plain},
                {"mean", Float32},
                {"variance", Float32},
                {"scale?", Float32}}},
    plan_layer<onednn::layer_norm_gradient>};
const KernelWith<onednn::Recurrence> kRecurrent{{.name = "recurrent",
                                                 .outputs = {{"output", Plain},
                                                             {"last_h", Plain},
                                                             {"last_c?", Float32},
                                                             {"workspace?", Workspace}},
                                                 .inputs = {{"input", Plain},
                                                            {"h", Plain},
                                                            {"c?", Float32},
                                                            {"input_weight", Plain},
                                                            {"hidden_weight", Plain},
                                                            {"bias", Float32}}},
                                                plan_layer<recurrent, false>};
const KernelWith<onednn::Recurrence> kRecurrentGradient{
    {.name = "recurrent_gradient",
     .outputs = {{"input_grad", Float32},
                 {"h_grad", Float32},
                 {"c_grad?", Float32},
                 {"input_weight_grad", Float32},
                 {"hidden_weight_grad", Float32},
                 {"bias_grad", Float32}},
     .inputs = {{"input", Plain},
                {"h", Plain},
                {"c?", Float32},
                {"input_weight", Plain},
                {"hidden_weight", Plain},
                {"bias", Float32},
                {"output", Plain},
                {"last_h", Plain},
                {"last_c?", Float32},
                {"output_grad", Float32},
                {"last_h_grad", Float32},
                {"last_c_grad?", Float32},
                {"workspace?", Workspace}}},
    plan_layer<recurrent_gradient, false>};

const Kernel* const kLayers[] = {&kConvolution,
                                 &kConvolutionInputGradient,
                                 &kConvolutionWeightGradient,
                                 &kPooling,
                                 &kPoolingGradient,
                                 &kResampling,
                                 &kBatchNorm,
                                 &kBatchNormGradient,
                                 &kLayerNorm,
                                 &kLayerNormGradient,
                                 &kRecurrent,
                                 &kRecurrentGradient};

}  // namespace

std::span<const Kernel* const> layers() { return kLayers; }

std::optional<Array> run_layer(const Kernel& layer, const MaybeArrays& outputs,
                               const MaybeArrays& inputs, const Dims& attributes) {
  const bool has_workspace = layer.outputs.back().form == Workspace;
  if (outputs.size() + has_workspace != layer.outputs.size() ||
      inputs.size() != layer.inputs.size())
    fail(layer.name, "wrong number of operands");
  Operands written, read;
  for (const auto& array : outputs) written.push_back(array ? &*array : nullptr);
  for (const auto& array : inputs) read.push_back(array ? &*array : nullptr);
  if (!written[0] || written[0]->numel() == 0) return std::nullopt;

  int64_t bytes = 0;
  if (has_workspace) {
    // The plan that runs is the one for the order in which the operands are stored.
    Layouts stored;
    stored.reserve(written.size() + read.size());
    OperandLayouts all;
    for (const Operands* side : {&written, &read}) {
      if (side == &read) all.push_back(nullptr);
      for (const Array* x : *side)
        all.push_back(x ? &stored.emplace_back(x->stored_layout()) : nullptr);
    }
    bytes = plan_for(layer, all, written.size() + 1, attributes)->plan.workspace;
  }
  Array workspace = Array::empty({bytes}, DType::UInt8);
  if (has_workspace) written.push_back(bytes ? &workspace : nullptr);
  if (!launch(layer, written, read, attributes)) return std::nullopt;
  return workspace;
}

}  // namespace tinydnn::kernels
