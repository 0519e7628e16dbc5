// Convolution and its two gradients. The input gradient is also the transposed convolution.
#include "onednn/primitive.h"

namespace tinydnn::onednn {
namespace {

using Desc = dnnl::memory::desc;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

struct Descriptors {
  Desc input, result, bias;
  Desc weight;      // as it lies
  Desc any_weight;  // with plain weights, a channels-last convolution is `ref`
  dnnl::memory::dims stride, dilation, before, after;
  int threads;

  // The names say which of the call's operands play the roles of the forward convolution's.
  Descriptors(const Call& call, const Convolution& settings, const char* input_name,
              const char* weight_name, const char* result_name, Desc bias = {})
      : input(describe(call, input_name)),
        result(describe(call, result_name)),
        bias(bias),
        weight(describe(call, weight_name)),
        stride(dims(settings.stride)),
        dilation(dims(settings.dilation, -1)),
        before(dims(settings.padding_before)),
        after(dims(settings.padding_after)) {
    const Layout& w = call[weight_name];
    if (const auto groups = settings.groups; groups > 1)
      weight = weight.reshape({groups, w.shape[0] / groups, w.shape[1], w.shape[2], w.shape[3]});
    any_weight = {weight.get_dims(), weight.get_data_type(), dnnl::memory::format_tag::any};
    threads = threads_for(call[result_name].numel() * (1 + w.numel() / w.shape[0] / 16));
  }

  dnnl::convolution_forward::primitive_desc forward(dnnl::prop_kind kind,
                                                    const dnnl::primitive_attr& attr) const {
    return {engine(), kind,   kDirect,  input,  any_weight, bias,
            result,   stride, dilation, before, after,      attr};
  }
  auto hint() const { return forward(dnnl::prop_kind::forward_training, attributes()); }
};

}  // namespace

std::optional<Plan> convolution(const Call& call, const Convolution& settings) {
  return fused_convolution(call, settings, {});
}

std::optional<Plan> fused_convolution(const Call& call, const Convolution& settings,
                                      const Epilogue& epilogue) {
  const Descriptors c(call, settings, "input", "weight", "result", describe(call, "bias"));
  auto arguments =
      arguments_of(call, {DNNL_ARG_DST, DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS}, 1);
  arguments[2].desc = c.weight;
  const auto attr = with_post_ops(epilogue, c.result, arguments);
  return primitive(
      c.threads, arguments, [&] { return c.forward(dnnl::prop_kind::forward_inference, attr); },
      [&](std::string_view name) { return convolution_is_faulty(name, call, settings); });
}

std::optional<Plan> fused_deconvolution(const Call& call, const Convolution& settings,
                                        const Epilogue& epilogue) {
  const Descriptors c(call, settings, "result", "weight", "input", describe(call, "bias"));
  auto arguments =
      arguments_of(call, {DNNL_ARG_DST, DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS}, 1);
  const Desc weight = arguments[2].desc = c.weight.permute_axes(
      c.weight.get_ndims() == 4 ? std::vector{1, 0, 2, 3} : std::vector{0, 2, 1, 3, 4});
  const auto attr = with_post_ops(epilogue, c.input, arguments);
  auto make = [&] {
    return dnnl::deconvolution_forward::primitive_desc(
        engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::deconvolution_direct,
        c.result, {weight.get_dims(), weight.get_data_type(), dnnl::memory::format_tag::any},
        c.bias, c.input, c.stride, c.dilation, c.before, c.after, attr);
  };
  return primitive(c.threads, arguments, make, [&](std::string_view name) {
    // The one that wraps a convolution applies its post-ops in a scalar loop, 60 times slower.
    return name.starts_with("conv:") || transposed_convolution_is_faulty(name, call, settings) ||
           deconvolution_repeats_its_epilogue(name, call, settings);
  });
}

std::optional<Plan> convolution_input_gradient(const Call& call, const Convolution& settings) {
  const Descriptors c(call, settings, "result", "weight", "input");
  auto arguments = arguments_of(call, {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS}, 1);
  arguments[2].desc = c.weight;
  const auto hint = c.hint();
  auto make = [&] {
    return dnnl::convolution_backward_data::primitive_desc(engine(), kDirect, c.input, c.any_weight,
                                                           c.result, c.stride, c.dilation, c.before,
                                                           c.after, hint, attributes());
  };
  return primitive(c.threads, arguments, make, [&](std::string_view name) {
    return transposed_convolution_is_faulty(name, call, settings);
  });
}

std::optional<Plan> convolution_weight_gradient(const Call& call, const Convolution& settings) {
  if (weight_gradient_is_faulty(call, settings)) return std::nullopt;
  const Descriptors c(call, settings, "input", "weight_grad", "grad", describe(call, "bias_grad"));
  auto arguments = arguments_of(
      call, {DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS, DNNL_ARG_DIFF_DST, DNNL_ARG_SRC}, 2);
  arguments[0].desc = c.weight;
  dnnl::convolution_forward::primitive_desc hint;
  return primitive(c.threads, arguments, [&] {
    hint = c.hint();
    return dnnl::convolution_backward_weights::primitive_desc(
        engine(), kDirect, c.input, c.any_weight, c.bias, c.result, c.stride, c.dilation, c.before,
        c.after, hint, attributes());
  });
}

}  // namespace tinydnn::onednn
