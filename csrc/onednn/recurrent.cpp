// RNN, LSTM and GRU layers.
#include "onednn/primitive.h"

namespace tinydnn::onednn {
namespace {

using Desc = dnnl::memory::desc;

// The nine tensors of a layer, or their gradients, with the extra dims that oneDNN wants.
struct Tensors {
  int inputs, results;
  Desc input, h, c, input_weight, hidden_weight, bias, output, last_h, last_c;

  // The six inputs and the three results each start at the operand that is named.
  Tensors(const Call& call, const char* first_input, const char* first_result)
      : inputs(call.index(first_input)), results(call.index(first_result)) {
    const int64_t hidden = call.operands[inputs + 1].shape.back();
    auto state = [&](int i) {
      return call.present[i] ? describe(call, i).reshape({1, 1, call.operands[i].shape[0], hidden})
                             : Desc();
    };
    auto weight = [&](int i) {
      const Dims& shape = call.operands[i].shape;
      return describe(call, i)
          .reshape({1, 1, shape[0] / hidden, hidden, shape.back()})
          .permute_axes({0, 1, 3, 4, 2});
    };
    input = describe(call, inputs), h = state(inputs + 1), c = state(inputs + 2);
    input_weight = weight(inputs + 3), hidden_weight = weight(inputs + 4);
    bias = describe(call, inputs + 5)
               .reshape({1, 1, call.operands[inputs + 5].numel() / hidden, hidden});
    output = describe(call, results), last_h = state(results + 1), last_c = state(results + 2);
  }

  // `flag` turns an argument's name into its gradient's.
  void list(std::vector<Argument>& all, int flag, Access of_inputs, Access of_results) const {
    // Backward adds into the gradients of the weights and the bias.
    const Access of_weights = of_inputs == Access::Read ? Access::Read : Access::AddTo;
    for (const Argument& each : std::initializer_list<Argument>{
             {DNNL_ARG_SRC_LAYER + flag, inputs, input, of_inputs},
             {DNNL_ARG_SRC_ITER + flag, inputs + 1, h, of_inputs},
             {DNNL_ARG_SRC_ITER_C + flag, inputs + 2, c, of_inputs},
             {DNNL_ARG_WEIGHTS_LAYER + flag, inputs + 3, input_weight, of_weights},
             {DNNL_ARG_WEIGHTS_ITER + flag, inputs + 4, hidden_weight, of_weights},
             {DNNL_ARG_BIAS + flag, inputs + 5, bias, of_weights},
             {DNNL_ARG_DST_LAYER + flag, results, output, of_results},
             {DNNL_ARG_DST_ITER + flag, results + 1, last_h, of_results},
             {DNNL_ARG_DST_ITER_C + flag, results + 2, last_c, of_results}})
      if (!each.desc.is_zero()) all.push_back(each);
  }

  static Desc any(const Desc& d) {
    return {d.get_dims(), d.get_data_type(), dnnl::memory::format_tag::any};
  }
  // In the order of the primitive descriptors' arguments.
  auto with_cell() const {
    return std::tuple(input, h, c, any(input_weight), any(hidden_weight), bias, output, last_h,
                      last_c);
  }
  auto without_cell() const {
    return std::tuple(input, h, any(input_weight), any(hidden_weight), bias, output, last_h);
  }
};

constexpr int kGradient = DNNL_ARG_DIFF_SRC_LAYER - DNNL_ARG_SRC_LAYER;
static_assert(DNNL_ARG_DIFF_BIAS == DNNL_ARG_BIAS + kGradient &&
              DNNL_ARG_DIFF_WEIGHTS_ITER == DNNL_ARG_WEIGHTS_ITER + kGradient &&
              DNNL_ARG_DIFF_DST_ITER_C == DNNL_ARG_DST_ITER_C + kGradient);

// The forward descriptor, or with `gradients` the backward one.
dnnl::primitive_desc_base describe_layer(const Recurrence& settings, const Tensors& values,
                                         const Tensors* gradients) {
  const auto direction = settings.reverse ? dnnl::rnn_direction::unidirectional_right2left
                                          : dnnl::rnn_direction::unidirectional_left2right;
  const auto kind =
      settings.training ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference;
  auto make = [&]<class Forward, class Backward>(auto descs,
                                                 auto activation) -> dnnl::primitive_desc_base {
    auto start = [&](dnnl::prop_kind way) {
      return std::tuple_cat(std::tuple(engine(), way), activation, std::tuple(direction),
                            (values.*descs)());
    };
    const auto forward = std::make_from_tuple<typename Forward::primitive_desc>(
        std::tuple_cat(start(kind), std::tuple(attributes())));
    if (!gradients) return forward;
    return std::make_from_tuple<typename Backward::primitive_desc>(
        std::tuple_cat(start(dnnl::prop_kind::backward), (gradients->*descs)(),
                       std::tuple(forward, attributes())));
  };
  const auto cell = settings.cell;
  if (cell == Cell::Lstm)
    return make.operator()<dnnl::lstm_forward, dnnl::lstm_backward>(&Tensors::with_cell,
                                                                    std::tuple());
  // PyTorch's GRU applies its reset gate after the hidden weights: "linear before reset".
  if (cell == Cell::Gru)
    return make.operator()<dnnl::lbr_gru_forward, dnnl::lbr_gru_backward>(&Tensors::without_cell,
                                                                          std::tuple());
  return make.operator()<dnnl::vanilla_rnn_forward, dnnl::vanilla_rnn_backward>(
      &Tensors::without_cell, std::tuple(dnnl::algorithm::eltwise_tanh));
}

// Threads meet at every time step, so what counts is the work of one.
int threads_of_recurrence(const Call& call, const Recurrence& settings, bool gradient) {
  const int64_t batch = call["h"].shape[0];
  const int threads = threads_for(batch * call["hidden_weight"].numel() / 8);
  return recurrence_needs_one_thread(call, settings, gradient, threads) ? 1 : threads;
}

}  // namespace

std::optional<Plan> recurrent(const Call& call, const Recurrence& settings) {
  const Tensors values(call, "input", "output");
  std::vector<Argument> arguments;
  values.list(arguments, 0, Access::Read, Access::Write);
  if (call.has("workspace")) arguments.push_back({DNNL_ARG_WORKSPACE, call.index("workspace")});
  return primitive(threads_of_recurrence(call, settings, false), arguments,
                   [&] { return describe_layer(settings, values, nullptr); });
}

std::optional<Plan> recurrent_gradient(const Call& call, const Recurrence& settings) {
  const Tensors values(call, "input", "output"), gradients(call, "input_grad", "output_grad");
  std::vector<Argument> arguments{{DNNL_ARG_WORKSPACE, call.index("workspace")}};
  values.list(arguments, 0, Access::Read, Access::Read);
  gradients.list(arguments, kGradient, Access::Write, Access::Read);
  const auto plan = primitive(threads_of_recurrence(call, settings, true), arguments,
                              [&] { return describe_layer(settings, values, &gradients); });
  return plan && call.fits_workspace(*plan) ? plan : std::nullopt;
}

}  // namespace tinydnn::onednn
