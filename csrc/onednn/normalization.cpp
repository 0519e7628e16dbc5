// Batch and layer normalization.
#include "onednn/primitive.h"

namespace tinydnn::onednn {
namespace {

using enum dnnl::prop_kind;
using Flags = dnnl::normalization_flags;

Flags flags(bool scale, bool shift, bool given_statistics) {
  return (scale ? Flags::use_scale : Flags::none) | (shift ? Flags::use_shift : Flags::none) |
         (given_statistics ? Flags::use_global_stats : Flags::none);
}

int threads_of_norm(const Call& call) { return threads_for(call.operands[0].numel()); }

// Threads share a single image by channels, while the kernels around this one share it by rows, so
// each would fetch half of its data from the other's cache. As a batch of rows it is shared alike.
Call rows_as_batch(Call call) {
  for (Layout& x : call.operands)
    if (x.rank() == 4 && x.shape[0] == 1)
      x = Layout::channels_last({x.shape[2], x.shape[1], 1, x.shape[3]}, x.dtype);
  return call;
}

template <class Forward, class Backward>
std::optional<Plan> gradient(const Call& call, float eps, bool given_statistics) {
  const Flags options = flags(call.has("scale_grad"), call.has("shift_grad"), given_statistics);
  const auto desc = describe(call, "input_grad");
  auto arguments =
      arguments_of(call,
                   {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_SCALE, DNNL_ARG_DIFF_SHIFT, DNNL_ARG_DIFF_DST,
                    DNNL_ARG_SRC, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_SCALE},
                   3);
  // oneDNN 3.2's layer norm insists on being given the shift, which it does not read.
  if (call.has("shift_grad") && std::is_same_v<Forward, dnnl::layer_normalization_forward>)
    arguments.push_back({DNNL_ARG_SHIFT, call.index("shift_grad"), describe(call, "shift_grad")});
  typename Forward::primitive_desc hint;
  return primitive(threads_of_norm(call), arguments, [&] {
    hint = typename Forward::primitive_desc(engine(), forward_training, desc, desc, eps, options,
                                            attributes());
    return typename Backward::primitive_desc(engine(), backward, desc, desc, desc, eps, options,
                                             hint, attributes());
  });
}

}  // namespace

std::optional<Plan> batch_norm(const Call& original, const Norm& settings) {
  if (has_huge_image(original)) return std::nullopt;
  const Call call = rows_as_batch(original);
  const bool given = call.has("mean");
  const auto arguments =
      arguments_of(call,
                   {DNNL_ARG_DST, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_SRC, DNNL_ARG_SCALE,
                    DNNL_ARG_SHIFT, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE},
                   3);
  return primitive(threads_of_norm(call), arguments, [&] {
    return dnnl::batch_normalization_forward::primitive_desc(
        engine(), given ? forward_inference : forward_training, describe(call, "input"),
        describe(call, "result"), float(settings.eps),
        flags(call.has("scale"), call.has("shift"), given), attributes());
  });
}

std::optional<Plan> batch_norm_gradient(const Call& call, const BatchNormGradient& settings) {
  if (has_huge_image(call)) return std::nullopt;
  return gradient<dnnl::batch_normalization_forward, dnnl::batch_normalization_backward>(
      rows_as_batch(call), float(settings.eps), !settings.batch_statistics);
}

std::optional<Plan> layer_norm(const Call& call, const Norm& settings) {
  constexpr int64_t kLanes = kArm ? 4 : 8;  // the fewest among which it shares a row's sum
  if (call["result"].shape.back() > kLanes * kLongestSum) return std::nullopt;
  const auto arguments = arguments_of(call,
                                      {DNNL_ARG_DST, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_SRC,
                                       DNNL_ARG_SCALE, DNNL_ARG_SHIFT},
                                      3);
  return primitive(threads_of_norm(call), arguments, [&] {
    return dnnl::layer_normalization_forward::primitive_desc(
        engine(), forward_training, describe(call, "input"), describe(call, "result"),
        float(settings.eps), flags(call.has("scale"), call.has("shift"), false), attributes());
  });
}

std::optional<Plan> layer_norm_gradient(const Call& call, const Norm& settings) {
  const bool sums_rows = call.has("scale_grad") || call.has("shift_grad");
  if (sums_rows && call["input_grad"].shape[0] > kLongestSum) return std::nullopt;
  return gradient<dnnl::layer_normalization_forward, dnnl::layer_normalization_backward>(
      call, float(settings.eps), false);
}

}  // namespace tinydnn::onednn
