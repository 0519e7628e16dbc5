// Array: a layout over shared storage. It knows nothing of gradients.
#pragma once

#include <memory>
#include <variant>

#include "core/buffer.h"
#include "core/layout.h"

namespace tinydnn {

struct Storage {
  static inline int64_t count = 0;  // guarded by the GIL
  const int64_t id = count++;       // so it also tells which of two is older

  std::byte* data = nullptr;
  int64_t bytes = 0;
  Buffer buffer;                    // our own memory, or
  std::shared_ptr<void> owner;      // whatever keeps borrowed memory alive, or
  std::shared_ptr<Storage> origin;  // the storage whose memory this one counts versions for
  bool read_only = false;
  int64_t version = 0;  // rises with each write, so that autograd can tell a stale saved value

  // These two count on `memory()`, so nothing bypasses them.
  int64_t writes = 0;
  int numpy_views = 0;  // while there is one, writes go unseen

  // Whether it lies channels-last where PyTorch's would be contiguous. A view that its strides
  // cannot express is then a copy: a mirror.
  bool reordered = false;
  // Shared with its mirrors, and set once one of them is written. The writer leaves the group.
  std::shared_ptr<bool> mirror_written;

  static std::shared_ptr<Storage> allocate(int64_t bytes);
  Storage& memory() { return origin ? *origin : *this; }
  bool is_shared() { return memory().owner || memory().numpy_views; }
  void check_current(const char* op);
  void note_write();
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
  static Array scalar(const Scalar& value, DType dtype);
  static Array borrowed(const Layout& layout, void* data, std::shared_ptr<void> owner,
                        bool read_only);

  std::byte* data() const { return storage->data + offset * size_of(dtype); }
  Scalar item() const;
  // A view that starts `shift` elements further on. The caller keeps it within the storage.
  Array viewed(const Layout& layout, int64_t shift = 0) const {
    return {layout, storage, offset + shift, tag};
  }
  // A new result that took its order from a reordered array is reordered too.
  void inherit_order(const Array& from) const {
    if (from.storage->memory().reordered && !is_contiguous()) storage->reordered = true;
  }
  // The same memory under a version counter of its own.
  Array unversioned() const;
  // Whether the address ranges meet. Interleaved arrays count as overlapping.
  bool overlaps(const Array& other) const;
  // Whether both name the same elements in the same order.
  bool same_elements(const Array& other) const {
    return data() == other.data() && dtype == other.dtype && lies_like(other);
  }
};

}  // namespace tinydnn
