// Activations on oneDNN's eltwise primitives, with the inputs on which each can be trusted.
#include <cmath>

#include "core/cpu.h"
#include "core/threads.h"
#include "onednn/planners.h"
#include "onednn/primitive.h"

namespace tinydnn::onednn {
namespace {

using enum dnnl::algorithm;

constexpr int64_t kFewestActivations = 4096;
// Where the slope is a few multiplications, the backward primitive is slower than our loop until
// memory is the limit.
constexpr int64_t kFewestCheapSlopes = 1 << 19;

struct Activation {
  dnnl::algorithm algorithm;
  float alpha = 0, beta = 0;
  std::optional<Trusted> trusted{};
  int64_t fewest = kFewestActivations;
};

// On AVX2 the primitive's tanh gathers from a table, at a third of our loop's speed.
bool tanh_is_fast() { return isa() >= Isa::Avx512; }

// soft_relu has no threshold. Stopping just short leaves the edge itself to the formula.
float below_threshold(float beta, float threshold) {
  return threshold / beta - 1e-5f * std::abs(threshold / beta);
}

// relu, hardtanh and hardsigmoid are in neither list. Forward they lose NaN, and backward they
// turn an infinite gradient into NaN where they are flat.
std::optional<Activation> forward(std::string_view name, float first, float second) {
  if (name == "hardswish") return {{eltwise_hardswish, 1.f / 6, 0.5f}};
  if (name == "leaky_relu" && first != 0) return {{eltwise_relu, first}};
  if (name == "sigmoid") return {{eltwise_logistic}};
  if (name == "silu") return {{eltwise_swish, 1}};
  if (name == "tanh" && tanh_is_fast()) return {{eltwise_tanh}};
  // These subtract nearly equal numbers: elu just below zero, the others in a tail.
  if (name == "elu") return {{eltwise_elu, first, 0, Trusted{.hole = -0.003f}}};
  if (name == "gelu") return {{eltwise_gelu_erf, 0, 0, Trusted{-4, 1e30f}}};
  if (name == "gelu_tanh" && tanh_is_fast()) return {{eltwise_gelu_tanh, 0, 0, Trusted{-4}}};
  if (name == "mish") return {{eltwise_mish, 0, 0, Trusted{-4.5f}}};
  if (name == "logsigmoid") return {{eltwise_soft_relu, -1, 0, Trusted{.high = 3.5f}}};
  if (name == "softplus" && first > 0)
    return {{eltwise_soft_relu, first, 0, Trusted{-3.5f / first, below_threshold(first, second)}}};
  return std::nullopt;
}

std::optional<Activation> backward(std::string_view name, float first, float second) {
  if (name == "sigmoid") return {{eltwise_logistic_use_dst_for_bwd, 0, 0, {}, kFewestCheapSlopes}};
  if (name == "tanh") return {{eltwise_tanh_use_dst_for_bwd, 0, 0, {}, kFewestCheapSlopes}};
  if (name == "silu") return {{eltwise_swish, 1}};
  if (name == "logsigmoid") return {{eltwise_soft_relu, -1}};
  // These take NaN for a positive number.
  if (name == "hardswish")
    return {{eltwise_hardswish, 1.f / 6, 0.5f, Trusted{}, kFewestCheapSlopes}};
  if (name == "leaky_relu") return {{eltwise_relu, first, 0, Trusted{}, kFewestCheapSlopes}};
  if (name == "elu") return {{eltwise_elu, first, 0, Trusted{}}};
  // gelu's gradients lose the lower tail, and take twice as long as our loop. This one overflows.
  if (name == "mish") return {{eltwise_mish, 0, 0, Trusted{-30, 30}}};
  if (name == "softplus" && first > 0)
    return {{eltwise_soft_relu, first, 0, Trusted{.high = below_threshold(first, second)}}};
  return std::nullopt;
}

bool reads_result(dnnl::algorithm algorithm) {
  return algorithm == eltwise_tanh_use_dst_for_bwd || algorithm == eltwise_logistic_use_dst_for_bwd;
}

std::optional<Activation> post_op(std::string_view name, double first, double second) {
  // x * clamp(2^127 x, 0, 1) is a relu that keeps NaN. It makes NaN of -inf.
  if (name == "relu") return {{eltwise_hardswish, 0x1p127f}};
  const auto found = forward(name, float(first), float(second));
  return found && !found->trusted ? found : std::nullopt;
}

}  // namespace

bool is_post_op(std::string_view activation, double first, double second) {
  return post_op(activation, first, second).has_value();
}

dnnl::primitive_attr with_post_ops(const Epilogue& epilogue, const dnnl::memory::desc& result,
                                   std::vector<Argument>& arguments) {
  dnnl::post_ops ops;
  auto add_residual = [&](Epilogue::Residual when) {
    if (epilogue.residual != when) return;
    arguments.push_back({DNNL_ARG_ATTR_MULTIPLE_POST_OP(ops.len()) | DNNL_ARG_SRC_1, 4, result});
    ops.append_binary(binary_add, result);
  };
  add_residual(Epilogue::Residual::BeforeActivation);
  if (const auto f = post_op(epilogue.activation, epilogue.first, epilogue.second))
    ops.append_eltwise(f->algorithm, f->alpha, f->beta);
  add_residual(Epilogue::Residual::AfterActivation);
  auto attr = attributes();
  attr.set_post_ops(ops);
  return attr;
}

std::optional<Eltwise> eltwise(std::string_view formula, double first, double second, int64_t count,
                               DType dtype) {
  constexpr std::string_view kSuffix = "_backward";
  const bool is_backward = formula.ends_with(kSuffix);
  if (is_backward) formula.remove_suffix(kSuffix.size());
  const auto found = (is_backward ? backward : forward)(formula, float(first), float(second));
  if (!found || count < found->fewest) return std::nullopt;
  const Activation& f = *found;

  const auto desc = describe(Layout::contiguous({count}, dtype));
  auto forward_pd = [&] {
    return dnnl::eltwise_forward::primitive_desc(engine(), dnnl::prop_kind::forward_training,
                                                 f.algorithm, desc, desc, f.alpha, f.beta,
                                                 attributes());
  };
  auto backward_pd = [&] {
    return dnnl::eltwise_backward::primitive_desc(engine(), f.algorithm, desc, desc, desc, f.alpha,
                                                  f.beta, forward_pd(), attributes());
  };
  const int threads = threads_for(count);
  const int saved = reads_result(f.algorithm) ? DNNL_ARG_DST : DNNL_ARG_SRC;
  const auto plan =
      is_backward ? primitive(threads, {{DNNL_ARG_DIFF_SRC, 0}, {DNNL_ARG_DIFF_DST, 1}, {saved, 2}},
                              backward_pd)
                  : primitive(threads, {{DNNL_ARG_DST, 0}, {DNNL_ARG_SRC, 1}}, forward_pd);
  if (!plan) return std::nullopt;
  return Eltwise{*plan, f.trusted};
}

}  // namespace tinydnn::onednn
