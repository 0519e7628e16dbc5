// Loops that fill a contiguous array with a sequence or with random numbers.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

inline uint64_t mix(uint64_t z) {
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

// Random bits that can be drawn in any order.
struct Stream {
  uint64_t key, position;

  uint64_t operator[](int64_t i) const {
    return mix(key + (position + i + 1) * 0x9e3779b97f4a7c15);
  }
};

// 0, 1, 2, ... as int64.
Plan iota(int64_t count);

enum class Distribution {
  Uniform,      // in [0, 1)
  Normal,       // mean 0, variance 1
  Integer,      // int64 in [0, bound)
  Permutation,  // int64
};

// Operands: the result; the generator's state, an int64 (seed, position), which moves on.
Plan random(Distribution distribution, int64_t count, DType dtype, int64_t bound);

}  // namespace tinydnn::loops
