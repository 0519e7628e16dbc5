// The walk over the tape, newest node first, so that each node runs once with its whole gradient.
#include "autograd/backward.h"

#include <map>
#include <optional>
#include <unordered_set>

namespace tinydnn::autograd {
namespace {

using Kind = Node::Kind;
using Nodes = std::unordered_set<const Node*>;

// The targets, and the nodes on the way from the roots to them.
Nodes leading_to(const Nodes& targets, std::vector<const Node*> found) {
  const int64_t oldest = std::ranges::min(targets, {}, &Node::order)->order;
  Nodes seen(found.begin(), found.end()), wanted = targets;
  for (size_t i = 0; i < found.size(); ++i)
    for (const Edge& edge : found[i]->edges) {
      const Node* source = edge.source.is_none() ? nullptr : &node_in(edge.source);
      if (source && source->order >= oldest && seen.insert(source).second) found.push_back(source);
    }
  std::ranges::sort(found, {}, &Node::order);
  for (const Node* node : found)
    for (const Edge& edge : node->edges)
      if (!edge.source.is_none() && wanted.contains(&node_in(edge.source))) wanted.insert(node);
  return wanted;
}

// Appends the saved values to a rule's arguments, with each array as a tensor again.
void unpack(std::vector<nb::object>& arguments, nb::handle node, std::span<Saved> values,
            bool retain) {
  const char* name = PyUnicode_AsUTF8(node_in(node).name.ptr());
  bool has_tensor = false;
  for (const Saved& saved : values) {
    // These are copies, since making a tensor can let another thread free the originals.
    const nb::object value = saved.value, source = saved.node;
    if (!value)
      fail(name,
           "trying to backward through the graph a second time, but its saved tensors were freed; "
           "pass retain_graph=True the first time");
    if (saved.version == Saved::kNotATensor) {
      arguments.push_back(value);
      continue;
    }
    has_tensor = true;
    if (const Array& array = *nb::inst_ptr<Array>(value); array.storage->version != saved.version)
      fail(name, "a tensor of shape ", array.shape,
           " that its gradient needs has been modified by an inplace operation; clone() it before "
           "changing it");
    arguments.push_back(wrap(value, source ? source : node_of_result(node, saved.result)));
  }
  if (has_tensor && !retain) std::ranges::fill(values, Saved{});
}

class Walk {
 public:
  Walk(nb::list roots, nb::handle targets, bool retain, const BackwardSteps& steps)
      : retain_(retain), steps_(steps) {
    std::vector<const Node*> ends;
    for (const nb::handle root : roots) {
      ends.push_back(&nb::cast<const Node&>(root[0]));
      send(root[0], root[1]);
    }
    if (targets.is_none()) return;
    targets_.emplace();
    for (const nb::handle target : targets) targets_->insert(&nb::cast<const Node&>(target));
    wanted_ = leading_to(*targets_, ends);
  }

  nb::dict run() {
    nb::dict arrived;
    while (!pending_.empty()) {
      Pending next = std::move(pending_.extract(std::prev(pending_.end())).mapped());
      Node& node = node_in(next.node);
      if (node.kind == Kind::MultiOutput) {
        run_multi_output(next.node, std::move(next.grad));
        continue;
      }
      if (node.hooks || node.dtype == DType::BFloat16)
        next.grad = steps_.finish(next.grad, next.node);
      if (targets_ ? targets_->contains(&node) : bool(node.sink)) arrived[next.node] = next.grad;
      // One edge at a time, so that a broadcast gradient shrinks before the next one is allocated.
      for (const Edge& edge : node.edges) {
        if (!is_wanted(edge)) continue;
        if (node.kind == Kind::Output) {
          send_to_output(edge.source, node.output, next.grad);
          continue;
        }
        const std::span saved(node.saved.data() + edge.first, node.saved.data() + edge.end);
        send(edge.source, apply(next.node, edge.rule, {next.grad}, saved));
      }
    }
    return arrived;
  }

 private:
  struct Pending {
    nb::object node;
    nb::object grad;  // for a multi-output node, a list with a gradient or None for each result
  };

  bool is_wanted(const Edge& edge) const {
    return !edge.source.is_none() && (!targets_ || wanted_.contains(&node_in(edge.source)));
  }

  nb::object apply(nb::handle node, nb::handle rule, std::vector<nb::object> arguments,
                   std::span<Saved> saved) const {
    unpack(arguments, node, saved, retain_);
    const bool checked = !steps_.check.is_none();
    if (rule.is_none() && !checked) return arguments[0];
    SmallVector<PyObject*, 12> all{node.ptr(), rule.ptr()};
    for (const nb::object& argument : arguments) all.push_back(argument.ptr());
    const int skipped = checked ? 0 : 2;
    const nb::handle function = checked ? steps_.check : rule;
    PyObject* result =
        PyObject_Vectorcall(function.ptr(), all.begin() + skipped, all.size() - skipped, nullptr);
    if (!result) throw nb::python_error();
    return nb::steal(result);
  }

  void send(nb::handle to, nb::object grad) {
    const Node& node = node_in(to);
    const TensorObject* tensor = as_tensor(grad);
    const Array* array = tensor && tensor->array ? nb::inst_ptr<Array>(tensor->array) : nullptr;
    if (!array || array->shape != node.shape || array->dtype != node.dtype)
      grad = steps_.fit(grad, to);
    Pending& entry = pending_[node.order];
    if (!entry.node)
      entry = {nb::borrow(to), std::move(grad)};
    else
      entry.grad = node.dtype == DType::BFloat16 ? steps_.add(entry.grad, grad) : entry.grad + grad;
  }

  void send_to_output(nb::handle to, int index, nb::handle grad) {
    Pending& entry = pending_[node_in(to).order];
    if (!entry.node) {
      nb::list nothing;
      for (size_t i = 0; i < node_in(to).outputs.size(); ++i) nothing.append(nb::none());
      entry = {nb::borrow(to), nothing};
    }
    const nb::object total = entry.grad[index];
    entry.grad[index] = total.is_none() ? nb::borrow(grad) : total + grad;
  }

  void run_multi_output(nb::handle object, nb::object grads) {
    Node& node = node_in(object);
    nb::list needs;
    for (const Edge& edge : node.edges) needs.append(nb::bool_(is_wanted(edge)));
    const nb::tuple found(apply(object, node.rule, {std::move(grads), needs}, node.saved));
    if (found.size() != node.edges.size())
      fail("backward", "a rule gave ", found.size(), " gradients for ", node.edges.size(),
           " inputs");
    for (size_t i = 0; i < found.size(); ++i)
      if (is_wanted(node.edges[i]) && !found[i].is_none()) send(node.edges[i].source, found[i]);
  }

  std::map<int64_t, Pending> pending_;  // by the node's order
  std::optional<Nodes> targets_;
  Nodes wanted_;
  bool retain_;
  const BackwardSteps& steps_;
};

}  // namespace

nb::dict propagate(nb::list roots, nb::handle targets, bool retain_graph,
                   const BackwardSteps& steps) {
  return Walk(roots, targets, retain_graph, steps).run();
}

}  // namespace tinydnn::autograd
