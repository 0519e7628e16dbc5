// Running the tape backwards.
#pragma once

#include "autograd/tape.h"

namespace tinydnn::autograd {

// The parts of backward that are written in the library's own ops, and so in Python.
struct BackwardSteps {
  nb::handle fit;         // (grad, shape, dtype): undoes broadcasting and promotion
  nb::handle fit_sparse;  // (grad, node): the same for a sparse gradient
  nb::handle add;         // (total, grad, is_half): adds up the gradients of a tensor
  nb::handle finish;      // (total, node): rounds such a total, and runs the node's hooks
  nb::handle add_to;      // (total, grad): adds to a dense float32 or float64 `.grad`, in place
  nb::handle accumulate;  // (tensor, [grad], node): takes any gradient into `.grad`
  nb::handle afterwards;  // (tensors): runs what these tensors have asked for when backward ends
  // A level of vmap that has ended is undone like broadcasting: where a gradient differs over it
  // and its node does not, the samples are summed. While the level runs, each keeps its own
  // gradient.
  nb::handle sum_samples{};     // (grad, level)
  nb::handle across_samples{};  // (rule, level): a rule that may make that sum on its way
};
inline BackwardSteps steps;  // never released

struct BackwardOptions {
  bool retain_graph, create_graph;
  bool accumulate;   // whether the gradients go into `.grad`
  bool tangents;     // whether this walk is part of forward mode
  nb::handle check;  // None, or (node, rule, *arguments), which calls each rule for us
};

// Sends each `(node, gradient)` of `roots` back through the tape; None stands for ones. It wants
// the gradients of the nodes in `targets`, or, if that is None, of those that fill a `.grad`.
// Unless it accumulates them, it returns them by node.
nb::dict propagate(nb::list roots, nb::handle targets, const BackwardOptions& options);

}  // namespace tinydnn::autograd
