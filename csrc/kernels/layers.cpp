// The table of oneDNN's layers, and staging their operands.
#include "kernels/layers.h"

#include "kernels/staging.h"
#include "loops/pooling.h"
#include "onednn/layers.h"

namespace tinydnn::kernels {
namespace {

using Planner = std::optional<Plan> (*)(const onednn::Call&);

// The first attribute is the layer's number, and the rest are its settings.
template <Planner Make>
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
  // Where the bf16 primitive is missing or wrong, the f32 one may serve. Not if there is a
  // workspace, since forward and backward would then have to agree on which it is.
  if (!plan && dtype == DType::BFloat16 && forms.find('w') == std::string::npos) {
    for (Layout& layout : wanted) layout.dtype = DType::Float32;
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

// onednn/layers.h names the operands and the settings.
const Layer kLayers[] = {
    {{"convolution", plan_layer<onednn::convolution>}, "a", "apf", 9},
    {{"convolution_input_gradient", plan_layer<onednn::convolution_input_gradient>}, "a", "ap", 9},
    {{"convolution_weight_gradient", plan_layer<onednn::convolution_weight_gradient>},
     "pf",
     "aa",
     9},
    {{"pooling", plan_layer<repaired_pooling>}, "aw", "a", 12},
    {{"pooling_gradient", plan_layer<onednn::pooling_gradient>}, "a", "aw", 12},
    {{"resampling", plan_layer<onednn::resampling>}, "a", "a", 1},
    {{"resampling_gradient", plan_layer<onednn::resampling_gradient>}, "a", "a", 1},
    {{"batch_norm", plan_layer<onednn::batch_norm>}, "aff", "affff", 1},
    {{"batch_norm_gradient", plan_layer<onednn::batch_norm_gradient>}, "aff", "aafff", 2},
    {{"layer_norm", plan_layer<onednn::layer_norm>}, "pff", "pff", 1},
    {{"layer_norm_gradient", plan_layer<onednn::layer_norm_gradient>}, "pff", "ppfff", 1},
    {{"recurrent", plan_layer<onednn::recurrent>}, "ppfw", "ppfppf", 3},
    {{"recurrent_gradient", plan_layer<onednn::recurrent_gradient>}, "ffffff", "ppfppfppffffw", 3},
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
