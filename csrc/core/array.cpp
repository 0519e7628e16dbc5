// Making arrays and comparing their memory.
#include "core/array.h"

namespace tinydnn {

std::shared_ptr<Storage> Storage::allocate(int64_t bytes) {
  auto storage = std::make_shared<Storage>();
  storage->bytes = bytes;
  storage->buffer = Buffer(bytes);
  storage->data = storage->buffer.data();
  return storage;
}

void Storage::check_current(const char* op) {
  if (const auto& written = memory().mirror_written; written && *written)
    fail(op,
         "this tensor is out of date. view() had to copy a convolution's channels-last result, "
         "and the other of the two has been written since; call .contiguous() before .view()");
}

void Storage::note_write() {
  ++version;
  ++memory().writes;
  if (auto& written = memory().mirror_written) {
    *written = true;
    written = nullptr;
  }
}

Array Array::empty(const Layout& layout) {
  check_shape("allocate", layout.shape);
  return {layout, Storage::allocate(layout.extent() * size_of(layout.dtype))};
}

Array Array::empty(const Dims& shape, DType dtype) {
  return empty(Layout::contiguous(shape, dtype));
}

Array Array::scalar(const Scalar& value, DType dtype) {
  Array array = empty({}, dtype);
  with_type(dtype, [&]<class T>() {
    *reinterpret_cast<T*>(array.data()) = std::visit([](auto x) { return cast<T>(x); }, value);
  });
  return array;
}

Array Array::borrowed(const Layout& layout, void* data, std::shared_ptr<void> owner,
                      bool read_only) {
  auto storage = std::make_shared<Storage>();
  storage->data = static_cast<std::byte*>(data);
  storage->bytes = layout.extent() * size_of(layout.dtype);
  storage->owner = std::move(owner);
  storage->read_only = read_only;
  return {layout, std::move(storage)};
}

Scalar Array::item() const {
  if (numel() != 1) fail("item", "a tensor with ", numel(), " elements is not one number");
  storage->check_current("item");
  return with_type(dtype, [&]<class T>() -> Scalar {
    const auto value = cast<Compute<T>>(*reinterpret_cast<const T*>(data()));
    if (dtype == DType::Bool) return value != 0;
    if (is_float(dtype)) return double(value);
    return int64_t(value);
  });
}

Array Array::unversioned() const {
  auto twin = std::make_shared<Storage>();
  twin->data = storage->data;
  twin->bytes = storage->bytes;
  twin->origin = storage->origin ? storage->origin : storage;
  twin->read_only = storage->read_only;
  return {*this, std::move(twin), offset, tag};
}

bool Array::overlaps(const Array& other) const {
  return data() < other.data() + other.extent() * size_of(other.dtype) &&
         other.data() < data() + extent() * size_of(dtype);
}

}  // namespace tinydnn
