// Memory that several processes map, and what moving a storage there needs of other threads.
#pragma once

#include <nanobind/nanobind.h>

namespace tinydnn {

void bind_sharing(nanobind::module_& module);

// Waits for the kernels that other threads are running without the GIL, but not for later ones.
void wait_for_long_runs();

}  // namespace tinydnn
