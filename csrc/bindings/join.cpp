// cat and stack, whose loops over a list of tensors would take most of a small op's time in Python.
#include "autograd/tensor.h"
#include "bindings/bindings.h"
#include "core/views.h"

namespace tinydnn {
namespace {

using autograd::as_tensor, autograd::TensorObject;

// The joined array and each tensor's size along `dim`. Nothing unless `dim` is an int and `tensors`
// is a list or tuple of tensors with elements: Python reads the rest, and explains what is wrong.
std::optional<std::pair<Array, Dims>> concat_tensors(nb::handle tensors, nb::handle dim) {
  int64_t axis;
  if (!(PyList_Check(tensors.ptr()) || PyTuple_Check(tensors.ptr())) ||
      !nb::try_cast(dim, axis, false))
    return std::nullopt;
  kernels::Arrays arrays;
  arrays.reserve(nb::len(tensors));
  for (const nb::handle item : nb::tuple(tensors)) {
    const TensorObject* tensor = as_tensor(item);
    if (!tensor || !tensor->array) return std::nullopt;
    if (arrays.emplace_back(*nb::inst_ptr<Array>(tensor->array)).numel() == 0) return std::nullopt;
  }
  std::pair<Array, Dims> result{kernels::concat(arrays, axis), {}};
  for (const Array& x : arrays) result.second.push_back(x.shape[wrap_dim("cat", axis, x.rank())]);
  return result;
}

Array stack(kernels::Arrays arrays, int64_t axis) {
  const Dims shape = arrays.at(0).shape;
  for (int index = 0; Array& x : arrays) {
    if (x.shape != shape)
      fail("stack", "tensor ", index, " has shape ", x.shape, ", but the first has shape ", shape);
    x = unsqueeze(x, axis), ++index;
  }
  return kernels::contiguous(kernels::concat(arrays, axis));
}

}  // namespace

void bind_join(nb::module_& module) {
  module.def("concat_tensors", &concat_tensors, nb::arg().none(), nb::arg().none())
      .def("stack", &stack);
}

}  // namespace tinydnn
