// Checks on values, as kernels, so that a compiled step makes them too.
#pragma once

#include <string>

#include "core/array.h"

namespace tinydnn::kernels {

// Raises unless every element is within [low, high], which NaN is not. The first that is not takes
// the place of "{}" in the message. The error is RuntimeError, IndexError or ValueError, by number.
void check_range(const Array& x, double low, double high, int error, const std::string& message);

}  // namespace tinydnn::kernels
