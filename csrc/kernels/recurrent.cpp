// All that does not depend on the previous step is one product over the whole sequence.
#include "kernels/recurrent.h"

#include "core/thresholds.h"
#include "kernels/staging.h"
#include "loops/recurrent.h"

namespace tinydnn::kernels {
namespace {

using onednn::Call;
using onednn::Cell;

struct Sizes : loops::Sequence {
  int64_t features;
  int64_t rows = steps * batch, width = gates * hidden;

  // The gates, and then what the loop calls `inner`.
  int64_t workspace() const { return rows * (width + hidden) * 4; }
};

// The sizes, if the loop is to run and the operands fit each other.
std::optional<Sizes> for_loop(const Call& call, const onednn::Recurrence& settings) {
  const Layout &input = call["input"], &h = call["h"];
  if (input.rank() != 3 || h.rank() != 2) return std::nullopt;
  const int64_t gates = settings.cell == Cell::Lstm ? 4 : settings.cell == Cell::Gru ? 3 : 1;
  const Sizes s{{input.shape[0], input.shape[1], h.shape[1], gates, settings.reverse},
                input.shape[2]};
  if (thresholds::recurrent()) return std::nullopt;
  const Dims state{s.batch, s.hidden}, cell = gates == 4 ? state : Dims{};
  const std::pair<std::string, Dims> shapes[] = {{"input", input.shape},
                                                 {"h", state},
                                                 {"c", cell},
                                                 {"input_weight", {s.width, s.features}},
                                                 {"hidden_weight", {s.width, s.hidden}},
                                                 {"bias", {s.width + (gates == 3) * s.hidden}},
                                                 {"output", {s.steps, s.batch, s.hidden}},
                                                 {"last_h", state},
                                                 {"last_c", cell}};
  const bool backward = call.signature->outputs[0].name == "input_grad";
  for (const auto& [name, shape] : shapes)
    for (const Layout* each : {&call[name], &call[backward ? name + "_grad" : name]})
      if (each->shape != shape || each->dtype != DType::Float32) return std::nullopt;
  return s;
}

Layout matrix(int64_t rows, int64_t columns) {
  return Layout::contiguous({rows, columns}, DType::Float32);
}

void run(const Plan& plan, auto*... operands) {
  std::byte* data[] = {reinterpret_cast<std::byte*>(operands)..., nullptr};
  plan.run(data, nullptr);
}

template <size_t Count>
std::array<float*, Count> floats(Data data) {
  std::array<float*, Count> all;
  std::transform(data, data + Count, all.begin(), as<float>);
  return all;
}

}  // namespace

std::optional<Plan> recurrent(const Call& call, const onednn::Recurrence& settings) {
  const auto sizes = for_loop(call, settings);
  if (!sizes) return onednn::recurrent(call, settings);
  const Sizes s = *sizes;
  const Plan project = plan_product(matrix(s.rows, s.width), matrix(s.rows, s.features),
                                    matrix(s.width, s.features).permuted({1, 0}), true);
  auto layer = [=, loop = loops::recurrence(s)](Data data, Context) {
    const auto [output, last_h, last_c, workspace, input, h, c, input_weight, hidden_weight, bias] =
        floats<10>(data);
    const Buffer own = workspace ? Buffer() : Buffer(s.workspace());
    float* gates = workspace ? workspace : own.data<float>();
    run(project, gates, input, input_weight, bias);
    loop({output, last_h, last_c, gates, gates + s.rows * s.width, h, c, hidden_weight,
          bias + s.width});
  };
  return Plan{"loop:recurrent", layer, settings.training ? s.workspace() : 0};
}

std::optional<Plan> recurrent_gradient(const Call& call, const onednn::Recurrence& settings) {
  const auto sizes = for_loop(call, settings);
  if (!sizes) return onednn::recurrent_gradient(call, settings);
  const Sizes s = *sizes;
  const bool gru = settings.cell == Cell::Gru;
  const Layout shares = matrix(s.rows, s.width), turned = shares.permuted({1, 0});
  const Layout inputs = matrix(s.rows, s.features), weights = matrix(s.width, s.features);
  const Plan for_input = plan_product(inputs, shares, weights, false);
  const Plan for_weight = plan_product(weights, turned, inputs, false);
  const Plan for_hidden =
      plan_product(matrix(s.width, s.hidden), turned, matrix(s.rows, s.hidden), false);
  const Plan for_bias = plan_sum(matrix(1, s.width), shares);
  auto layer = [=, loop = loops::recurrence_gradient(s)](Data data, Context) {
    const auto [input_grad, h_grad, c_grad, input_weight_grad, hidden_weight_grad, bias_grad, input,
                h, c, input_weight, hidden_weight, bias, output, last_h, last_c, output_grad,
                last_h_grad, last_c_grad, gates] = floats<19>(data);
    const Buffer buffer(s.rows * ((1 + gru) * s.width + s.hidden) * 4);
    float *from_input = buffer.data<float>(), *from_state = from_input + gru * s.rows * s.width;
    float* previous = from_state + s.rows * s.width;
    loop({h_grad, c_grad, from_input, from_state, previous, output_grad, last_h_grad, last_c_grad,
          output, gates, gates + s.rows * s.width, h, c, hidden_weight});
    run(for_hidden, hidden_weight_grad, from_state, previous);
    run(for_weight, input_weight_grad, from_input, input);
    run(for_input, input_grad, from_input, input_weight);
    // Of the state's sums, only the last gate's are wanted. The input's then overwrite the others.
    if (gru) run(for_bias, bias_grad + s.hidden, from_state);
    run(for_bias, bias_grad, from_input);
  };
  const Plan plan{"loop:recurrent", layer, s.workspace()};
  return call.fits_workspace(plan) ? std::optional(plan) : std::nullopt;
}

}  // namespace tinydnn::kernels
