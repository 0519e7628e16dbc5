// What a GRU or LSTM cell does after its two products, in float32. All operands are contiguous, and
// the gates are in PyTorch's order. "?" marks an optional operand.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// h, c (an LSTM's), saved <- from_input, from_hidden, state
// `state` is a GRU's old h or an LSTM's old c. `saved` is four times as wide, and holds the gates.
Plan cell(const Layout& state, bool lstm);

// gradients of from_input, from_hidden (a GRU's), state <- gradients of h?, c?; saved, state
// In an LSTM the first two are equal.
Plan cell_gradient(const Layout& state, bool lstm);

}  // namespace tinydnn::loops
