// Choosing among our own plans for a convolution, and staging their operands.
#include "kernels/convolution.h"

#include <mutex>

#include "core/thresholds.h"
#include "kernels/staging.h"
#include "loops/convolution.h"
#include "loops/depthwise.h"
#include "loops/im2col.h"
#include "loops/tap_products.h"
#include "loops/winograd.h"

namespace tinydnn::kernels {
namespace {

using enum Pass;
using onednn::Pair;

// A pass's operands in float32 or float64, named for their roles in the forward convolution.
struct Roles {
  Pass pass;
  const Problem& actual;
  const onednn::Convolution& settings;
  DType dtype = actual["input"].dtype, working = compute_type(dtype);
  Problem wanted{actual.signature, all_contiguous(actual.operands, working), actual.present};
  Layout& result = wanted[pass == Forward ? "result" : pass == InputGradient ? "input" : "grad"];
  Layout& input = wanted[pass == InputGradient ? "result" : "input"];
  Layout& weight = wanted[pass == WeightGradient ? "weight_grad" : "weight"];
  const char* bias = pass == Forward ? "bias" : "bias_grad";
  bool has_bias = pass != InputGradient && actual.has(bias);

  // Whether our plans serve the operands at all. If so, it makes them channels-last.
  bool prepare(bool depthwise = false) {
    // They compute in float32, at half the rate of bf16 instructions.
    const DType like = depthwise && dtype == DType::Float64 ? DType::Float32 : dtype;
    if (!onednn::takes(like) || onednn::working_type(like) != DType::Float32) return false;
    return fits_groups() && (depthwise ? is_depthwise() : settings.groups == 1);
  }

  // Whether the operands' channels and batches agree. It makes them channels-last.
  bool fits_groups() {
    for (Layout* each : {&result, &input, &weight}) {
      if (each->rank() != 4 || each->numel() == 0) return false;
      *each = Layout::channels_last(each->shape, working);
    }
    const int64_t groups = settings.groups;
    return groups > 0 && input.shape[1] == groups * weight.shape[1] &&
           weight.shape[0] % groups == 0 && result.shape[1] == weight.shape[0] &&
           input.shape[0] == result.shape[0] &&
           (!has_bias || wanted[bias].shape == Dims{weight.shape[0]});
  }
  bool is_depthwise() const { return settings.groups == weight.shape[0] && weight.shape[1] == 1; }

  // For the plans that take either order, which spares them a copy.
  void accept_contiguous_weight() {
    const Layout& given = actual[pass == WeightGradient ? "weight_grad" : "weight"];
    if (given.is_contiguous()) weight = given.contiguous_as(DType::Float32);
  }

  Pair size() const { return {weight.shape[2], weight.shape[3]}; }
  loops::Windows windows() const { return windows_of(settings, size()); }

