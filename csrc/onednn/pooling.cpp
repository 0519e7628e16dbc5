// Layers that change an image's size: pooling and resampling.
#include "onednn/primitive.h"

namespace tinydnn::onednn {
namespace {

dnnl::pooling_forward::primitive_desc forward_pooling(const Call& call, const Pooling& settings,
                                                      const char* input, const char* result) {
  using enum dnnl::algorithm;
  const dnnl::algorithm kinds[] = {pooling_max, pooling_avg_include_padding,
                                   pooling_avg_exclude_padding};
  return {
      engine(),
      settings.training ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference,
      kinds[settings.kind],
      describe(call, input),
      describe(call, result),
      dims(settings.stride),
      dims(settings.size),
      dims(settings.dilation, -1),
      dims(settings.padding_before),
      dims(settings.padding_after),
      attributes()};
}

int threads_of(const Call& call, const char* other) {
  return threads_for(call.operands[0].numel() + call[other].numel());
}

}  // namespace

std::optional<Plan> pooling(const Call& call, const Pooling& settings) {
  if (pooling_is_faulty(call, settings, false)) return std::nullopt;
  return primitive(threads_of(call, "input"),
                   arguments_of(call, {DNNL_ARG_DST, DNNL_ARG_WORKSPACE, DNNL_ARG_SRC}, 2),
                   [&] { return forward_pooling(call, settings, "input", "result"); });
}

std::optional<Plan> pooling_gradient(const Call& call, const Pooling& settings) {
  if (pooling_is_faulty(call, settings, true)) return std::nullopt;
  const auto arguments =
      arguments_of(call, {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_WORKSPACE}, 1);
  dnnl::pooling_forward::primitive_desc hint;
  const auto plan = primitive(threads_of(call, "grad"), arguments, [&] {
    hint = forward_pooling(call, settings, "input_grad", "grad");
    return dnnl::pooling_backward::primitive_desc(
        engine(), hint.get_algorithm(), describe(call, "input_grad"), describe(call, "grad"),
        dims(settings.stride), dims(settings.size), dims(settings.dilation, -1),
        dims(settings.padding_before), dims(settings.padding_after), hint, attributes());
  });
  return plan && call.fits_workspace(*plan) ? plan : std::nullopt;
}

std::optional<Plan> resampling(const Call& call, const Resampling& settings) {
  using enum dnnl::algorithm;
  if (has_huge_image(call)) return std::nullopt;
  return primitive(threads_of(call, "input"), arguments_of(call, {DNNL_ARG_DST, DNNL_ARG_SRC}, 1),
                   [&] {
                     return dnnl::resampling_forward::primitive_desc(
                         engine(), dnnl::prop_kind::forward_inference,
                         settings.linear ? resampling_linear : resampling_nearest,
                         describe(call, "input"), describe(call, "result"), attributes());
                   });
}

}  // namespace tinydnn::onednn
