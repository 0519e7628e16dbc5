// Which instructions may run, and whether oneDNN is in use.
#pragma once

namespace tinydnn {

#ifdef __aarch64__
constexpr bool kArm = true;
#else
constexpr bool kArm = false;
#endif

// The baseline is what every CPU of its kind has: SSE2 on x86-64, and NEON on Arm.
enum class Isa { Baseline, Avx2, Avx512, Avx512Bf16 };

// ONEDNN_MAX_CPU_ISA holds our loops back too, even in a build without oneDNN.
Isa isa();
const char* name_of(Isa isa);

// Whether the build has oneDNN, and it has fast code for this CPU.
bool onednn_available();
bool onednn_enabled();
void set_onednn_enabled(bool enabled);

// Whether layers try their kernels before their definitions. Turning oneDNN off turns these off
// too. Where oneDNN is not available they stay on, and have only our own plans to choose from.
bool layer_kernels_enabled();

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
