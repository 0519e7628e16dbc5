// What oneDNN's max pooling gets wrong.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// Each for (height, width).
struct Windows {
  std::vector<int64_t> stride, dilation, padding, size;
};

// The primitive loses NaN, and turns a window of -inf into the lowest finite number. If the input
// holds either, this computes the result again. Operands, channels-last: result, workspace, input.
Plan repair_max_pooling(const Layout& out, const Layout& in, const Windows& windows);

}  // namespace tinydnn::loops
