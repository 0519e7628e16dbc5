// The table of all elementwise ops.
#include "loops/formulas.h"

#include "core/error.h"
#include "loops/formula_loops.h"

namespace tinydnn::loops {

std::span<const Formula> formulas() {
  static const std::vector<Formula> table = [] {
    std::vector<Formula> all = arithmetic();
    std::ranges::copy(rare(), std::back_inserter(all));
    std::ranges::copy(samplers(), std::back_inserter(all));
    const auto entries = activations();
    all.reserve(all.size() + 2 * entries.size());  // so that the pointers stay valid
    for (const auto& [forward, gradient, traits] : entries) {
      Formula& added = all.emplace_back(forward);
      added.activation = traits;
      if (!gradient) continue;
      added.gradient = &all.emplace_back(*gradient);
      all.back().gradient_of = &added;
    }
    return all;
  }();
  return table;
}

const Formula& formula(std::string_view name) {
  for (const Formula& entry : formulas())
    if (entry.name == name) return entry;
  fail("formula", "there is none called ", name);
}

}  // namespace tinydnn::loops
