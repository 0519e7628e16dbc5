// Dropout whose mask is a function of a key and each element's number. Backward and attention
// compute it again where they need it, so it is never stored.
#pragma once

#include <cmath>

#include "core/plan.h"

namespace tinydnn::loops {

template <class T>
class DropoutMask {
 public:
  DropoutMask() = default;
  DropoutMask(uint64_t key, double p)
      : offset_(uint32_t(key)),
        twist_(uint32_t(key >> 31)),
        last_dropped_(int32_t(std::llround(p * 0x1p31) - 1)),
        scale_(p < 1 ? T(1 / (1 - p)) : T(0)) {}

  // What to multiply an element by. The mask repeats after 2^32 elements.
  // This is a Weyl sequence through MurmurHash3's finaliser, which AVX2 computes eight at a time.
  // Half of the key enters midway, or one key's mask would be a shift of another's.
  T operator[](uint32_t number) const {
    uint32_t x = number * 0x9e3779b1 + offset_;
    x = (x ^ x >> 16 ^ twist_) * 0x85ebca6b;
    x = (x ^ x >> 13) * 0xc2b2ae35;
    return int32_t(x >> 1) > last_dropped_ ? scale_ : T(0);
  }

 private:
  uint32_t offset_, twist_;
  int32_t last_dropped_;
  T scale_;
};

// result <- input, key. Both lie as the dense `layout` says, and the key is one int64. The strides
// of `numbers` give each element's number.
Plan dropout(const Layout& layout, const Layout& numbers, double p);

}  // namespace tinydnn::loops
