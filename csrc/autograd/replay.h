// Calling the library's own Python only until it repeats itself.
#pragma once

#include "autograd/tape.h"

namespace tinydnn::autograd {

// How many transforms, such as export, need to see each op. While there are any, Python runs.
inline int replay_pauses = 0;
// Python raises it when it does something that a replay would leave out, such as warning.
inline int64_t replay_refusals = 0;
// The default generator's, which lives for ever. Any function may use it besides its arguments.
inline const Storage* random_state = nullptr;

// Calls `function`; `keywords` is null, or a tuple that names the last of the arguments. Once calls
// with the same fingerprint keep coming, their kernel calls and their results, with the nodes that
// those put on the tape, are made natively.
//
// The function must depend on nothing but its arguments, its closure and the modes, and must change
// nothing but the values in tensors. If it reads values, or reaches users' code or any other
// tensor, then that is noticed and it always runs.
nb::object replay(nb::handle function, Arguments arguments, PyObject* keywords = nullptr);

// For tests.
int64_t cached_recordings();
void clear_recordings();

}  // namespace tinydnn::autograd
