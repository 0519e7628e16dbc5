// Making arrays and comparing their memory.
#include "core/array.h"

#include "core/batching.h"

namespace tinydnn {

std::shared_ptr<Storage> Storage::allocate(int64_t bytes) {
  auto storage = std::make_shared<Storage>();
  storage->bytes = bytes;
  storage->acquire();
  return storage;
}

std::shared_ptr<Storage> Storage::over(std::shared_ptr<Storage> origin,
                                       const std::optional<Reordering>& reordering) {
  auto storage = std::make_shared<Storage>();
  storage->bytes = origin->bytes;
  storage->read_only = origin->read_only;
  storage->origin = std::move(origin);
  if (reordering) storage->reordering = std::make_unique<Reordering>(*reordering);
  return storage;
}

std::shared_ptr<Storage> Storage::over(std::shared_ptr<Storage> origin, const Batch& batch) {
  auto storage = over(std::move(origin));
  storage->bytes -= (batch.level.size - 1) * batch.stride;
  storage->batch = batch;
  if (!batch.level.id) storage->batch->born = storage->id;
  return storage;
}

Array Array::empty(const Layout& layout) {
  check_shape("allocate", layout.shape);
  auto memory = Storage::allocate(layout.extent() * size_of(layout.dtype));
  return {layout, batching.is_on() ? Storage::over(memory, Batch{}) : std::move(memory)};
}

Array Array::empty(const Dims& shape, DType dtype) {
  return empty(Layout::contiguous(shape, dtype));
}

Array Array::empty(const Layout& shown, const Layout& actual) {
  Array array = empty(shown);
  if (const auto reordering = Reordering::between(shown, actual))
    array.storage = Storage::over(array.storage, reordering);
  return array;
}

Array Array::empty_like(const Array& x, DType dtype) {
  if (!x.storage->reordered()) return empty(x.dense_as(dtype));
  return empty(x.dense_as(dtype), x.stored_layout().dense_as(dtype));
}

Array Array::scalar(const Scalar& value, DType dtype) {
  Array array{{{}, {}, dtype}, Storage::allocate(size_of(dtype))};
  with_type(dtype, [&]<class T>() {
    *reinterpret_cast<T*>(array.data()) = std::visit([](auto x) { return cast<T>(x); }, value);
  });
  array.storage->is_number = true;
  array.storage->writes = 1;
  return array;
}

Array Array::borrowed(const Layout& layout, void* data, std::shared_ptr<void> owner,
                      bool read_only) {
  auto storage = std::make_shared<Storage>();
  storage->data = static_cast<std::byte*>(data);
  storage->bytes = layout.extent() * size_of(layout.dtype);
  storage->owner = std::move(owner);
  storage->writes = 1;  // it has values already
  storage->read_only = read_only;
  return {layout, std::move(storage)};
}

std::optional<Array> Array::as_stored() const {
  const Storage* reordered = storage->reordered();
  if (!reordered) return *this;
  const auto place = reordered->reordering->translate(*this, offset);
  if (!place) return std::nullopt;
  return Array{place->layout, reordered->origin, place->offset, tag};
}

Scalar Array::item() const {
  if (numel() != 1) fail("item", "a tensor with ", numel(), " elements is not one number");
  const std::byte* element = storage->origin ? as_stored()->data() : data();
  return with_type(dtype, [&]<class T>() -> Scalar {
    const auto value = cast<Compute<T>>(*reinterpret_cast<const T*>(element));
    if (dtype == DType::Bool) return value != 0;
    if (is_float(dtype)) return double(value);
    return int64_t(value);
  });
}

Array Array::unversioned() const {
  // Only the storage that has the reordering learns when its order is restored.
  const bool skip = storage->origin && !storage->reordering && !storage->batch;
  return {*this, Storage::over(skip ? storage->origin : storage), offset, tag};
}

// How many bytes `b` starts after `a`. Nothing if they are sure to lie in different memory.
static std::optional<int64_t> distance(const Array& a, const Array& b) {
  Storage &first = a.storage->memory(), &second = b.storage->memory();
  if (&first == &second) return b.offset * size_of(b.dtype) - a.offset * size_of(a.dtype);
  if (!first.is_shared() || !second.is_shared()) return std::nullopt;
  return reinterpret_cast<intptr_t>(b.data()) - reinterpret_cast<intptr_t>(a.data());
}

bool Array::overlaps(const Array& other) const {
  const auto ahead = distance(*this, other);
  return ahead && *ahead < extent() * size_of(dtype) &&
         -*ahead < other.extent() * size_of(other.dtype);
}

bool Array::same_elements(const Array& other) const {
  return distance(*this, other) == 0 && dtype == other.dtype && same_strides(other);
}

bool Array::is_sole_owner() const {
  const std::shared_ptr<Storage>* found = &storage;
  while (found->use_count() == 1 && (*found)->origin) found = &(*found)->origin;
  const Storage& last = **found;
  const int ours = 1 + (last.block >= 0);  // the queue does not count as a user
  return found->use_count() == ours && !last.origin && !last.owner && bytes() == storage->bytes;
}

}  // namespace tinydnn
