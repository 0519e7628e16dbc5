// Making nodes, and freeing them.
#include "autograd/tape.h"

#include "core/batching.h"
#include "core/queue.h"

namespace tinydnn::autograd {
namespace {

const Array& array_in(nb::handle object) {
  static const nb::handle array_type = nb::type<Array>();
  if (!object.type().is(array_type) && !nb::isinstance<Array>(object))
    throw nb::type_error("record: expected an array");
  return *nb::inst_ptr<Array>(object);
}

Arguments items_of(nb::handle tuple_or_list) {
  return {PySequence_Fast_ITEMS(tuple_or_list.ptr()),
          size_t(PySequence_Fast_GET_SIZE(tuple_or_list.ptr()))};
}

void save(Node& node, Arguments values, Arguments results) {
  static const nb::handle result_type = nb::type<Result>();
  for (const nb::handle value : values) {
    Saved saved;
    if (value.type().is(result_type)) {
      saved.result = nb::inst_ptr<Result>(value)->index;
      saved.value = nb::borrow(results[saved.result]);
    } else if (TensorObject* tensor = as_tensor(value)) {
      saved.value = array_of(*tensor);
      saved.node = node_of(value);
    } else {
      // No version would show a later write to a NumPy array.
      const bool is_numpy = PyObject_TypeCheck(
          value.ptr(), reinterpret_cast<PyTypeObject*>(python.ndarray_type.ptr()));
      node.saved.push_back({is_numpy ? value.attr("copy")() : nb::borrow(value), {}});
      continue;
    }
    saved.version = array_in(saved.value).storage->version();
    node.saved.push_back(std::move(saved));
  }
}

// Adds the edge for `(input, rule, *saved)` to `node`, which it makes if it is None.
void add_branch(nb::object& node, nb::handle name, PyObject* const& array, Arguments branch) {
  if (branch.size() < 2) throw nb::type_error("record: a branch needs an input and a rule");
  nb::object source = node_of(branch[0]);
  if (source.is_none()) return;
  if (node.is_none()) {
    const Array& result = array_in(array);
    if (!modes.grad || !is_float(result.dtype)) return;
    node = make_node(Node::Kind::Op, name, result);
    node_in(node).edges.reserve(2);
  }
  Node& op = node_in(node);
  const int first = int(op.saved.size());
  if (branch.size() > 2) op.saved.reserve(2);
  save(op, branch.subspan(2), {&array, 1});
  connect(node, {std::move(source), nb::borrow(branch[1]), first, int(op.saved.size())});
}

// The same values for each sample of `level`.
Array repeated(const Array& x, Level level) {
  Array all = show_batch(x, level);
  all.shape[0] = level.size, all.strides[0] = 0;
  return hide_batch(all, level);
}

void add_levels(Node& node, nb::handle value) {
  if (const TensorObject* tensor = as_tensor(value)) value = tensor->array;
  if (!value || !nb::isinstance<Array>(value)) return;
  for (const Level level : levels_of(array_in(value)))
    if (!std::ranges::count(node.levels, level)) node.levels.push_back(level);
}

template <class Visit>
void each_reference(Node& node, const Visit& visit) {
  for (nb::object* object : {&node.hooks, &node.sink, &node.rule}) visit(*object);
  for (Edge& edge : node.edges) visit(edge.source), visit(edge.rule);
  for (Saved& saved : node.saved) visit(saved.value), visit(saved.node);
}

int traverse_node(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  int stop = 0;
  if (nb::inst_ready(self))
    each_reference(node_in(self), [&](nb::object& object) {
      if (object && !stop) stop = visit(object.ptr(), arg);
    });
  return stop;
}

int clear_node(PyObject* self) {
  each_reference(node_in(self), [](nb::object& object) { nb::object(std::move(object)); });
  return 0;
}

}  // namespace

PyType_Slot node_slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse_node)},
                            {Py_tp_clear, reinterpret_cast<void*>(clear_node)},
                            {}};

Node::Node(Kind kind, nb::handle name, const Dims& shape, DType dtype)
    : kind(kind), dtype(dtype), shape(shape), name(nb::borrow(name)), compiled(region.cache) {}

// Freeing a long chain by recursion would overflow the stack, so past some depth a node leaves its
// references to the outermost call.
Node::~Node() {
  constexpr int kDeepest = 50;
  thread_local int depth = 0;
  thread_local std::vector<nb::object>* postponed = nullptr;
  if (depth >= kDeepest) {
    each_reference(*this, [](nb::object& object) { postponed->push_back(std::move(object)); });
    return;
  }
  std::vector<nb::object> left;
  if (depth++ == 0) postponed = &left;
  edges.clear();
  saved.clear();
  while (!left.empty()) {
    const nb::object last = std::move(left.back());
    left.pop_back();
  }
  --depth;
}

