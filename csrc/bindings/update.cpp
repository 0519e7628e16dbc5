// Bindings of the optimizers' kernels, and collecting their operands from a parameter group.
#include "autograd/tensor.h"
#include "bindings/bindings.h"

namespace tinydnn {
namespace {

using namespace nb::literals;

// The operands of one kernel call for each parameter.
struct Updates {
  std::vector<kernels::Update> all;
  std::vector<nb::object> alive;

  void add_operand(nb::handle array) {
    all.back().push_back(array.is_none() ? nullptr : &nb::cast<const Array&>(array));
    alive.push_back(nb::borrow(array));
  }
};

// Null unless `value` is a dense tensor.
PyObject* dense_array(PyObject* value) {
  const auto* tensor = value ? autograd::as_tensor(value) : nullptr;
  return tensor ? tensor->array : nullptr;
}

std::optional<Updates> collect(nb::handle params, nb::handle state, nb::tuple names) {
  static const nb::handle master = PyUnicode_InternFromString("master");
  if (!PyDict_Check(state.ptr())) return std::nullopt;
  Updates updates;
  updates.all.reserve(nb::len_hint(params));
  updates.alive.reserve(updates.all.capacity() * (names.size() + 3));
  for (const nb::handle param : params) {
    if (!dense_array(param.ptr())) return std::nullopt;
    if (autograd::as_tensor(param)->grad == Py_None) continue;
    PyObject* own = PyDict_GetItem(state.ptr(), param.ptr());
    auto add = [&](PyObject* tensor) {
      return dense_array(tensor) && (updates.add_operand(dense_array(tensor)), true);
    };
    auto add_state = [&](nb::handle name) {
      if (name.is_none()) return updates.add_operand(name), true;
      return own && PyDict_Check(own) && add(PyDict_GetItem(own, name.ptr()));
    };
    updates.all.emplace_back();
    add(param.ptr());
    bool found = add_state(is_half(updates.all.back()[0]->dtype) ? master : nb::none());
    for (const nb::handle name : names) found = found && add_state(name);
    if (!found || !add(autograd::as_tensor(param)->grad)) return std::nullopt;
  }
  return updates;
}

}  // namespace

void bind_update(nb::module_& module) {
  using Numbers = const std::vector<double>&;
  nb::class_<Updates>(module, "Updates")
      .def("__init__",
           [](Updates* self, nb::typed<nb::list, nb::any> operands) {
             Updates updates;
             for (const nb::handle arrays : operands) {
               updates.all.emplace_back();
               for (const nb::handle array : arrays) updates.add_operand(array);
             }
             new (self) Updates(std::move(updates));
           })
      .def_static("collect", &collect,
                  nb::sig("def collect(params: object, state: object, names: tuple[str | None, "
                          "...], /) -> Updates | None"),
                  "(param, master, *named state, grad) for each parameter that has a gradient. "
                  "None if a gradient is sparse or some state is still missing.");
  module
      .def("sgd",
           [](const Updates& updates, Numbers numbers) { kernels::sgd(updates.all, numbers); })
      .def("sparse_sgd", &kernels::sparse_sgd, "param"_a, "master"_a.none(), "indices"_a, "rows"_a,
           "lr"_a)
      .def("adam",
           [](const Updates& updates, Numbers numbers) { kernels::adam(updates.all, numbers); })
      .def("adaptive", [](loops::Method method, const Updates& updates, Numbers numbers) {
        kernels::adaptive(method, updates.all, numbers);
      });
}

}  // namespace tinydnn
