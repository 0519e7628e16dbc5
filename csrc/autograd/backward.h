// Running the tape backwards.
#pragma once

#include "autograd/tape.h"

namespace tinydnn::autograd {

// The parts of backward that are written in the library's own ops, and so in Python.
struct BackwardSteps {
  nb::handle fit;     // (grad, node): undoes broadcasting and promotion
  nb::handle add;     // (total, grad): adds up the gradients of a bfloat16 tensor
  nb::handle finish;  // (total, node): rounds such a total, and runs the node's hooks
  nb::handle check;   // None, or (node, rule, *arguments), which calls each rule for us
};

// Sends each `(node, gradient)` of `roots` back through the tape. Returns a dict of the gradients
// that reach the nodes in `targets`, or, if that is None, the nodes that fill a `.grad`.
nb::dict propagate(nb::list roots, nb::handle targets, bool retain_graph,
                   const BackwardSteps& steps);

}  // namespace tinydnn::autograd
