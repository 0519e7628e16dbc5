// Errors for bad input. The bindings turn each into the Python exception of the same name.
#pragma once

#include <sstream>
#include <stdexcept>

#include "core/small_vector.h"

namespace tinydnn {

using RuntimeError = std::runtime_error;
using IndexError = std::out_of_range;
using ValueError = std::invalid_argument;
struct NotImplementedError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '(';
  for (int i = 0; i < dims.size(); ++i) out << (i ? ", " : "") << dims[i];
  return out << (dims.size() == 1 ? ",)" : ")");
}

// Throws "op: parts...".
template <class Error = RuntimeError, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* op, const Parts&... parts) {
  std::ostringstream message;
  ((message << op << ": ") << ... << parts);
  throw Error(message.str());
}

}  // namespace tinydnn
