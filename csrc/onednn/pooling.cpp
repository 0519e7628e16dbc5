// Layers that change an image's size: pooling and resampling.
#include "onednn/layers.h"

namespace tinydnn::onednn {
namespace {

using enum dnnl::algorithm;

dnnl::pooling_forward::primitive_desc forward_pooling(const Call& call, int input, int result) {
  const dnnl::algorithm kinds[] = {pooling_max, pooling_avg_include_padding,
                                   pooling_avg_exclude_padding};
  return {
      engine(),
      call.settings[11] ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference,
      kinds[size_t(call.settings[kPoolingKind]) % 3],
      call.desc(input),
      call.desc(result),
      call.pair(0),
      call.pair(8),
      call.pair(2, -1),
      call.pair(4),
      call.pair(6),
      attributes()};
}

dnnl::resampling_forward::primitive_desc forward_resampling(const Call& call, int input,
                                                            int result) {
  return {engine(),
          dnnl::prop_kind::forward_training,
          call.settings[0] ? resampling_linear : resampling_nearest,
          call.desc(input),
          call.desc(result),
          attributes()};
}

int threads_of(const Call& call, int other) {
  return threads_for(call.operands[0].numel() + call.operands[other].numel());
}

}  // namespace

std::optional<Plan> pooling(const Call& call) {
  if (pooling_is_faulty(call, false)) return std::nullopt;
  return primitive(threads_of(call, 2),
                   call.arguments({DNNL_ARG_DST, DNNL_ARG_WORKSPACE, DNNL_ARG_SRC}, 2),
                   [&] { return forward_pooling(call, 2, 0); });
}

std::optional<Plan> pooling_gradient(const Call& call) {
  if (pooling_is_faulty(call, true)) return std::nullopt;
  const auto arguments =
      call.arguments({DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_WORKSPACE}, 1);
  const auto plan = primitive(threads_of(call, 1), arguments, [&] {
    const auto hint = forward_pooling(call, 0, 1);
    return dnnl::pooling_backward::primitive_desc(
        engine(), hint.get_algorithm(), call.desc(0), call.desc(1), call.pair(0), call.pair(8),
        call.pair(2, -1), call.pair(4), call.pair(6), hint, attributes());
  });
  return plan && call.fits_workspace(2, *plan) ? plan : std::nullopt;
}

std::optional<Plan> resampling(const Call& call) {
  if (resampling_is_faulty(call, false)) return std::nullopt;
  return primitive(threads_of(call, 1), call.arguments({DNNL_ARG_DST, DNNL_ARG_SRC}, 1),
                   [&] { return forward_resampling(call, 1, 0); });
}

std::optional<Plan> resampling_gradient(const Call& call) {
  if (resampling_is_faulty(call, true)) return std::nullopt;
  return primitive(threads_of(call, 1), call.arguments({DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST}, 1),
                   [&] {
                     return dnnl::resampling_backward::primitive_desc(
                         engine(), call.settings[0] ? resampling_linear : resampling_nearest,
                         call.desc(0), call.desc(1), forward_resampling(call, 0, 1), attributes());
                   });
}

}  // namespace tinydnn::onednn
