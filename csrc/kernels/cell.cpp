// The gates of one GRU or LSTM step. loops/cell.h explains the operands.
#include "loops/cell.h"

#include "kernels/kernels.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

Plan contiguous(Plan plan, const Problem& problem) {
  return staged(std::move(plan), problem.operands, all_contiguous(problem.operands, DType::Float32),
                {3});
}

Plan plan_cell(const Problem& problem) {
  return contiguous(loops::cell(problem["state"], problem.has("c")), problem);
}

Plan plan_gradient(const Problem& problem) {
  return contiguous(loops::cell_gradient(problem["state"], !problem.has("hidden_grad")), problem);
}

const Kernel kCell{{.name = "cell",
                    .outputs = {"h", "c?", "saved"},
                    .inputs = {"from_input", "from_hidden", "state"}},
                   plan_cell};
const Kernel kCellGradient{{.name = "cell_gradient",
                            .outputs = {"input_grad", "hidden_grad?", "state_grad"},
                            .inputs = {"h_grad?", "c_grad?", "saved", "state"}},
                           plan_gradient};

Dims widened(const Array& state, int times) {
  Dims shape = state.shape;
  shape.back() *= times;
  return shape;
}

Array empty(const Array& state, int times) {
  return Array::empty(widened(state, times), DType::Float32);
}

bool fits(const Array* x, const Array& state, int times) {
  return !x || (state.rank() && x->dtype == DType::Float32 && x->shape == widened(state, times));
}

}  // namespace

std::optional<Arrays> cell(const Array& from_input, const Array& from_hidden, const Array& state,
                           bool lstm) {
  if (!fits(&state, state, 1) || !fits(&from_input, state, 3 + lstm) ||
      !fits(&from_hidden, state, 3 + lstm))
    return std::nullopt;
  Arrays out{empty(state, 4), empty(state, 1)};
  if (lstm) out.push_back(empty(state, 1));
  launch(kCell, {&out[1], lstm ? &out[2] : nullptr, &out[0]}, {&from_input, &from_hidden, &state});
  return out;
}

Arrays cell_gradient(const Array* h_grad, const Array* c_grad, const Array& saved,
                     const Array& state, bool lstm) {
  if (!fits(h_grad, state, 1) || !fits(c_grad, state, 1) || !fits(&saved, state, 4))
    fail("cell_gradient", "the gradients do not fit a state of shape ", state.shape);
  const Array input_grad = empty(state, 3 + lstm);
  const Arrays out{input_grad, lstm ? input_grad : empty(state, 3), empty(state, 1)};
  launch(kCellGradient, {&out[0], lstm ? nullptr : &out[1], &out[2]},
         {h_grad, c_grad, &saved, &state});
  return out;
}

}  // namespace tinydnn::kernels
