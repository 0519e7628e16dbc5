// The table of elementwise ops.
#pragma once

#include <span>
#include <string_view>

#include "core/formula.h"

namespace tinydnn::loops {

std::span<const Formula> formulas();
const Formula& formula(std::string_view name);

}  // namespace tinydnn::loops
