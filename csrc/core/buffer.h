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

}  // namespace tinydnn
