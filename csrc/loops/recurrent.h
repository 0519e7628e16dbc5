// The part of a recurrent layer that must go step by step, in float32. The products that span all
// steps are the caller's.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// An LSTM's gates are in PyTorch's order. A GRU's are update, reset, candidate.
struct Sequence {
  int64_t steps, batch, hidden;
  int64_t gates;  // 1 for the tanh cell, 3 for a GRU and 4 for an LSTM
  bool reverse;
};

// All operands are contiguous. `gates` is [steps, batch, gates * hidden]. `inner` is [steps, batch,
// hidden], and holds an LSTM's cells, or what a GRU's reset gate scales.
struct Recurrence {
  float *output, *last_h, *last_c;
  float* gates;  // the input's share before the run, and the gates' values after it
  float* inner;
  float *h, *c, *weight;
  float* reset_bias;  // the part of a GRU's bias that its reset gate scales
};
std::function<void(const Recurrence&)> recurrence(const Sequence& sequence);

struct RecurrenceGradient {
  float *h_grad, *c_grad;
  // The gradients of the input's and the state's shares of the gates. Only a GRU's are two arrays.
  float *from_input, *from_state;
  float* previous;  // each step's h before it ran
  float *output_grad, *last_h_grad, *last_c_grad;
  float *output, *gates, *inner, *h, *c, *weight;
};
std::function<void(const RecurrenceGradient&)> recurrence_gradient(const Sequence& sequence);

}  // namespace tinydnn::loops
