// The tape: the nodes that ops leave behind, so that backward can retrace them.
//
// A tensor requires gradients exactly when it has a node. Nodes hold arrays and earlier nodes but
// no tensors, so a graph has no cycles and is freed as soon as its last tensor is.
#pragma once

#include <span>
#include <vector>

#include "autograd/tensor.h"

namespace tinydnn {
class SegmentCache;
}

namespace tinydnn::autograd {

using Arguments = std::span<PyObject* const>;

// Stands, among the values that an op saves, for one of its own results.
struct Result {
  int index;
};

// A value that a gradient rule needs. Of a tensor it keeps the array and the node.
struct Saved {
  static constexpr int64_t kNotATensor = -1;
  nb::object value;  // null once backward has freed it
  nb::object node;
  int64_t version = kNotATensor;  // the array's, which a later write raises
  int result = -1;                // which of the op's own results it is, if any
};

// The way back to one input.
struct Edge {
  nb::object source;       // its node, or None if it needs no gradient
  nb::object rule;         // `rule(grad, *saved)` is its gradient; None passes the gradient on
  int first = 0, end = 0;  // its part of the node's saved values
};

// A place where a gradient arrives.
struct Node {
  enum class Kind {
    Leaf,         // passes nothing on
    Op,           // has one result, and a rule for each input
    MultiOutput,  // has any number of results, and one rule for all of its inputs
    Output,       // stands for one result of a multi-output node, which is its only input
  };
  static inline int64_t count = 0;  // guarded by the GIL
  // While anomaly detection is on, a function that tells where in the program a node is made.
  static inline nb::handle find_origin;

  Node(Kind kind, nb::handle name, const Dims& shape, DType dtype);
  Node(const Node&) = delete;
  ~Node();

  Kind kind;
  DType dtype;
  bool collectable = false;
  bool custom = false;            // whether its rule is the user's
  bool tangents_only = false;     // whether only forward mode passes through it
  int output = 0;                 // an Output's place among the results
  const int64_t order = count++;  // greater than that of every node that it was computed from
  Dims shape;
  std::vector<Level> levels;  // the calls of vmap over which its value differs
  nb::object name, origin;
  nb::object hooks;  // a dict of functions
  nb::object sink;   // a weak reference to the tensor whose .grad it fills
  std::vector<Edge> edges;
  std::vector<Saved> saved;
  nb::object rule;                         // a MultiOutput's
  Layouts outputs;                         // likewise
  std::shared_ptr<SegmentCache> compiled;  // of the compiled function that made it, if any
};

inline Node& node_in(nb::handle object) { return *nb::inst_ptr<Node>(object); }
// For Python's garbage collector.
extern PyType_Slot node_slots[];

nb::object make_node(Node::Kind kind, nb::handle name, const Dims& shape, DType dtype);
nb::object make_node(Node::Kind kind, nb::handle name, const Array& value);
void connect(nb::handle node, Edge edge);
// The node of one result of `op`.
nb::object node_of_result(nb::handle op, int index);

// The garbage collector would visit a long tape again and again, so nodes are hidden from it. This
// shows it a node that holds users' objects, which may form a cycle, and all later nodes that
// depend on this one.
void make_collectable(nb::handle node);

// bindings/autograd.cpp has their docstrings.
nb::object record(nb::handle name, nb::handle array, Arguments branches);
nb::object record_view(nb::handle name, nb::handle array, Arguments branch);
nb::list record_multi(nb::handle name, nb::handle arrays, nb::handle inputs, nb::handle rule,
                      Arguments saved, bool custom);

}  // namespace tinydnn::autograd
