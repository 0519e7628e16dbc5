// The walk over the tape, newest node first, so that each node runs once with its whole gradient.
#include "autograd/backward.h"

#include <map>
#include <optional>
#include <unordered_set>

#include "autograd/region.h"
#include "autograd/replay.h"
#include "core/batching.h"
#include "kernels/kernels.h"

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
  auto name = [&] { return PyUnicode_AsUTF8(node_in(node).name.ptr()); };
  bool has_tensor = false;
  for (const Saved& saved : values) {
    // These are copies, since making a tensor can let another thread free the originals.
    const nb::object value = saved.value, source = saved.node;
    if (!value)
      fail(name(),
           "trying to backward through the graph a second time, but its saved tensors were freed; "
           "pass retain_graph=True the first time");
    if (saved.version == Saved::kNotATensor) {
      arguments.push_back(value);
      continue;
    }
    has_tensor = true;
    if (const Array& array = *nb::inst_ptr<Array>(value); array.storage->version() != saved.version)
      fail(name(), "a tensor of shape ", array.shape,
           " that its gradient needs has been modified by an inplace operation; clone() it before "
           "changing it");
    arguments.push_back(wrap(value, source ? source : node_of_result(node, saved.result)));
  }
  if (has_tensor && !retain) std::ranges::fill(values, Saved{});
}

// Null for a sparse tensor.
const Array* dense(nb::handle value) {
  const TensorObject* tensor = as_tensor(value);
  return tensor && tensor->array ? nb::inst_ptr<Array>(tensor->array) : nullptr;
}

template <class... Values>
nb::object replayed(nb::handle function, const Values&... values) {
  return replay(function, std::array{values.ptr()...});
}

nb::object ones_for(const Node& node) {
  Array ones = Array::empty(node.shape, node.dtype);
  kernels::fill(ones, 1.0);
  return wrap(nb::cast(std::move(ones)));
}

// Moves a gradient into `.grad`, copying it only if something else can still see it.
void accumulate(nb::handle object, nb::handle node, nb::object grad) {
  TensorObject& owner = *as_tensor(object);
  const Array *like = dense(object), *total = dense(owner.grad);
  const bool plain = !modes.grad && !observer && owner.node == node.ptr() && dense(grad) &&
                     !is_half(like->dtype) && like->dtype == node_in(node).dtype &&
                     like->shape == node_in(node).shape;
  if (plain && total && as_tensor(owner.grad)->node == Py_None) {
    replayed(steps.add_to, nb::borrow(owner.grad), grad);
  } else if (plain && owner.grad == Py_None) {
    Array array = *dense(grad);
    const Array model = *like;
    grad.reset();
    if (!array.is_sole_owner() || !array.same_strides(model)) {
      const Array shared = std::exchange(array, Array::empty_like(model, array.dtype));
      kernels::copy_into(array, shared);
    }
    Py_SETREF(owner.grad, wrap(nb::cast(std::move(array))).release().ptr());
  } else {
    nb::list box;  // from which Python can take the only reference
    box.append(std::exchange(grad, {}));
    steps.accumulate(object, box, node);
  }
}

bool any_has_ended(const std::vector<Level>& levels) {
  return std::ranges::any_of(levels, [](Level level) { return !batching.is_running(level); });
}

// Calls `visit` on those of the levels that a gradient loses on its way to `node`.
void for_each_summed(const std::vector<Level>& levels, const Node& node, const auto& visit) {
  for (const Level level : levels)
    if (!std::ranges::count(node.levels, level) && !batching.is_running(level))
      visit(nb::make_tuple(level.id, level.size));
}

class Walk {
 public:
  // It sets `entered` when it enters the region of a compiled function that made some of the tape.
  Walk(const BackwardOptions& options, bool& entered) : options_(options), entered_(entered) {}

  void start(nb::list roots, nb::handle targets) {
    entered_ = enter_region(lingering_cache());
    std::vector<const Node*> ends;
    for (const nb::handle root : roots) {
      ends.push_back(&nb::cast<const Node&>(root[0]));
      send(root[0], root[1].is_none() ? ones_for(*ends.back()) : nb::object(root[1]));
    }
    if (targets.is_none()) return;
    targets_.emplace();
    for (const nb::handle target : targets) targets_->insert(&nb::cast<const Node&>(target));
    wanted_ = leading_to(*targets_, ends);
  }

  void run() {
    while (!pending_.empty()) {
      if (PyErr_CheckSignals()) throw nb::python_error();
      Pending next = std::move(pending_.extract(std::prev(pending_.end())).mapped());
      Node& node = node_in(next.node);
      entered_ |= enter_region(node.compiled);
      batching.in_backward = nested_ || any_has_ended(node.levels);
      modes.tangents_only = outer_tangents_only_ || node.tangents_only;
      if (node.kind == Kind::MultiOutput) {
        run_multi_output(next.node, std::move(next.grad));
        continue;
      }
      const Array* total = dense(next.grad);
      if (node.hooks || !total || total->dtype != node.dtype)
        next.grad = steps.finish(next.grad, next.node);
      if (targets_ ? targets_->contains(&node) : bool(node.sink)) arrived_.push_back(next);
      if (node.tangents_only && !options_.tangents) continue;
      // One edge at a time, so that a broadcast gradient shrinks before the next one is allocated.
      for (const Edge& edge : node.edges) {
        if (!is_wanted(edge)) continue;
        if (node.kind == Kind::Output) {
          send_to_output(edge.source, node.output, next.grad);
          continue;
        }
        const std::span saved(node.saved.data() + edge.first, node.saved.data() + edge.end);
        arguments_.push_back(next.grad);
        nb::object rule = edge.rule;
        for_each_summed(node.levels, node_in(edge.source),
                        [&](nb::handle level) { rule = steps.across_samples(rule, level); });
        send(edge.source, apply(next.node, rule, saved));
      }
    }
  }

