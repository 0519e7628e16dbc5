// Sharing memory with NumPy. bf16 crosses as uint16, which Python retypes.
#include <nanobind/ndarray.h>

#include "bindings/bindings.h"
#include "core/plan.h"

namespace tinydnn {
namespace {

using Borrowed = nb::ndarray<nb::ro, nb::device::cpu>;

// A NumPy array may hold one of our arrays that holds another, to any depth. Releasing one only
// queues those that it frees, so that such a chain does not overflow the stack.
void release(Borrowed* source) {
  thread_local std::vector<std::unique_ptr<Borrowed>>* queue = nullptr;
  if (queue) return void(queue->emplace_back(source));
  std::vector<std::unique_ptr<Borrowed>> pending;
  queue = &pending;
  for (pending.emplace_back(source); !pending.empty();) {
    const auto next = std::move(pending.back());
    pending.pop_back();
  }
  queue = nullptr;
}

Array from_numpy(const Borrowed& source, DType dtype, bool read_only) {
  if (int64_t(source.itemsize()) != size_of(dtype))
    fail<ValueError>("from_numpy", "items of ", source.itemsize(), " bytes are not ", dtype);
  Layout layout{{}, {}, dtype};
  for (size_t axis = 0; axis < source.ndim(); ++axis) {
    if (source.stride(axis) < 0 && source.shape(axis) > 1)
      fail<ValueError>("from_numpy", "dim ", axis, " has a negative stride; pass array.copy()");
    layout.shape.push_back(int64_t(source.shape(axis)));
    layout.strides.push_back(std::abs(source.stride(axis)));
  }
  return Array::borrowed(layout, const_cast<void*>(source.data()),
                         std::shared_ptr<Borrowed>(new Borrowed(source), release), read_only);
}

// Keeps a storage alive for NumPy, whose writes nobody counts.
struct Lent {
  std::shared_ptr<Storage> storage;

  explicit Lent(std::shared_ptr<Storage> lent) : storage(std::move(lent)) {
    ++storage->memory().numpy_views;
  }
  ~Lent() {
    --storage->memory().numpy_views;
    ++storage->memory().writes;
  }
};

nb::object to_numpy(const Array& x) {
  x.storage->check_current("numpy");
  if (observer) observer->exposed(x);
  const nb::dlpack::dtype dtype = with_type(x.dtype, []<class T>() {
    if constexpr (std::is_same_v<T, boolean>)
      return nb::dtype<bool>();
    else if constexpr (std::is_same_v<T, bf16>)
      return nb::dtype<uint16_t>();
    else
      return nb::dtype<T>();
  });
  const std::vector<size_t> shape(x.shape.begin(), x.shape.end());
  const nb::capsule owner(new Lent(x.storage),
                          [](void* lent) noexcept { delete static_cast<Lent*>(lent); });
  nb::object result =
      nb::ndarray<nb::numpy>(x.data(), shape.size(), shape.data(), owner, x.strides.begin(), dtype)
          .cast();
  if (x.storage->read_only) result.attr("setflags")(false);
  return result;
}

}  // namespace

void bind_numpy(nb::module_& module) {
  module.def("from_numpy", &from_numpy,
             nb::sig("def from_numpy(array: object, dtype: dtype, read_only: bool, /) -> Array"));
  module.def("to_numpy", &to_numpy, nb::sig("def to_numpy(array: Array, /) -> typing.Any"));
}

}  // namespace tinydnn
