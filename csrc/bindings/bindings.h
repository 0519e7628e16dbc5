// What the binding files share: conversions of shapes and numbers, and their entry points.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "kernels/kernels.h"

namespace nb = nanobind;

namespace tinydnn {

void bind_array(nb::module_& module);
void bind_autograd(nb::module_& module);
void bind_join(nb::module_& module);
void bind_numpy(nb::module_& module);
void bind_ngrams(nb::module_& module);
void bind_declarations(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_update(nb::module_& module);
void bind_program(nb::module_& module);
void bind_replay(nb::module_& module);
void bind_region(nb::module_& module);
void bind_capture(nb::module_& module);
void bind_batching(nb::module_& module);
void bind_callback(nb::module_& module);
void bind_text(nb::module_& module);
void bind_sentences(nb::module_& module);
void bind_phrases(nb::module_& module);
void release_gil_in_long_runs();

// A value for each of a kernel's attributes, by name.
using Attributes = nb::typed<nb::dict, nb::str, nb::any>;
Dims encode_attributes(const Kernel& kernel, nb::handle values);
nb::object decode_attributes(const Kernel& kernel, const Dims& words);

// Copies of the arrays, with None for each that is absent.
nb::list copies(const Operands& operands);

}  // namespace tinydnn

namespace nanobind::detail {

template <>
struct type_caster<tinydnn::Dims> {
  NB_TYPE_CASTER(tinydnn::Dims, io_name("collections.abc.Sequence[int]", "tuple[int, ...]"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    value = {};  // the items of a list share one caster
    // A tuple, because an item's __index__ could change a list under us.
    const object items = steal(PySequence_Tuple(source.ptr()));
    for (Py_ssize_t i = 0; items && i < PyTuple_GET_SIZE(items.ptr()); ++i) {
      value.push_back(PyLong_AsLongLong(PyTuple_GET_ITEM(items.ptr(), i)));
      if (value.back() == -1 && PyErr_Occurred()) break;
    }
    if (!PyErr_Occurred()) return true;
    PyErr_Clear();
    return false;
  }

  static handle from_cpp(const tinydnn::Dims& dims, rv_policy, cleanup_list*) noexcept {
    PyObject* result = PyTuple_New(dims.size());
    for (int i = 0; result && i < dims.size(); ++i)
      PyTuple_SET_ITEM(result, i, PyLong_FromLongLong(dims[i]));
    return result;
  }
};

template <>
struct type_caster<tinydnn::Scalar> {
  NB_TYPE_CASTER(tinydnn::Scalar, const_name("float"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    int overflow = 0;
    if (PyFloat_Check(source.ptr()))
      value = PyFloat_AS_DOUBLE(source.ptr());
    else if (PyBool_Check(source.ptr()))
      value = source.ptr() == Py_True;
    else if (PyLong_Check(source.ptr()))
      value = int64_t(PyLong_AsLongLongAndOverflow(source.ptr(), &overflow));
    else
      return false;
    return !overflow;
  }

  static handle from_cpp(const tinydnn::Scalar& scalar, rv_policy, cleanup_list*) noexcept {
    return std::visit([](auto x) { return nanobind::cast(x).release(); }, scalar);
  }
};

}  // namespace nanobind::detail
