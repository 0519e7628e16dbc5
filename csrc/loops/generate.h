// Loops that fill a contiguous array with a sequence or with random numbers.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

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