  Plan and_bias_gradient(const Plan& plan) const {
    if (!has_bias) return plan;
    const Layout sums = Layout::contiguous({1, result.shape[1], 1, 1}, working);
    return plan.with_run(in_sequence(plan, on_operands(plan_sum(sums, result), {1, 2})).run);
  }
  Plan staged(const Plan& plan) const {
    return kernels::staged(plan, actual.operands, wanted.operands, {1 + (pass == WeightGradient)});
  }
};

// A kernel that covers the whole image makes a linear layer over the images, and a 1x1 kernel one
// over the pixels. Of the latter, only the weight's gradient is faster as a product.
std::optional<Plan> as_product(Roles& r) {
  const Pair plane{r.input.shape[2], r.input.shape[3]}, seen{r.result.shape[2], r.result.shape[3]};
  const bool whole = r.size() == plane && r.settings.dilation == Pair{1, 1} && seen == Pair{1, 1};
  const bool pointwise = r.pass == WeightGradient && r.input.shape[1] >= 32 &&
                         r.size() == Pair{1, 1} && r.settings.stride == Pair{1, 1} && seen == plane;
  if (!(whole || pointwise) || r.settings.padding_before != Pair{}) return std::nullopt;
  // Both must flatten in one order, so it is the smaller that gets reordered.
  if (whole && r.weight.shape[0] > r.input.shape[0])
    for (Layout* each : {&r.input, &r.weight}) *each = each->contiguous_as(each->dtype);
  auto rows = [whole](const Layout& x) {
    const int64_t length = whole ? x.numel() / x.shape[0] : x.shape[1];
    return Layout::contiguous({x.numel() / length, length}, x.dtype);
  };
  const Layout y = rows(r.result), x = rows(r.input), w = rows(r.weight);
  if (r.pass == Forward) return r.staged(plan_product(y, x, w.permuted({1, 0}), r.has_bias));
  if (r.pass == InputGradient)
    return r.staged(on_operands(plan_product(x, y, w, false), {0, 1, 2, kAbsent}));
  const Plan product = plan_product(w, y.permuted({1, 0}), x, false);
  return r.staged(r.and_bias_gradient(on_operands(product, {0, 2, 3, kAbsent})));
}

std::optional<Plan> by_patches(Roles& r) {
  if (r.pass == InputGradient) return std::nullopt;
  if (r.dtype == DType::BFloat16) r.result.dtype = r.input.dtype = r.dtype;
  if (r.input.shape[1] <= loops::kFewChannels && r.actual["input"].is_contiguous())
    r.input = r.input.contiguous_as(r.input.dtype);
  r.weight = loops::weight_layout(r.weight.shape);
  const auto planner = r.pass == Forward ? loops::convolution : loops::convolution_weight_gradient;
  const auto plan = planner(r.result, r.input, r.windows());
  return plan ? std::optional(r.staged(*plan)) : std::nullopt;
}

std::optional<Plan> by_window_matrix(Roles& r) {
  if (r.pass == InputGradient)
    if (const auto plan = loops::col2im_input_gradient(r.result, r.input, r.windows()))
      return r.staged(*plan);
  if (r.pass == WeightGradient)
    if (const auto plan = loops::im2col_weight_gradient(r.result, r.input, r.windows()))
      return r.staged(r.and_bias_gradient(on_operands(*plan, {0, 2, 3})));
  return std::nullopt;
}

// Reverses the middle axis of [outer, taps, inner].
void flip(float* to, const float* from, int64_t outer, int64_t taps, int64_t inner) {
  for (int64_t i = 0; i < outer * taps; ++i)
    std::copy_n(from + i * inner, inner, to + (i + taps - 1 - 2 * (i % taps)) * inner);
}

// A few filters would leave most of each vector empty. With a stride of 1, the convolution is also
// the transposed one of the flipped weight, whose few channels the loops above handle well.
std::optional<Plan> as_transposed(Roles& r) {
  const int64_t filters = r.weight.shape[0], channels = r.weight.shape[1];
  const int64_t taps = r.size()[0] * r.size()[1];
  if (r.pass == InputGradient || filters > loops::kFewChannels || channels < 8 || taps == 1 ||
      r.settings.stride != Pair{1, 1})
    return std::nullopt;
  loops::Windows windows = r.windows();
  for (int i : {0, 1})
    windows.padding[i] = windows.dilation[i] * (windows.size[i] - 1) - windows.padding[i];
  const bool forward = r.pass == Forward;
  const auto plan = forward ? loops::col2im_input_gradient(r.input, r.result, windows, r.has_bias)
                            : loops::convolution_weight_gradient(r.input, r.result, windows);
  if (!plan) return std::nullopt;
  r.weight = Layout::ordered(r.weight.shape, DType::Float32,
                             forward ? Dims{1, 2, 3, 0} : Dims{2, 3, 0, 1});
  const Plan flipping = plan->with_run([=, run = plan->run](Data d, Context) {
    const Buffer flipped(filters * channels * taps * 4);
    std::byte* of_forward[] = {d[0], d[1], flipped.data(), d[3]};
    std::byte* of_gradient[] = {flipped.data(), nullptr, d[3], d[2]};
    if (forward) flip(flipped.data<float>(), as<float>(d[2]), channels, taps, filters);
    run(forward ? of_forward : of_gradient, nullptr);
    if (!forward) flip(as<float>(d[0]), flipped.data<float>(), 1, taps, filters * channels);
  });
  return r.staged(forward ? flipping : r.and_bias_gradient(flipping));
}

bool depthwise_pays(const Roles& r) {
  const bool dilated = r.settings.dilation != Pair{1, 1}, of_weight = r.pass == WeightGradient;
  return r.working == DType::Float64 ||
         (r.pass != Forward &&
          !thresholds::depthwise_gradient(r.input.shape[1], dilated, of_weight));
}

Plan by_channels(Roles& r) {
  const loops::Windows windows = r.windows();
  r.weight = Layout::ordered(r.weight.shape, r.working, {2, 3, 0, 1});
  if (r.pass == Forward) return r.staged(loops::depthwise(r.result, r.input, windows));
  if (r.pass == InputGradient)
    return r.staged(loops::depthwise_input_gradient(r.result, r.input, windows));
  const Plan plan = loops::depthwise_weight_gradient(r.result, r.input, windows);
  return r.staged(r.and_bias_gradient(on_operands(plan, {0, 2, 3})));
}

}  // namespace

loops::Windows windows_of(const onednn::Sliding& sliding, Pair size) {
  using onednn::dims;
  return {dims(sliding.stride), dims(sliding.dilation), dims(sliding.padding_before), dims(size)};
}

std::optional<Plan> direct_convolution(Pass pass, const Problem& problem,
                                       const onednn::Convolution& settings) {
  for (const auto planner : {as_product, as_transposed, by_patches, by_window_matrix})
    if (Roles roles{pass, problem, settings}; roles.prepare())
      if (auto plan = planner(roles)) return plan;
  Roles roles{pass, problem, settings};
  return roles.prepare(true) && depthwise_pays(roles) ? std::optional(by_channels(roles))
                                                      : std::nullopt;
}

Plan general_convolution(Pass pass, const Problem& problem, const onednn::Convolution& settings) {
  Roles r{pass, problem, settings};
  if (!onednn::takes(r.dtype) || !r.fits_groups()) return {"declined", nullptr};
  if (r.is_depthwise()) return by_channels(r);
  r.accept_contiguous_weight();
  namespace products = loops::tap_products;
  const products::Convolution all{r.result, r.input, r.weight, r.windows(), settings.groups};
  if (pass == Forward) return r.staged(products::forward(all));
  if (pass == InputGradient) return r.staged(products::input_gradient(all));
  return r.staged(r.and_bias_gradient(on_operands(products::weight_gradient(all), {0, 2, 3})));
}

std::optional<Plan> winograd_convolution(Pass pass, const Problem& problem,
                                         const onednn::Convolution& settings,
                                         const std::function<Plan(const Problem&)>& direct) {
  Roles r{pass, problem, settings};
  if (!r.prepare()) return std::nullopt;
  r.accept_contiguous_weight();
  namespace winograd = loops::winograd;
  const auto planner = pass == Forward         ? winograd::convolution
                       : pass == InputGradient ? winograd::input_gradient
                                               : winograd::weight_gradient;
  const winograd::Attempt attempt = planner(r.result, r.input, r.weight, r.windows());
  if (!attempt) return std::nullopt;
  const Plan general = general_convolution(pass, r.wanted, settings);
  struct Fallback {
    std::once_flag once;
    Plan plan;
  };
  const auto again = std::make_shared<Fallback>();
  const Plan plan{
      "loop:winograd", [=, wanted = r.wanted](Data d, Context context) {
        const bool skip = pass == WeightGradient;
        std::byte* operands[] = {d[0], d[1 + skip], d[2 + skip], pass == Forward ? d[3] : nullptr};
        Kept* kept = context.kept && context.kept->operand == 2 ? context.kept : nullptr;
        if (attempt(operands, kept)) return;
        // Planned only now, since oneDNN takes milliseconds to generate code for each new shape.
        std::call_once(again->once, [&] {
          again->plan = direct(wanted);
          if (!again->plan.run) again->plan = general;  // oneDNN has been turned off meanwhile
        });
        again->plan.run(d, nullptr);
      }};
  return r.staged(pass == WeightGradient ? r.and_bias_gradient(plan) : plan);
}

}  // namespace tinydnn::kernels
