// Bindings of dtype, Array and its views.
#include "bindings/bindings.h"
#include "core/plan.h"
#include "core/views.h"

namespace tinydnn {
namespace {

void bind_dtype(nb::module_& module) {
  nb::enum_<DType> dtype(module, "dtype", "The type of a tensor's elements.");
  for (int i = 0; i <= int(DType::Float64); ++i) dtype.value(name_of(DType(i)), DType(i));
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

}  // namespace

void bind_array(nb::module_& module) {
  bind_dtype(module);
  nb::class_<Array>(module, "Array", "Shape, strides and dtype over shared storage.", nb::pooled())
      .def_prop_ro("shape", [](const Array& x) { return x.shape; })
      .def_prop_ro("strides", [](const Array& x) { return x.strides; })
      .def_prop_ro("dtype", [](const Array& x) { return x.dtype; })
      .def_prop_ro("is_float", [](const Array& x) { return is_float(x.dtype); })
      .def_prop_ro("ndim", [](const Array& x) { return x.rank(); })
      .def_prop_ro("numel", [](const Array& x) { return x.numel(); })
      .def_prop_ro("offset", [](const Array& x) { return x.offset; })
      .def_prop_ro("address", [](const Array& x) { return reinterpret_cast<uintptr_t>(x.data()); })
      .def_prop_ro("version", [](const Array& x) { return x.storage->version; })
      .def_prop_ro("read_only", [](const Array& x) { return x.storage->read_only; })
      .def("bump_version", [](const Array& x) { ++x.storage->version; })
      .def("is_contiguous", [](const Array& x) { return x.is_contiguous(); })
      .def("is_dense", [](const Array& x) { return x.is_dense(); })
      .def("lies_like", [](const Array& x, const Array& other) { return x.lies_like(other); })
      .def("shares_storage",
           [](const Array& x, const Array& other) { return x.storage == other.storage; })
      .def(
          "is_sole_owner",
          [](const Array& x) {
            return x.storage.use_count() == 1 && x.storage->buffer.data() &&
                   !x.storage->mirror_written && x.bytes() == x.storage->bytes;
          },
          "Whether it fills memory that no other array can reach.")
      .def("item",
           [](const Array& x) {
             if (observer) observer->exposed(x);
             return x.item();
           })

      .def("alias", [](const Array& x) { return x; })
      .def("unversioned", &Array::unversioned)
      .def("view", &kernels::view)
      .def("reshape",
           [](const Array& x, const Dims& shape) { return kernels::reshape("reshape", x, shape); })
      .def("permute", &permute)
      .def("transpose", &transpose)
      .def("expand", &expand)
      .def("unsqueeze", &unsqueeze)
      .def("select", &tinydnn::select)
      .def("slice", &slice)
      .def("as_strided", &as_strided);

  module
      .def("empty",
           [](const Dims& shape, DType dtype) {
             check_shape("new tensor", shape);
             return Array::empty(shape, dtype);
           })
      .def("empty_like",
           [](const Array& x, DType dtype) {
             Array out = Array::empty(x.dense_as(dtype));
             out.inherit_order(x);
             return out;
           })
      .def("empty_channels_last",
           [](const Dims& shape, DType dtype) {
             check_shape("empty", shape);
             Array out = Array::empty(Layout::channels_last(shape, dtype));
             out.storage->reordered = true;
             return out;
           })
      .def("wrap_dim", &wrap_dim)
      .def("broadcast_shapes", &broadcast_shapes);
}

}  // namespace tinydnn
