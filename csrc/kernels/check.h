// Checks on values, as kernels, so that a compiled step makes them too.
#pragma once

#include <string>

#include "core/array.h"

namespace tinydnn::kernels {

enum class ErrorType { Runtime, Index, Value };

// Raises unless every element is within [low, high], which NaN is not. The first element that is
// outside replaces "{}" in the message.
void check_range(const Array& x, double low, double high, ErrorType error, std::string message);

}  // namespace tinydnn::kernels
