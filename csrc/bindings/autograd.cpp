// Bindings of the tape.
#include <unordered_set>

#include "autograd/backward.h"
#include "bindings/bindings.h"

namespace tinydnn {
namespace {

using namespace autograd;
using namespace nb::literals;

// Every op calls one of these, so they take their arguments as Python lays them out. Their types
// are in stub_patterns.txt.
template <int Fewest, nb::object (*Function)(Arguments)>
PyObject* fast_call(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  try {
    if (count < Fewest) throw nb::type_error("too few arguments");
    return Function({arguments, size_t(count)}).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  }
  return nullptr;
}

template <int Fewest, auto Function>
PyMethodDef method(const char* name, const char* doc) {
  const auto call = reinterpret_cast<void (*)()>(&fast_call<Fewest, +Function>);
  return {name, reinterpret_cast<PyCFunction>(call), METH_FASTCALL, doc};
}

template <bool Custom>
constexpr auto multi = [](Arguments a) -> nb::object {
  return record_multi(a[0], a[1], a[2], a[3], a.subspan(4), Custom);
};

PyMethodDef functions[] = {
    method<1, [](Arguments a) { return wrap(a[0]); }>("wrap", "A tensor that is not on the tape."),
    method<1, [](Arguments a) { return node_of(a[0]); }>(
        "node_of", "The node of a tensor. None if it has none, and for other values."),
    method<2, [](Arguments a) { return record(a[0], a[1], a.subspan(2)); }>(
        "record",
        "Wrap an op's result, and put the op on the tape if an input requires gradients.\n\n"
        "Each branch is (input, rule, *saved), and rule(grad, *saved) is that input's gradient. "
        "None as the rule passes the gradient on. Backward sums away broadcasting and restores the "
        "dtype. A rule must close over no tensor: it saves what it needs, and RESULT saves the "
        "result."),
    method<4, [](Arguments a) { return record_view(a[0], a[1], a.subspan(2)); }>(
        "record_view", "record(name, array, (input, rule, *saved)) for a view of the input."),
    method<4, multi<false>>(
        "record_multi",
        "record for an op with several results, or whose gradients are computed together.\n\n"
        "rule(grads, needs, *saved) gets a gradient or None for each result, and whether each "
        "input needs one. It returns a gradient or None for each input."),
    method<4, multi<true>>("record_custom",
                           "record_multi for a rule that holds users' objects, even tensors."),
    {}};

nb::object or_none(const nb::object& value) { return value ? value : nb::none(); }

bool reaches_past(const Node& root, int64_t order, const std::vector<const Node*>& own) {
  std::unordered_set<const Node*> seen(own.begin(), own.end());
  for (std::vector<const Node*> left{&root}; !left.empty();) {
    const Node* node = left.back();
    left.pop_back();
    if (!seen.insert(node).second) continue;
    if (node->order < order || node->kind == Node::Kind::Leaf) return true;
    for (const Edge& edge : node->edges)
      if (!edge.source.is_none()) left.push_back(&node_in(edge.source));
  }
  return false;
}

void bind_node(nb::module_& module) {
  nb::class_<Result>(module, "Result", "Stands, among the values that an op saves, for a result.")
      .def(nb::init<int>());
  nb::class_<Node>(module, "Node", "A place on the tape where a gradient arrives.",
                   nb::type_slots(node_slots), nb::pooled())
      .def_static("_leaf",
                  [](const Array& like) -> nb::typed<nb::object, Node> {
                    return make_node(Node::Kind::Leaf, nb::str("leaf"), like);
                  })
      .def(
          "name",
          [](const Node& node) {
            const auto words = node.name.attr("title")().attr("replace")("_", "");
            return nb::str("{}Backward").format(words.attr("replace")(" ", ""));
          },
          "The name that PyTorch would give it, such as MulBackward.")
      .def("__repr__", [](nb::handle node) { return nb::str("<{}>").format(node.attr("name")()); })
      .def_prop_ro(
          "next_functions",
          [](nb::handle node) -> nb::typed<nb::tuple, std::pair<Node, int>, nb::ellipsis> {
            nb::list pairs;
            for (const nb::handle source : node.attr("_inputs")())
              pairs.append(nb::make_tuple(source, 0));
            return nb::tuple(pairs);
          },
          "The nodes of the inputs that require gradients, each paired with 0.")
      .def_static("_made", [] { return Node::count; })
      .def_static(
          "_find_origins_with",
          [](nb::handle find) {
            static nb::object& kept = *new nb::object;  // never released, like the module
            Node::find_origin = kept = find.is_none() ? nb::object() : nb::borrow(find);
          },
          "find"_a.none())
      .def_prop_ro("_name", [](const Node& node) { return nb::borrow<nb::str>(node.name); })
      .def_ro("_shape", &Node::shape)
      .def_ro("_dtype", &Node::dtype)
      .def_ro("_tangents_only", &Node::tangents_only)
      .def_ro("_order", &Node::order)
      .def_prop_ro("_origin", [](const Node& node) { return or_none(node.origin); })
      .def_prop_ro("_is_leaf", [](const Node& node) { return node.kind == Node::Kind::Leaf; })
      .def_prop_ro("_is_output", [](const Node& node) { return node.kind == Node::Kind::Output; })
      .def_prop_ro("_output_shapes",
                   [](const Node& node) {
                     std::vector<Dims> shapes;
                     for (const Layout& output : node.outputs) shapes.push_back(output.shape);
                     return shapes;
                   })
      .def_prop_rw(
          "_hooks",
          [](const Node& node) -> nb::any { return nb::borrow<nb::any>(or_none(node.hooks)); },
          [](nb::pointer_and_handle<Node> node, nb::handle hooks) {
            node.p->hooks = hooks.is_none() ? nb::object() : nb::borrow(hooks);
            if (node.p->hooks) make_collectable(node.h);
          },
          nb::for_setter(nb::arg().none()))
      .def_prop_rw(
          "_sink",
          [](const Node& node) -> nb::any { return nb::borrow<nb::any>(or_none(node.sink)); },
          [](Node& node, nb::handle sink) {
            node.sink = sink.is_none() ? nb::object() : nb::borrow(sink);
          },
          nb::for_setter(nb::arg().none()))
      .def(
          "_inputs",
          [](const Node& node) -> nb::typed<nb::list, Node> {
            nb::list sources;
            for (const Edge& edge : node.edges)
              if (!edge.source.is_none()) sources.append(edge.source);
            return sources;
          },
          "The nodes of the inputs that require gradients.")
      .def("_reaches_past", &reaches_past,
           "Whether it depends on a node whose order is below this, or on a leaf not among these.")
      .def(
          "_saved_arrays",
          [](const Node& node) -> nb::typed<nb::list, std::optional<Array>> {
            nb::list arrays;
            for (const Saved& saved : node.saved)
              if (!saved.value || nb::isinstance<Array>(saved.value))
                arrays.append(or_none(saved.value));
            return arrays;
          },
          "The arrays that it saved, with None for each that backward has freed.")
      .def(
          "_copy_saved",
          [](Node& node, const Array& written) {
            for (Saved& saved : node.saved) {
              if (saved.version == Saved::kNotATensor) continue;
              const Array& array = *nb::inst_ptr<Array>(saved.value);
              if (array.storage != written.storage) continue;
              Array copy = kernels::clone(array, array.dtype);
              saved.version = copy.storage->version();
              saved.value = nb::cast(std::move(copy));
            }
          },
          "Replace whatever it saved of this array's storage with a copy.");
}

}  // namespace

void bind_autograd(nb::module_& module) {
  module.attr("TensorBase") = tensor_base_type();
  if (PyModule_AddFunctions(module.ptr(), functions)) throw nb::python_error();
  bind_node(module);

  struct ThreadModes {};
  nb::class_<ThreadModes>(module, "Modes", "The calling thread's grad mode and autocast setting.")
      .def(nb::init())
      .def_prop_ro("enabled", [](ThreadModes&) { return modes.grad; })
      .def_prop_rw(
          "recording",
          [](ThreadModes&) { return modes.grad + (modes.grad && modes.tangents_only); },
          [](ThreadModes&, int what) { modes.grad = what > 0, modes.tangents_only = what == 2; },
          "0 for nothing, 1 for everything, and 2 for forward mode's tangents only.")
      .def_prop_rw(
          "autocast", [](ThreadModes&) { return modes.autocast; },
          [](ThreadModes&, nb::handle on) { modes.autocast = bool(nb::bool_(on)); });
  // For a context manager's __exit__, since Ctrl-C can skip one that is written in Python.
  module.def(
      "pop_mode",
      [](nb::handle mode, nb::handle stacks, nb::handle name, nb::args) {
        const nb::object top = nb::getattr(stacks, name);
        nb::setattr(mode, name, top[0]);
        nb::setattr(stacks, name, top[1]);
      },
      nb::sig("def pop_mode(mode: Modes, stacks: object, name: str, /, *_: object) -> None"));

  module
      .def("set_tensor_type",
           [](nb::type_object tensor, nb::type_object ndarray, nb::object refresh_view) {
             python.tensor_type = tensor.release();
             python.ndarray_type = ndarray.release();
             python.refresh_view = refresh_view.release();
           })
      .def(
          "collecting_nodes",
          [](nb::typed<nb::list, Node> nodes, nb::object function) {
            struct Scope {
              PyObject* before;
              ~Scope() { modes.new_nodes = before; }
            } scope{std::exchange(modes.new_nodes, nodes.ptr())};
            return nb::borrow<nb::any>(function());
          },
          "Call the function, and append each node that it makes to the list.")
      .def("mark_as_views",
           [](nb::typed<nb::list, nb::any> views, nb::handle of, bool follow_base) {
             for (const nb::handle view : views) {
               if (!as_tensor(view) || !as_tensor(of)) throw nb::type_error("expected tensors");
               mark_as_view(*as_tensor(view), *as_tensor(of));
               as_tensor(view)->follows_base &= follow_base;
             }
           })
      .def("set_backward_steps",
           [](nb::object fit, nb::object fit_sparse, nb::object add, nb::object finish,
              nb::object add_to, nb::object accumulate, nb::object afterwards) {
             steps = {fit.release(),    fit_sparse.release(), add.release(),       finish.release(),
                      add_to.release(), accumulate.release(), afterwards.release()};
           })
      .def(
          "propagate",
          [](nb::typed<nb::list, nb::any> roots, nb::handle targets, bool retain_graph,
             bool create_graph, bool accumulate, bool tangents,
             nb::handle check) -> nb::typed<nb::dict, Node, nb::any> {
            return propagate(roots, targets,
                             {retain_graph, create_graph, accumulate, tangents, check});
          },
          "roots"_a, "targets"_a.none(), "retain_graph"_a, "create_graph"_a, "accumulate"_a,
          "tangents"_a, "check"_a.none());
}

}  // namespace tinydnn
