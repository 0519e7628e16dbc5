// Several elementwise ops in one pass over memory.
#pragma once

#include "core/plan.h"
#include "loops/formulas.h"

namespace tinydnn::loops {

// An op on registers, each a tile of f32. The first registers are the operands; the rest are local.
struct Link {
  const Formula* formula;
  Parameters parameters;
  int result;
  std::array<int, kMostInputs> inputs;  // those that the formula does not take are 0

  void fields(auto field) {
    field("formula", formula);
    field("parameters", parameters);
    field("result", result);
    field("inputs", inputs);
  }
};

constexpr int kMostChainOperands = 12, kMostChainRegisters = 20;

// `operands` have one shape. One that a link writes may be read too, but overlaps no other.
Plan chain(const std::vector<Link>& links, const Layouts& operands);

}  // namespace tinydnn::loops