  nb::dict finish() {
    static const nb::handle after_backward = PyUnicode_InternFromString("_after_backward");
    nb::dict found;
    nb::list asking;
    for (auto& [node, grad] : arrived_) {
      if (!options_.accumulate) found[node] = grad;
      const nb::object sink = node_in(node).sink;
      const nb::object owner = options_.accumulate && sink ? sink() : nb::none();
      if (owner.is_none() || as_tensor(owner)->node == Py_None) continue;
      accumulate(owner, node, std::move(grad));
      if (!nb::getattr(owner, after_backward).is_none()) asking.append(owner);
    }
    if (asking.size()) steps.afterwards(asking);
    return found;
  }

 private:
  struct Pending {
    nb::object node;
    nb::object grad;  // for a multi-output node, a list with a gradient or None for each result
  };

  bool is_wanted(const Edge& edge) const {
    return !edge.source.is_none() && (!targets_ || wanted_.contains(&node_in(edge.source)));
  }

  // `arguments_` begins with the gradient, and the saved values are appended to it.
  nb::object apply(nb::handle node, nb::handle rule, std::span<Saved> saved) {
    unpack(arguments_, node, saved, options_.retain_graph);
    SmallVector<PyObject*, 12> all{node.ptr(), rule.ptr()};
    for (const nb::object& argument : arguments_) all.push_back(argument.ptr());
    auto call = [](nb::handle function, Arguments given) {
      PyObject* result = PyObject_Vectorcall(function.ptr(), given.data(), given.size(), nullptr);
      if (!result) throw nb::python_error();
      return nb::steal(result);
    };
    const Arguments given = Arguments(all).subspan(2);
    const nb::object result = !options_.check.is_none() ? call(options_.check, all)
                              : rule.is_none()          ? arguments_[0]
                              : node_in(node).custom    ? call(rule, given)
                                                        : replay(rule, given);
    arguments_.clear();
    return result;
  }

  void send(nb::handle to, nb::object grad) {
    const Node& node = node_in(to);
    batching.in_backward |= any_has_ended(node.levels);
    if (!dense(grad)) grad = steps.fit_sparse(grad, to);
    if (const Array* array = dense(grad); array && array->storage->is_batched()) {
      const std::vector<Level> levels = levels_of(*array);
      batching.in_backward |= any_has_ended(levels);
      for_each_summed(levels, node,
                      [&](nb::handle level) { grad = steps.sum_samples(grad, level); });
    }
    if (const Array* array = dense(grad);
        array && (array->shape != node.shape || array->dtype != node.dtype)) {
      nb::list shape;
      for (const int64_t size : node.shape) shape.append(size);
      grad = replayed(steps.fit, grad, nb::tuple(shape), nb::cast(node.dtype));
    }
    Pending& entry = pending_[node.order];
    if (!entry.node)
      entry = {nb::borrow(to), std::move(grad)};
    else
      entry.grad = replayed(steps.add, entry.grad, grad, nb::bool_(is_half(node.dtype)));
  }

  void send_to_output(nb::handle to, int index, nb::handle grad) {
    Pending& entry = pending_[node_in(to).order];
    if (!entry.node) {
      nb::list nothing;
      for (size_t i = 0; i < node_in(to).outputs.size(); ++i) nothing.append(nb::none());
      entry = {nb::borrow(to), nothing};
    }
    const nb::object total = entry.grad[index];
    entry.grad[index] =
        total.is_none() ? nb::borrow(grad) : replayed(steps.add, total, grad, nb::bool_(false));
  }

  void run_multi_output(nb::handle object, nb::object grads) {
    Node& node = node_in(object);
    nb::list needs;
    for (const Edge& edge : node.edges) needs.append(nb::bool_(is_wanted(edge)));
    arguments_.push_back(std::move(grads));
    arguments_.push_back(needs);
    const nb::tuple found(apply(object, node.rule, node.saved));
    if (found.size() != node.edges.size())
      fail("backward", "a rule gave ", found.size(), " gradients for ", node.edges.size(),
           " inputs");
    for (size_t i = 0; i < found.size(); ++i)
      if (is_wanted(node.edges[i]) && !found[i].is_none()) send(node.edges[i].source, found[i]);
  }

  std::map<int64_t, Pending> pending_;  // by the node's order
  std::optional<Nodes> targets_;
  Nodes wanted_;
  std::vector<Pending> arrived_;
  std::vector<nb::object> arguments_;
  const BackwardOptions& options_;
  bool& entered_;
  const bool outer_tangents_only_ = modes.tangents_only;
  const bool nested_ = batching.in_backward;  // in a rule of such a node
};

}  // namespace

nb::dict propagate(nb::list roots, nb::handle targets, const BackwardOptions& options) {
  struct Scope {
    Modes modes_before;
    bool was_in_backward = std::exchange(region.in_backward, true);
    bool was_batching = batching.in_backward;
    ~Scope() {
      modes = modes_before, region.in_backward = was_in_backward;
      batching.in_backward = was_batching;
    }
  } scope{modes};
  modes.grad = options.create_graph, modes.autocast = false;
  region.backward_passes += !options.create_graph;
  bool entered = false;
  nb::dict found;
  try {
    Walk walk(options, entered);
    walk.start(roots, targets);
    walk.run();
    found = walk.finish();
  } catch (const std::exception&) {
    if (entered) leave_region(false);
    throw;
  }
  // A gradient that will be differentiated is a forward pass of its own.
  if (entered) leave_region(options.create_graph);
  return found;
}

}  // namespace tinydnn::autograd
