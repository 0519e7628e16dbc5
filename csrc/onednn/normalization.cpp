// Batch and layer normalization.
#include "onednn/layers.h"

namespace tinydnn::onednn {
namespace {

using enum dnnl::prop_kind;
using Flags = dnnl::normalization_flags;

Flags flags(bool scale, bool shift, bool given_statistics) {
  return (scale ? Flags::use_scale : Flags::none) | (shift ? Flags::use_shift : Flags::none) |
         (given_statistics ? Flags::use_global_stats : Flags::none);
}

int threads_of(const Call& call) { return threads_for(call.operands[0].numel()); }

// Threads share a single image by channels, while the kernels around this one share it by rows, so
// each would fetch half of its data from the other's cache. As a batch of rows it is shared alike.
Layouts rows_as_batch(Layouts operands) {
  for (Layout& x : operands)
    if (x.rank() == 4 && x.shape[0] == 1)
      x = Layout::channels_last({x.shape[2], x.shape[1], 1, x.shape[3]}, x.dtype);
  return operands;
}

template <class Forward, class Backward>
std::optional<Plan> gradient(const Call& call, bool given_statistics) {
  const Flags options = flags(call.present[1], call.present[2], given_statistics);
  const auto desc = call.desc(0);
  const float eps = float(call.settings[0]);
  auto arguments = call.arguments(
      {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_SCALE, DNNL_ARG_DIFF_SHIFT, DNNL_ARG_DIFF_DST, DNNL_ARG_SRC,
       DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_SCALE},
      3);
  // oneDNN 3.2's layer norm insists on being given the shift, which it does not read.
  if (call.present[2] && std::is_same_v<Forward, dnnl::layer_normalization_forward>)
    arguments.push_back({DNNL_ARG_SHIFT, 2, call.desc(2)});
  return primitive(threads_of(call), arguments, [&] {
    const typename Forward::primitive_desc hint(engine(), forward_training, desc, desc, eps,
                                                options, attributes());
    return typename Backward::primitive_desc(engine(), backward, desc, desc, desc, eps, options,
                                             hint, attributes());
  });
}

}  // namespace

std::optional<Plan> batch_norm(const Call& original) {
  if (has_huge_image(original)) return std::nullopt;
  const Layouts operands = rows_as_batch(original.operands);
  const Call call{operands, original.present, original.settings};
  const bool given = call.present[6];
  const auto arguments =
      call.arguments({DNNL_ARG_DST, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_SRC, DNNL_ARG_SCALE,
                      DNNL_ARG_SHIFT, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE},
                     3);
  return primitive(threads_of(call), arguments, [&] {
    return dnnl::batch_normalization_forward::primitive_desc(
        engine(), given ? forward_inference : forward_training, call.desc(3), call.desc(0),
        float(call.settings[0]), flags(call.present[4], call.present[5], given), attributes());
  });
}

std::optional<Plan> batch_norm_gradient(const Call& call) {
  if (has_huge_image(call)) return std::nullopt;
  return gradient<dnnl::batch_normalization_forward, dnnl::batch_normalization_backward>(
      {rows_as_batch(call.operands), call.present, call.settings}, call.settings[1]);
}

std::optional<Plan> layer_norm(const Call& call) {
  if (call.operands[0].shape.back() > 8 * kLongestSum) return std::nullopt;  // in 8 lanes or more
  const auto arguments = call.arguments({DNNL_ARG_DST, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE,
                                         DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_SHIFT},
                                        3);
  return primitive(threads_of(call), arguments, [&] {
    return dnnl::layer_normalization_forward::primitive_desc(
        engine(), forward_training, call.desc(3), call.desc(0), float(call.settings[0]),
        flags(call.present[4], call.present[5], false), attributes());
  });
}

std::optional<Plan> layer_norm_gradient(const Call& call) {
  const bool sums_rows = call.present[1] || call.present[2];
  if (sums_rows && call.operands[0].shape[0] > kLongestSum) return std::nullopt;
  return gradient<dnnl::layer_normalization_forward, dnnl::layer_normalization_backward>(call,
                                                                                         false);
}

}  // namespace tinydnn::onednn
