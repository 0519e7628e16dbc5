// Bindings of dtype, Array and its views.
#include "bindings/bindings.h"
#include "core/launch.h"
#include "core/views.h"

namespace tinydnn {
namespace {

void bind_dtype(nb::module_& module) {
  nb::enum_<DType> dtype(module, "dtype", "The type of a tensor's elements.");
  for (int i = 0; i < kDTypes; ++i) dtype.value(name_of(DType(i)), DType(i));
  auto text = [](DType self) { return std::string("tinydnn.") + name_of(self); };
  dtype
      .def_prop_ro(
          "is_floating_point", [](DType self) { return is_float(self); },
          // In the stub, a plain `bool` would mean this enum's member.
          nb::for_getter(nb::sig("def is_floating_point(self) -> typing.Literal[True, False]")))
      .def_prop_ro("itemsize", [](DType self) { return size_of(self); })
      .def("__repr__", text)
      .def("__str__", text);
}

bool is_plain_slice(PyObject* item) {
  auto is_plain = [](PyObject* part) { return part == Py_None || PyLong_CheckExact(part); };
  const auto* parts = reinterpret_cast<PySliceObject*>(item);
  return PySlice_Check(item) && is_plain(parts->start) && is_plain(parts->stop) &&
         is_plain(parts->step);
}

// `x[key]` for a key of Python's ints, slices of them, None and one Ellipsis. Nothing for any other
// key, or for a wrong one: Python reads those, and explains what is wrong.
std::optional<Array> basic_index(const Array& x, nb::handle key) {
  PyObject* only = key.ptr();
  const auto items = PyTuple_Check(only) ? std::span(&PyTuple_GET_ITEM(only, 0), nb::len(key))
                                         : std::span(&only, 1);
  int spare = x.rank(), ellipses = 0;
  for (PyObject* item : items) {
    if (PyLong_CheckExact(item) || is_plain_slice(item))
      --spare;
    else if (item != Py_None && (item != Py_Ellipsis || ellipses++))
      return std::nullopt;
  }
  if (spare < 0) return std::nullopt;
  Array view = x;
  for (int axis = 0; PyObject* item : items) {
    if (item == Py_Ellipsis) {
      axis += spare;
    } else if (item == Py_None) {
      view = unsqueeze(view, axis++);
    } else if (PyLong_CheckExact(item)) {
      const Py_ssize_t index = PyNumber_AsSsize_t(item, nullptr);
      if (index < -view.shape[axis] || index >= view.shape[axis]) return std::nullopt;
      view = select(view, axis, index);
    } else {
      const auto [start, stop, step, length] =
          nb::borrow<nb::slice>(item).compute(view.shape[axis]);
      if (step < 0) return std::nullopt;
      view = slice(view, axis++, start, int64_t(length), step);
    }
  }
  return view;
}

}  // namespace

void bind_array(nb::module_& module) {
  bind_dtype(module);
  nb::class_<Array>(module, "Array", "Shape, strides and dtype over shared storage.", nb::pooled())
      .def(nb::init<const Array&>())  // for the subclass that ONNX export traces with
      .def_prop_ro("shape", [](const Array& x) { return x.shape; })
      .def_prop_ro("strides", [](const Array& x) { return x.strides; })
      .def_prop_ro("dtype", [](const Array& x) { return x.dtype; })
      .def_prop_ro("is_float", [](const Array& x) { return is_float(x.dtype); })
      .def_prop_ro("ndim", [](const Array& x) { return x.rank(); })
      .def_prop_ro("numel", [](const Array& x) { return x.numel(); })
      .def_prop_ro("offset", [](const Array& x) { return x.offset; })
      .def_prop_ro("storage_bytes", [](const Array& x) { return x.storage->bytes; })
      .def_prop_ro("address",
                   [](const Array& x) {
                     expose(x, true);
                     return reinterpret_cast<uintptr_t>(x.data());
                   })
      .def_prop_ro("version", [](const Array& x) { return x.storage->version(); })
      .def_prop_ro("read_only", [](const Array& x) { return x.storage->read_only; })
      .def("bump_version", [](const Array& x) { ++x.storage->version(); })
      .def("is_contiguous", [](const Array& x) { return x.is_contiguous(); })
      .def("suggests_channels_last", [](const Array& x) { return x.suggests_channels_last(); })
      .def("is_reordered", [](const Array& x) { return bool(x.storage->reordered()); })
      .def("is_dense", [](const Array& x) { return x.is_dense(); })
      .def("same_strides", [](const Array& x, const Array& other) { return x.same_strides(other); })
      .def("shares_storage",
           [](const Array& x, const Array& other) { return x.storage == other.storage; })
      .def("same_elements", &Array::same_elements)
      .def("is_sole_owner", &Array::is_sole_owner,
           "Whether it fills memory that no other array can reach.")
      .def("item",
           [](const Array& x) {
             if (x.numel() == 1) expose(x, false);
             return x.item();
           })

      .def("alias", [](const Array& x) { return x; })
      .def("unversioned", &Array::unversioned)
      .def(
          "mark_exclusive", [](const Array& x) { x.memory()->exclusive = true; },
          "Promise that NumPy leaves this memory alone while a compiled call uses it.")
      .def("view", &view)
      .def("reshape",
           [](const Array& x, const Dims& shape) { return kernels::reshape("reshape", x, shape); })
      .def("permute", &permute)
      .def("transpose", &transpose)
      .def("expand", &expand)
      .def("unsqueeze", &unsqueeze)
      .def("select", &tinydnn::select)
      .def("slice", &slice)
      .def("index", &basic_index, nb::arg().none())
      .def("as_strided", &as_strided);

  module
      .def("empty",
           [](const Dims& shape, DType dtype) {
             check_shape("new tensor", shape);
             return Array::empty(shape, dtype);
           })
      .def("empty_like", &Array::empty_like)
      .def(
          "empty_image",
          [](const Dims& shape, DType dtype, bool show_channels_last) {
            check_shape("empty", shape);
            const Layout stored = Layout::channels_last(shape, dtype);
            return Array::empty(show_channels_last ? stored : stored.contiguous_as(dtype), stored);
          },
          "Its elements lie channels-last. Unless it is to show that, it shows contiguous strides.")
      .def("wrap_dim", &wrap_dim)
      .def("broadcast_shapes", &broadcast_shapes);
}

}  // namespace tinydnn
