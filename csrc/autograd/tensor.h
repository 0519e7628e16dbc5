// The fields of a Tensor, and the modes that decide what an op records.
#pragma once

#include <nanobind/nanobind.h>

#include "core/array.h"

namespace nb = nanobind;

namespace tinydnn::autograd {

// An instance of `_core.TensorBase`, from which `tinydnn.Tensor` derives. Each field owns its
// object. A subclass may leave `array` and `node` null and compute them, as a sparse tensor does.
struct TensorObject {
  PyObject head;
  PyObject *array, *node, *grad;
  // A view keeps the tensor that owns its memory, and that tensor's node when the view last looked.
  PyObject *base, *base_node;
  bool follows_base;  // false for a view whose gradient must not reach its base
};

// Each thread has its own.
struct Modes {
  bool grad = true, autocast = false;
  bool tangents_only = false;     // no_grad within forward mode: backward will stop at new nodes
  PyObject* new_nodes = nullptr;  // in forward mode, a list that gets each new node
};
inline thread_local Modes modes;

// What the package hands to the extension while it is imported. None of it is ever released.
struct FromPython {
  nb::handle tensor_type, ndarray_type, replayed_type;
  nb::handle refresh_view;     // gives a view a new node after its base was written
  nb::handle compile_segment;  // makes a program of a candidate
};
inline FromPython python;

nb::handle tensor_base_type();

// Null if `value` is not a tensor.
inline TensorObject* as_tensor(nb::handle value) {
  static const auto base = reinterpret_cast<PyTypeObject*>(tensor_base_type().ptr());
  const bool is_tensor =
      value.type().is(python.tensor_type) || PyObject_TypeCheck(value.ptr(), base);
  return is_tensor ? reinterpret_cast<TensorObject*>(value.ptr()) : nullptr;
}

// A tensor that holds `array`, an instance of `_core.Array`. It requires gradients if it has a
// node.
nb::object wrap(nb::handle array, nb::handle node = nb::none());
nb::object array_of(TensorObject& tensor);
// The node of a tensor, which for a view follows writes to its base. None for other values.
nb::object node_of(nb::handle value);
void mark_as_view(TensorObject& view, TensorObject& of);

}  // namespace tinydnn::autograd
