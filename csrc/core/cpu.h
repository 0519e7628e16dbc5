// Which instructions may run, and whether oneDNN is in use.
#pragma once

namespace tinydnn {

enum class Isa { Baseline, Avx2, Avx512, Avx512Bf16 };

// oneDNN's own verdict, so that ONEDNN_MAX_CPU_ISA holds our loops back too.
Isa isa();
const char* name_of(Isa isa);

bool onednn_available();
bool onednn_enabled();
void set_onednn_enabled(bool enabled);

}  // namespace tinydnn
