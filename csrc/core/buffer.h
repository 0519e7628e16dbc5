// Pooled memory, aligned for vector loads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tinydnn {

class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t bytes);

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(block_.get());
  }

 private:
  struct ReturnToPool {
    int size_class;
    void operator()(std::byte* block) const;
  };
  std::unique_ptr<std::byte, ReturnToPool> block_{nullptr, ReturnToPool{0}};
};

// Frees the blocks that wait in the pool, so that a measurement of memory can start afresh.
void release_idle_memory();

}  // namespace tinydnn
