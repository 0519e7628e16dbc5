// Convolution and its two gradients. The input gradient is also the transposed convolution.
#include "onednn/layers.h"

namespace tinydnn::onednn {
namespace {

using Desc = dnnl::memory::desc;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

struct Convolution {
  Desc input, result, bias;
  Desc weight;      // as it lies
  Desc any_weight;  // with plain weights, a channels-last convolution is `ref`
  dnnl::memory::dims stride, dilation, before, after;
  int threads;

  Convolution(const Call& call, int input_at, int weight_at, int result_at, Desc bias = {})
      : input(call.desc(input_at)),
        result(call.desc(result_at)),
        bias(bias),
        weight(call.desc(weight_at)),
        stride(call.pair(0)),
        dilation(call.pair(2, -1)),
        before(call.pair(4)),
        after(call.pair(6)) {
    const Layout& w = call.operands[weight_at];
    if (const auto groups = int64_t(call.settings[8]); groups > 1)
      weight = weight.reshape({groups, w.shape[0] / groups, w.shape[1], w.shape[2], w.shape[3]});
    any_weight = {weight.get_dims(), weight.get_data_type(), dnnl::memory::format_tag::any};
    threads = threads_for(call.operands[result_at].numel() * (1 + w.numel() / w.shape[0] / 16));
  }

  dnnl::convolution_forward::primitive_desc forward(dnnl::prop_kind kind,
                                                    const dnnl::primitive_attr& attr) const {
    return {engine(), kind,   kDirect,  input,  any_weight, bias,
            result,   stride, dilation, before, after,      attr};
  }
  auto hint() const { return forward(dnnl::prop_kind::forward_training, attributes()); }
};

}  // namespace

std::optional<Plan> convolution(const Call& call) {
  const Convolution c(call, 1, 2, 0, call.desc(3));
  auto arguments = call.arguments({DNNL_ARG_DST, DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS}, 1);
  arguments[2].desc = c.weight;
  const auto attr = with_post_ops(call.epilogue, c.result, arguments);
  return primitive(
      c.threads, arguments, [&] { return c.forward(dnnl::prop_kind::forward_inference, attr); },
      [&](std::string_view name) { return convolution_is_faulty(name, call); });
}

std::optional<Plan> deconvolution(const Call& call) {
  const Convolution c(call, 0, 2, 1, call.desc(3));
  auto arguments = call.arguments({DNNL_ARG_DST, DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS}, 1);
  const Desc weight = arguments[2].desc = c.weight.permute_axes(
      c.weight.get_ndims() == 4 ? std::vector{1, 0, 2, 3} : std::vector{0, 2, 1, 3, 4});
  const auto attr = with_post_ops(call.epilogue, c.input, arguments);
  auto make = [&] {
    return dnnl::deconvolution_forward::primitive_desc(
        engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::deconvolution_direct,
        c.result, {weight.get_dims(), weight.get_data_type(), dnnl::memory::format_tag::any},
        c.bias, c.input, c.stride, c.dilation, c.before, c.after, attr);
  };
  return primitive(c.threads, arguments, make, [&](std::string_view name) {
    return transposed_convolution_is_faulty(name, call) ||
           deconvolution_repeats_its_epilogue(name, call);
  });
}

std::optional<Plan> convolution_input_gradient(const Call& call) {
  const Convolution c(call, 0, 2, 1);
  auto arguments = call.arguments({DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS}, 1);
  arguments[2].desc = c.weight;
  const auto hint = c.hint();  // moving on to another implementation reads it again
  auto make = [&] {
    return dnnl::convolution_backward_data::primitive_desc(engine(), kDirect, c.input, c.any_weight,
                                                           c.result, c.stride, c.dilation, c.before,
                                                           c.after, hint, attributes());
  };
  return primitive(c.threads, arguments, make, [&](std::string_view name) {
    return transposed_convolution_is_faulty(name, call);
  });
}

std::optional<Plan> convolution_weight_gradient(const Call& call) {
  if (weight_gradient_is_faulty(call)) return std::nullopt;
  const Convolution c(call, 3, 0, 2, call.desc(1));
  auto arguments = call.arguments(
      {DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS, DNNL_ARG_DIFF_DST, DNNL_ARG_SRC}, 2);
  arguments[0].desc = c.weight;
  return primitive(c.threads, arguments, [&] {
    return dnnl::convolution_backward_weights::primitive_desc(
        engine(), kDirect, c.input, c.any_weight, c.bias, c.result, c.stride, c.dilation, c.before,
        c.after, c.hint(), attributes());
  });
}

}  // namespace tinydnn::onednn
