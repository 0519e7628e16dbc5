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

// For timing both sides of a threshold: makes each choice go one way, wherever that is possible.
enum class Preference { Faster, Onednn, Loop };
Preference preference();
void set_preference(Preference wanted);
bool prefers_onednn(bool if_faster);

// Whether bfloat16 runs on oneDNN's bf16 primitives, as it does on CPUs with bf16 instructions.
bool native_bf16();
// For tests. Any CPU with AVX-512 can run those primitives, by emulating the instructions.
void set_native_bf16(bool wanted);

}  // namespace tinydnn
