// Array: a layout over shared storage. It knows nothing of gradients.
#pragma once

#include <memory>
#include <string>
#include <variant>

#include "core/buffer.h"
#include "core/reordering.h"

namespace tinydnn {

// One call of vmap. Its id is drawn from those of the storages, so it tells which are older.
struct Level {
  int64_t id = 0, size = 1;
  auto operator<=>(const Level&) const = default;
};

// How the samples of a level lie in a storage's origin. See core/batching.h.
struct Batch {
  Level level{};       // with an id of 0, a slot that `make_batched` may fill
  int64_t stride = 0;  // in bytes
  int64_t born = 0;    // of a slot: the id with which its arrays began
};

struct Storage {
  static inline int64_t count = 1;  // guarded by the GIL
  int64_t id = count++;             // so it also tells which of two is older

  std::byte* data = nullptr;  // null if there is an origin, or while its first writer is deferred
  int64_t bytes = 0;
  Buffer buffer;                    // our own memory, or
  std::shared_ptr<void> owner;      // whatever keeps borrowed memory alive, or
  std::shared_ptr<Storage> origin;  // the storage whose memory this one shows
  bool read_only = false;
  bool exclusive = false;  // its owner has promised not to touch it during a compiled call
  int64_t own_version = 0;

  // These count on `memory()`, so nothing bypasses them.
  int64_t writes = 0;      // 0 while it has no values
  int numpy_views = 0;     // while there is one, writes go unseen
  bool is_number = false;  // it holds a Python number, as an operand of one call
  // See core/queue.h.
  int block = -1;                        // its number in the queue, if a waiting call uses it
  int readers = 0;                       // how many running flushes read it
  bool being_written = false;            // by a running flush
  std::unique_ptr<std::string> failure;  // the error that has left it without values

  // Set if `origin` holds the elements in another order than this storage's arrays show.
  std::unique_ptr<const Reordering> reordering;
  std::optional<Batch> batch;

  static std::shared_ptr<Storage> allocate(int64_t bytes);
  static std::shared_ptr<Storage> over(std::shared_ptr<Storage> origin,
                                       const std::optional<Reordering>& reordering = {});
  static std::shared_ptr<Storage> over(std::shared_ptr<Storage> origin, const Batch& batch);
  // It rises with each write, so that autograd can tell a stale saved value.
  int64_t& version() { return batch ? origin->version() : own_version; }
  bool is_batched() const { return origin && ((batch && batch->level.id) || origin->is_batched()); }
  Storage& memory() { return origin ? origin->memory() : *this; }
  // This storage or one of its origins, whichever has a reordering. Null if none has.
  Storage* reordered() { return !origin ? nullptr : reordering ? this : origin->reordered(); }
  bool is_shared() { return (memory().owner && !memory().exclusive) || memory().numpy_views; }
  // These two allocate and free its own memory.
  std::byte* acquire() { return data ? data : data = (buffer = Buffer(bytes)).data(); }
  void release() { buffer = {}, data = nullptr; }
};

// A Python number.
using Scalar = std::variant<bool, int64_t, double>;

// Its layout never changes once it is made; its elements may.
struct Array : Layout {
  std::shared_ptr<Storage> storage;
  int64_t offset = 0;  // in elements
  // Views inherit it. A recording tells a step's arguments apart by it, even in one storage.
  int64_t tag = 0;

  static Array empty(const Layout& layout);
  static Array empty(const Dims& shape, DType dtype);
  // It shows one dense layout, and its elements lie as another says.
  static Array empty(const Layout& shown, const Layout& actual);
  // It shows the order that `x` shows, and its elements lie in the order that those of `x` do.
  static Array empty_like(const Array& x, DType dtype);
  static Array scalar(const Scalar& value, DType dtype);
  static Array borrowed(const Layout& layout, void* data, std::shared_ptr<void> owner,
                        bool read_only);

  // Where the elements are, once `expose` has been called.
  std::byte* data() const { return storage->memory().data + offset * size_of(dtype); }
  // The storage that owns the memory.
  const std::shared_ptr<Storage>& memory() const {
    const std::shared_ptr<Storage>* found = &storage;
    while ((*found)->origin) found = &(*found)->origin;
    return *found;
  }
  // The same elements, with the strides that they really have. Nothing if no strides describe them.
  std::optional<Array> as_stored() const;
  // Those strides if there are any, and else its own.
  Layout stored_layout() const {
    return storage->origin ? as_stored().value_or(*this) : Layout(*this);
  }
  Scalar item() const;
  // A view that starts `shift` elements further on. The caller keeps it within the storage.
  Array viewed(const Layout& layout, int64_t shift = 0) const {
    return {layout, storage, offset + shift, tag};
  }
  // The same memory under a version counter of its own.
  Array unversioned() const;
  // Whether the address ranges meet. Interleaved arrays count as overlapping.
  bool overlaps(const Array& other) const;
  // Whether both name the same elements in the same order.
  bool same_elements(const Array& other) const;
  // Whether it fills memory that no other array can reach.
  bool is_sole_owner() const;
};

}  // namespace tinydnn
