// Activations on oneDNN's eltwise primitives and post-ops. Each formula names its own algorithm.
#include "core/threads.h"
#include "core/thresholds.h"
#include "onednn/planners.h"
#include "onednn/primitive.h"

namespace tinydnn::onednn {
namespace {

std::optional<EltwiseAlgorithm> find(FindEltwise finder, const Parameters& parameters) {
  return finder ? finder(float(parameters[0]), float(parameters[1])) : std::nullopt;
}

dnnl::algorithm algorithm_of(EltwiseKind kind) {
  using enum dnnl::algorithm;
  constexpr dnnl::algorithm by_kind[] = {eltwise_relu,     eltwise_soft_relu, eltwise_logistic,
                                         eltwise_tanh,     eltwise_hardswish, eltwise_swish,
                                         eltwise_gelu_erf, eltwise_mish};
  return by_kind[int(kind)];
}

bool pays(const EltwiseAlgorithm& f, int64_t elements, bool backward) {
  return thresholds::activation(elements, f.kind == EltwiseKind::Tanh, backward);
}

}  // namespace

std::optional<EltwiseAlgorithm> post_op(const Epilogue& epilogue) {
  if (!epilogue.activation || !epilogue.activation->activation) return std::nullopt;
  const Activation& traits = *epilogue.activation->activation;
  const auto found = find(traits.post_op ? traits.post_op : traits.forward, epilogue.parameters);
  return found && !found->trusted && pays(*found, INT64_MAX, false) ? found : std::nullopt;
}

dnnl::primitive_attr with_post_ops(const Epilogue& epilogue, const dnnl::memory::desc& result,
                                   std::vector<Argument>& arguments) {
  dnnl::post_ops ops;
  auto add_residual = [&](Epilogue::Residual when) {
    if (epilogue.add_residual != when) return;
    arguments.push_back({DNNL_ARG_ATTR_MULTIPLE_POST_OP(ops.len()) | DNNL_ARG_SRC_1, 4, result});
    ops.append_binary(dnnl::algorithm::binary_add, result);
  };
  add_residual(Epilogue::Residual::BeforeActivation);
  if (const auto f = post_op(epilogue))
    ops.append_eltwise(algorithm_of(f->kind), f->alpha, f->beta);
  add_residual(Epilogue::Residual::AfterActivation);
  auto attr = attributes();
  attr.set_post_ops(ops);
  return attr;
}

std::optional<Eltwise> eltwise(const Formula& formula, const Parameters& parameters, int64_t count,
                               DType dtype) {
  const bool is_backward = formula.gradient_of;
  const auto& traits = (is_backward ? *formula.gradient_of : formula).activation;
  if (!traits) return std::nullopt;
  const auto found = find(is_backward ? traits->backward : traits->forward, parameters);
  if (!found || !pays(*found, count, is_backward)) return std::nullopt;
  const EltwiseAlgorithm& f = *found;
  const auto algorithm = algorithm_of(f.kind);

  const auto desc = describe(Layout::contiguous({count}, dtype));
  auto forward_pd = [&] {
    return dnnl::eltwise_forward::primitive_desc(engine(), dnnl::prop_kind::forward_training,
                                                 algorithm, desc, desc, f.alpha, f.beta,
                                                 attributes());
  };
  auto backward_pd = [&] {
    return dnnl::eltwise_backward::primitive_desc(engine(), algorithm, desc, desc, desc, f.alpha,
                                                  f.beta, forward_pd(), attributes());
  };
  const int threads = threads_for(count);
  const auto plan =
      is_backward
          ? primitive(threads, {{DNNL_ARG_DIFF_SRC, 0}, {DNNL_ARG_DIFF_DST, 1}, {DNNL_ARG_SRC, 2}},
                      backward_pd)
          : primitive(threads, {{DNNL_ARG_DST, 0}, {DNNL_ARG_SRC, 1}}, forward_pd);
  if (!plan) return std::nullopt;
  return Eltwise{*plan, f.trusted};
}

}  // namespace tinydnn::onednn
