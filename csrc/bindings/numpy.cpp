// Sharing memory with NumPy and through DLPack. To NumPy bf16 is uint16, which Python retypes.
#include <nanobind/ndarray.h>

#include "bindings/bindings.h"
#include "core/launch.h"
#include "loops/crc32.h"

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

nb::dlpack::dtype dlpack_type(DType dtype) {
  return with_type(dtype, []<class T>() -> nb::dlpack::dtype {
    if constexpr (std::is_same_v<T, boolean>)
      return nb::dtype<bool>();
    else if constexpr (std::is_same_v<T, bf16>)
      return {uint8_t(nb::dlpack::dtype_code::Bfloat), 16, 1};
    else if constexpr (std::is_same_v<T, f16>)
      return {uint8_t(nb::dlpack::dtype_code::Float), 16, 1};
    else
      return nb::dtype<T>();
  });
}

Array borrow(const char* op, const Borrowed& source, DType dtype, bool read_only) {
  if (int64_t(source.itemsize()) != size_of(dtype))
    fail<ValueError>(op, "items of ", source.itemsize(), " bytes are not ", dtype);
  if (reinterpret_cast<uintptr_t>(source.data()) % size_of(dtype) && source.size())
    fail<ValueError>(op, "the array is unaligned; tensor() copies it");
  Layout layout{{}, {}, dtype};
  for (size_t axis = 0; axis < source.ndim(); ++axis) {
    if (source.stride(axis) < 0 && source.shape(axis) > 1)
      fail<ValueError>(op, "dim ", axis, " has a negative stride; pass array.copy()");
    layout.shape.push_back(int64_t(source.shape(axis)));
    layout.strides.push_back(std::abs(source.stride(axis)));
  }
  return Array::borrowed(layout, const_cast<void*>(source.data()),
                         std::shared_ptr<Borrowed>(new Borrowed(source), release), read_only);
}

Array from_dlpack(nb::handle capsule) {
  nb::ndarray<nb::device::cpu> writable;
  Borrowed source;
  if (nb::try_cast(capsule, writable, false))
    source = Borrowed(writable);
  else if (!nb::try_cast(capsule, source, false))
    throw nb::type_error("from_dlpack: expected an array on the CPU, or an unused DLPack capsule");
  for (int i = 0; i < kDTypes; ++i)
    if (source.dtype() == dlpack_type(DType(i)))
      return borrow("from_dlpack", source, DType(i), !writable.is_valid());
  throw nb::type_error("from_dlpack: tinydnn lacks this dtype; convert the array first");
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

template <class Framework>
nb::object lend(const Array& x, nb::dlpack::dtype dtype) {
  expose(x, true);
  const std::vector<size_t> shape(x.shape.begin(), x.shape.end());
  const nb::capsule owner(new Lent(x.storage),
                          [](void* lent) noexcept { delete static_cast<Lent*>(lent); });
  auto as = [&]<class... Access>() -> nb::object {
    return nb::ndarray<Framework, Access...>(x.data(), shape.size(), shape.data(), owner,
                                             x.strides.begin(), dtype)
        .cast();
  };
  return x.storage->read_only ? as.template operator()<nb::ro>() : as();
}

}  // namespace

void bind_numpy(nb::module_& module) {
  module.def(
      "from_numpy",
      [](const Borrowed& source, DType dtype, bool read_only) {
        return borrow("from_numpy", source, dtype, read_only);
      },
      nb::sig("def from_numpy(array: object, dtype: dtype, read_only: bool, /) -> Array"));
  module.def(
      "to_numpy",
      [](const Array& x) {
        return lend<nb::numpy>(
            x, x.dtype == DType::BFloat16 ? nb::dtype<uint16_t>() : dlpack_type(x.dtype));
      },
      nb::sig("def to_numpy(array: Array, /) -> typing.Any"));
  module.def(
      "fold_for_crc32",
      [](const nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>& data, uint32_t state) {
        const auto folded = fold_for_crc32({data.data(), data.size()}, state);
        return folded ? nb::bytes(folded->data(), folded->size()) : nb::bytes("");
      },
      nb::sig("def fold_for_crc32(data: memoryview, state: int, /) -> bytes"));
  module.def("from_dlpack", &from_dlpack);
  module.def(
      "to_dlpack", [](const Array& x) { return lend<nb::array_api>(x, dlpack_type(x.dtype)); },
      nb::sig("def to_dlpack(array: Array, /) -> typing.Any"), "An object with ``__dlpack__``.");
}

}  // namespace tinydnn
