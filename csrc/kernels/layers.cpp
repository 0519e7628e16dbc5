// The table of oneDNN's layers, and staging their operands.
#include "kernels/layers.h"

#include "kernels/staging.h"
#include "loops/batch_norm.h"
#include "loops/convolution.h"
#include "loops/norm_pool.h"
#include "loops/pooling.h"
#include "onednn/layers.h"

namespace tinydnn::kernels {
namespace {

using Planner = std::optional<Plan> (*)(const onednn::Call&);

// The first attribute is the layer's number, and the rest are its settings.
template <Planner Make, bool Float32MayServe = true>
Plan plan_layer(const Problem& problem) {
  const Layer& layer = layers()[problem.attributes[0]];
  const std::string forms = std::string(layer.outputs) + std::string(layer.inputs);
  Layouts wanted;
  for (const Layout& operand : problem.operands) {
    const char form = forms[wanted.size()];
    if (operand.numel() == 0 && form != 'w') return {"declined", nullptr};
    wanted.push_back(form == 'a'
                         ? Layout::channels_last(operand.shape, operand.dtype)
                         : operand.contiguous_as(form == 'f' ? DType::Float32 : operand.dtype));
  }
  std::vector<double> settings;
  for (int i = 1; i < problem.attributes.size(); ++i)
    settings.push_back(from_attribute(problem.attributes[i]));
  auto make = [&](const Layouts& operands) -> std::optional<Plan> {
    try {
      return Make({operands, problem.present, settings});
    } catch (const dnnl::error&) {
      return std::nullopt;
    }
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

std::optional<Plan> repaired_pooling(const onednn::Call& call) {
  const auto plan = onednn::pooling(call);
  if (!plan || call.settings[onednn::kPoolingKind] != 0) return plan;
  const loops::Windows windows{call.pair(0), call.pair(2), call.pair(4), call.pair(8)};
  return in_sequence(*plan, loops::repair_max_pooling(call.operands[0], call.operands[2], windows));
}

// oneDNN's batch norm is several times slower unless the channels fill whole vectors. Where its
// sums would drift and the loop has too few channels, the layer's definition runs.
std::optional<Plan> primitive_unless_loop(std::optional<Plan> primitive, const Layout& x,
                                          const std::function<Plan()>& loop) {
  if (!primitive) return std::nullopt;  // it has checked the operands
  const bool drifts = x.numel() / x.shape[1] > onednn::kLongestSum;
  if (x.shape[1] >= 4 && (x.shape[1] % 16 || drifts)) return loop();
  return drifts ? std::nullopt : primitive;
}

std::optional<Plan> batch_norm(const onednn::Call& call) {
  const Layout& x = call.operands[3];
  return primitive_unless_loop(onednn::batch_norm(call), x, [&] {
    const Plan moments = loops::channel_moments(x);
    const Plan loop = loops::norm_activate(x, {.eps = call.settings[0]});
    return Plan{loop.name, [=](Data d, const double*) {
                  if (!d[6]) moments.run(d + 1, nullptr);
                  const Data statistics = d[6] ? d + 6 : d + 1;
                  std::byte* all[] = {d[0],          nullptr, d[3], statistics[0],
                                      statistics[1], d[4],    d[5]};
                  loop.run(all, nullptr);
                }};
  });
}

std::optional<Plan> batch_norm_gradient(const onednn::Call& call) {
  const Layout& x = call.operands[4];
  return primitive_unless_loop(onednn::batch_norm_gradient(call), x, [&] {
    const Plan loop = loops::norm_activate_gradient(
        x, {.eps = call.settings[0], .batch_statistics = !call.settings[1]});
    return Plan{loop.name, [=](Data d, const double*) {
                  std::byte* all[] = {d[0], d[1], d[2], d[3], nullptr,
                                      d[4], d[5], d[6], d[7], nullptr};
                  loop.run(all, nullptr);
                }};
  });
}

// The loop for a convolution or for its weight gradient, where that is faster than oneDNN.
std::optional<Plan> convolution_loop(const Problem& problem, bool gradient) {
  const int result_at = gradient ? 2 : 0, input_at = gradient ? 3 : 1;
  const int weight_at = gradient ? 0 : 2, bias_at = gradient ? 1 : 3;
  Layouts wanted = problem.operands;
  Layout &result = wanted[result_at], &input = wanted[input_at], &weight = wanted[weight_at];
  for (const Layout* each : {&result, &input, &weight})
    if (each->rank() != 4 || each->numel() == 0 || !onednn::takes(each->dtype)) return std::nullopt;
  // Groups fail this test too.
  if (input.shape[1] != weight.shape[1] || result.shape[1] != weight.shape[0] ||
      input.shape[0] != result.shape[0] ||
      (problem.present[bias_at] && wanted[bias_at].shape != Dims{weight.shape[0]}))
    return std::nullopt;
  // The loop computes in float32, at half the rate of bf16 instructions.
  if (onednn::working_type(input.dtype) != DType::Float32) return std::nullopt;

  result = Layout::channels_last(result.shape, input.dtype);
  if (input.shape[1] > loops::kFewChannels || !input.is_contiguous())
    input = Layout::channels_last(input.shape, input.dtype);
  weight = loops::weight_layout(weight.shape);
  wanted[bias_at] = wanted[bias_at].contiguous_as(DType::Float32);
  auto pair = [&](int first) {
    return std::vector{int64_t(from_attribute(problem.attributes[first + 1])),
                       int64_t(from_attribute(problem.attributes[first + 2]))};
  };
  const loops::Windows windows{pair(0), pair(2), pair(4), {weight.shape[2], weight.shape[3]}};
  const auto plan = gradient ? loops::convolution_weight_gradient(result, input, windows)
                             : loops::convolution(result, input, windows);
  if (!plan) return std::nullopt;
  return staged(*plan, problem.operands, wanted, {1 + gradient});
}

template <Planner Make, bool Gradient>
Plan plan_convolution(const Problem& problem) {
  const auto loop = convolution_loop(problem, Gradient);
  return loop ? *loop : plan_layer<Make>(problem);
}

// onednn/layers.h names the operands and the settings.
const Layer kLayers[] = {
    {{"convolution", plan_convolution<onednn::convolution, false>}, "a", "apf", 9},
    {{"convolution_input_gradient", plan_layer<onednn::convolution_input_gradient>}, "a", "ap", 9},
    {{"convolution_weight_gradient", plan_convolution<onednn::convolution_weight_gradient, true>},
     "pf",
     "aa",
     9},
    {{"pooling", plan_layer<repaired_pooling>}, "aw", "a", 12},
    {{"pooling_gradient", plan_layer<onednn::pooling_gradient>}, "a", "aw", 12},
    {{"resampling", plan_layer<onednn::resampling>}, "a", "a", 1},
    {{"resampling_gradient", plan_layer<onednn::resampling_gradient>}, "a", "a", 1},
    {{"batch_norm", plan_layer<batch_norm>}, "aff", "affff", 1},
    {{"batch_norm_gradient", plan_layer<batch_norm_gradient>}, "aff", "aafff", 2},
    {{"layer_norm", plan_layer<onednn::layer_norm>}, "pff", "pff", 1},
    {{"layer_norm_gradient", plan_layer<onednn::layer_norm_gradient>}, "pff", "ppfff", 1},
    {{"recurrent", plan_layer<onednn::recurrent, false>}, "ppfw", "ppfppf", 3},
    {{"recurrent_gradient", plan_layer<onednn::recurrent_gradient, false>},
     "ffffff",
     "ppfppfppffffw",
     3},
};

}  // namespace

std::span<const Layer> layers() { return kLayers; }

std::optional<Array> run_layer(const Layer& layer, const MaybeArrays& outputs,
                               const MaybeArrays& inputs, const std::vector<double>& settings) {
  const bool has_workspace = layer.outputs.ends_with('w');
  if (outputs.size() + has_workspace != layer.outputs.size() ||
      inputs.size() != layer.inputs.size() || settings.size() != layer.settings)
    fail(layer.kernel.name, "wrong number of operands or settings");
  Operands written, read;
  for (const auto& array : outputs) written.push_back(array ? &*array : nullptr);
  for (const auto& array : inputs) read.push_back(array ? &*array : nullptr);
  Dims attributes{&layer - kLayers};
  for (double setting : settings) attributes.push_back(as_attribute(setting));
  if (!written[0] || written[0]->numel() == 0) return std::nullopt;

  int64_t bytes = 0;
  if (has_workspace) {
    OperandLayouts all;
    all.append(written);
    all.push_back(nullptr);
    all.append(read);
    bytes = plan_for(layer.kernel, all, attributes)->workspace;
  }
  Array workspace = Array::empty({bytes}, DType::UInt8);
  if (has_workspace) written.push_back(bytes ? &workspace : nullptr);
  if (!launch(layer.kernel, written, read, attributes)) return std::nullopt;
  return workspace;
}

}  // namespace tinydnn::kernels
