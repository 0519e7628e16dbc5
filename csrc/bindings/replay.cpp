// `_core.Replayed`: a function whose calls go through `replay`. It uses Python's own API, since a
// wrapper in Python would take a third of a small op's time.
#include "autograd/replay.h"

#include <structmember.h>

#include "bindings/bindings.h"

namespace tinydnn {
namespace {

// They live as long as the modules that define them, so they are never freed.
struct Replayed {
  PyObject head;
  vectorcallfunc call;
  PyObject *function, *attributes, *weak_references;
};

// Raises the exception being handled, as the type that nanobind would give it.
PyObject* raise_current() {
  static const nb::handle rethrow = nb::cpp_function([] { throw; }).release();
  return PyObject_CallNoArgs(rethrow.ptr());
}

PyObject* call(PyObject* self, PyObject* const* arguments, size_t flags, PyObject* names) {
  const size_t count = PyVectorcall_NARGS(flags) + (names ? PyTuple_GET_SIZE(names) : 0);
  try {
    return autograd::replay(reinterpret_cast<Replayed*>(self)->function, {arguments, count}, names)
        .release()
        .ptr();
  } catch (const std::exception&) {
    return raise_current();
  }
}

PyObject* make(PyTypeObject* type, PyObject* arguments, PyObject*) {
  PyObject* function;
  if (!PyArg_ParseTuple(arguments, "O", &function)) return nullptr;
  auto* self = reinterpret_cast<Replayed*>(type->tp_alloc(type, 0));
  if (self) self->call = call, self->function = Py_NewRef(function);
  return reinterpret_cast<PyObject*>(self);
}

PyObject* bind(PyObject* self, PyObject* instance, PyObject*) {
  return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

// Whatever it lacks, such as `__code__`, is the function's.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  PyObject* found = PyObject_GenericGetAttr(self, name);
  if (found || !PyErr_ExceptionMatches(PyExc_AttributeError)) return found;
  PyErr_Clear();
  return PyObject_GetAttr(reinterpret_cast<Replayed*>(self)->function, name);
}

nb::handle make_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Replayed, call), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(Replayed, weak_references), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(Replayed, attributes), READONLY, nullptr},
      {}};
  // `inspect` and `mock` then take it for a function.
  constexpr getter as_function = [](PyObject*, void*) { return Py_NewRef(&PyFunction_Type); };
  static PyGetSetDef properties[] = {
      {"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr},
      {"__class__", as_function, nullptr, nullptr, nullptr},
      {}};
  // Like a function, it is pickled by name.
  static PyMethodDef methods[] = {
      {"__reduce__",
       [](PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); },
       METH_NOARGS, nullptr},
      {}};
  constexpr reprfunc repr = [](PyObject* self) {
    return PyObject_Repr(reinterpret_cast<Replayed*>(self)->function);
  };
  static PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(make)},
                                {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                {Py_tp_descr_get, reinterpret_cast<void*>(bind)},
                                {Py_tp_repr, reinterpret_cast<void*>(repr)},
                                {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
                                {Py_tp_members, members},
                                {Py_tp_getset, properties},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec{"tinydnn._core.Replayed", sizeof(Replayed), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL |
                              Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE,
                          slots};
  return PyType_FromSpec(&spec);
}

}  // namespace

void bind_replay(nb::module_& module) {
  module.attr("Replayed") = autograd::python.replayed_type = make_type();
  module.def("pause_replays", [](int change) { autograd::replay_pauses += change; })
      .def("refuse_replay", [] { ++autograd::replay_refusals; })
      .def("set_random_state",
           [](const Array& state) { autograd::random_state = state.storage.get(); })
      .def("clear_recordings", &autograd::clear_recordings)
      .def("cached_recordings", &autograd::cached_recordings);
}

}  // namespace tinydnn
