// `compile(check=True)`: whether a program has computed what the plain calls have.
#pragma once

#include "core/launch.h"

namespace tinydnn {

struct Comparison {
  std::shared_ptr<Storage> compiled, plain;
  bool gradient;
  std::shared_ptr<const Planned> writer;  // the last call that wrote it, as its operand `output`
  int output;
};

// Raises if any pair differs by more than rounding explains.
void compare(std::span<const Comparison> comparisons, bool rounds_to_16_bits);

}  // namespace tinydnn
