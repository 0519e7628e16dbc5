// The native base class of Tensor. It uses Python's own API, since a nanobind class would cost a
// table lookup for each tensor and a call for each field.
#include "autograd/tensor.h"

#include <structmember.h>

#include <array>

namespace tinydnn::autograd {
namespace {

std::array<PyObject**, 5> fields_of(PyObject* self) {
  auto& tensor = *reinterpret_cast<TensorObject*>(self);
  return {&tensor.array, &tensor.node, &tensor.grad, &tensor.base, &tensor.base_node};
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  for (PyObject** field : fields_of(self)) Py_VISIT(*field);
  return 0;
}

int clear(PyObject* self) {
  for (PyObject** field : fields_of(self)) Py_CLEAR(*field);
  return 0;
}

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear(self);
  type->tp_free(self);
  Py_DECREF(type);
}

bool is_view(const TensorObject& tensor) { return tensor.base && tensor.base != Py_None; }

nb::object field(TensorObject& tensor, PyObject* stored, const char* name) {
  return stored ? nb::borrow(stored) : nb::getattr(&tensor.head, name);
}

}  // namespace

nb::handle tensor_base_type() {
  static PyMemberDef members[] = {
      {"_array", T_OBJECT_EX, offsetof(TensorObject, array), 0, nullptr},
      {"_node", T_OBJECT_EX, offsetof(TensorObject, node), 0, nullptr},
      {"_grad", T_OBJECT_EX, offsetof(TensorObject, grad), 0, nullptr},
      {"_base", T_OBJECT_EX, offsetof(TensorObject, base), 0, nullptr},
      {"_base_node", T_OBJECT_EX, offsetof(TensorObject, base_node), 0, nullptr},
      {"_follows_base", T_BOOL, offsetof(TensorObject, follows_base), 0, nullptr},
      {}};
  static PyType_Slot slots[] = {{Py_tp_members, members},
                                {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                                {Py_tp_clear, reinterpret_cast<void*>(clear)},
                                {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                                {}};
  static PyType_Spec spec{"tinydnn._core.TensorBase", sizeof(TensorObject), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
  static const nb::handle type = PyType_FromSpec(&spec);
  return type;
}

nb::object wrap(nb::handle array, nb::handle node) {
  auto* type = reinterpret_cast<PyTypeObject*>(python.tensor_type.ptr());
  nb::object result = nb::steal(type->tp_alloc(type, 0));
  if (!result) throw nb::python_error();
  auto& tensor = *reinterpret_cast<TensorObject*>(result.ptr());
  tensor.array = Py_NewRef(array.ptr());
  tensor.node = Py_NewRef(node.ptr());
  tensor.grad = Py_NewRef(Py_None);
  tensor.base = Py_NewRef(Py_None);
  return result;
}

nb::object array_of(TensorObject& tensor) { return field(tensor, tensor.array, "_array"); }

nb::object node_of(nb::handle value) {
  TensorObject* tensor = as_tensor(value);
  if (!tensor) return nb::none();
  if (is_view(*tensor) && as_tensor(tensor->base)->node != tensor->base_node)
    python.refresh_view(value);
  return field(*tensor, tensor->node, "_node");
}

void mark_as_view(TensorObject& view, TensorObject& of) {
  TensorObject& base = is_view(of) ? *as_tensor(of.base) : of;
  Py_XSETREF(view.base, Py_NewRef(&base.head));
  Py_XSETREF(view.base_node, Py_XNewRef(base.node));
  view.follows_base = modes.grad && (!is_view(of) || of.follows_base);
}

}  // namespace tinydnn::autograd