nb::object make_node(Node::Kind kind, nb::handle name, const Dims& shape, DType dtype) {
  static const nb::handle type = nb::type<Node>();
  nb::object origin = Node::find_origin ? nb::borrow(Node::find_origin)() : nb::object();
  nb::object node = nb::inst_alloc(type);
  PyObject_GC_UnTrack(node.ptr());
  // A fingerprint knows a name by its address.
  PyObject* interned = name.inc_ref().ptr();
  PyUnicode_InternInPlace(&interned);
  new (&node_in(node)) Node(kind, nb::steal(interned), shape, dtype);
  nb::inst_mark_ready(node);
  node_in(node).origin = std::move(origin);
  const Modes now = modes;
  node_in(node).tangents_only = now.tangents_only;
  if (now.new_nodes) nb::borrow<nb::list>(now.new_nodes).append(node);
  return node;
}

nb::object make_node(Node::Kind kind, nb::handle name, const Array& value) {
  nb::object node = make_node(kind, name, value.shape, value.dtype);
  if (value.storage->origin) node_in(node).levels = levels_of(value);
  return node;
}

void connect(nb::handle node, Edge edge) {
  if (!edge.source.is_none() && node_in(edge.source).collectable) make_collectable(node);
  node_in(node).edges.push_back(std::move(edge));
}

nb::object node_of_result(nb::handle op, int index) {
  const Node& node = node_in(op);
  if (node.kind != Node::Kind::MultiOutput) return nb::borrow(op);
  const Layout& result = node.outputs[index];
  nb::object output = make_node(Node::Kind::Output, node.name, result.shape, result.dtype);
  node_in(output).output = index;
  node_in(output).levels = node.levels;
  connect(output, {nb::borrow(op), nb::none()});
  return output;
}

void make_collectable(nb::handle node) {
  if (!std::exchange(node_in(node).collectable, true)) PyObject_GC_Track(node.ptr());
}

nb::object record(nb::handle name, nb::handle array, Arguments branches) {
  nb::object node = nb::none();
  for (PyObject* branch : branches) {
    if (!PyTuple_Check(branch)) throw nb::type_error("record: a branch must be a tuple");
    add_branch(node, name, array.ptr(), items_of(branch));
  }
  return wrap(array, node);
}

nb::object record_view(nb::handle name, nb::handle array, Arguments branch) {
  nb::object node = nb::none();
  add_branch(node, name, array.ptr(), branch);
  nb::object view = wrap(array, node);
  if (TensorObject* of = as_tensor(branch[0]); of && is_float(array_in(array).dtype))
    mark_as_view(*as_tensor(view), *of);
  return view;
}

nb::list record_multi(nb::handle name, nb::handle arrays, nb::handle inputs, nb::handle rule,
                      Arguments saved, bool custom) {
  const nb::tuple results(arrays), given(inputs);
  std::vector<nb::object> sources;
  if (modes.grad)
    for (const nb::handle input : given) sources.push_back(node_of(input));
  nb::object op;
  if (std::ranges::any_of(sources, [](const nb::object& source) { return !source.is_none(); })) {
    op = make_node(Node::Kind::MultiOutput, name, {}, default_float);
    Node& node = node_in(op);
    node.custom = custom;
    if (custom) make_collectable(op);
    node.rule = nb::borrow(rule);
    for (const nb::handle result : results) node.outputs.push_back(array_in(result));
    // One rule gets all the gradients, so none may have been summed over a batch. See backward.h.
    if (batching.is_on())
      for (const nb::tuple& values : {results, given})
        for (const nb::handle value : values) add_levels(node, value);
    for (nb::object& source : sources) connect(op, {std::move(source), nb::none()});
    save(node, saved, items_of(results));
  }
  nb::list tensors;
  for (int index = 0; const nb::handle result : results) {
    const bool on_tape = op && is_float(array_in(result).dtype);
    nb::object array = nb::borrow(result);
    if (on_tape)
      for (const Level level : node_in(op).levels)
        if (!std::ranges::count(levels_of(array_in(array)), level))
          array = nb::cast(repeated(array_in(array), level));
    tensors.append(wrap(array, on_tape ? node_of_result(op, index) : nb::none()));
    ++index;
  }
  return tensors;
}

}  // namespace tinydnn::autograd
