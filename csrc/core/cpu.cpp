// CPU detection and the oneDNN switch.
#include "core/cpu.h"

#ifdef TINYDNN_HAS_ONEDNN
#include <oneapi/dnnl/dnnl.h>
#endif
#include <strings.h>

#include <cstdlib>

#include "core/threads.h"

namespace tinydnn {
namespace {

#if !defined(__x86_64__)

Isa detect_isa() { return Isa::Baseline; }

#elif defined(TINYDNN_HAS_ONEDNN)

Isa detect_isa() {
  __builtin_cpu_init();  // this runs among the static constructors
  // Each oneDNN ISA's bits include those of the ISAs that it extends.
  auto has = [found = dnnl_get_effective_cpu_isa()](int isa) { return (found & isa) == isa; };
  if (has(dnnl_cpu_isa_avx512_core_bf16)) return Isa::Avx512Bf16;
  if (has(dnnl_cpu_isa_avx512_core)) return Isa::Avx512;
  return has(dnnl_cpu_isa_avx2) && __builtin_cpu_supports("fma") ? Isa::Avx2 : Isa::Baseline;
}

#else

// Only oneDNN uses the bf16 instructions, so they are not looked for.
Isa detect_isa() {
  __builtin_cpu_init();  // this runs among the static constructors
  const char* limit = std::getenv("ONEDNN_MAX_CPU_ISA");
  if (!limit) limit = "";
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !strcasecmp(limit, "SSE41") || !strcasecmp(limit, "AVX"))
    return Isa::Baseline;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 && strncasecmp(limit, "AVX2", 4) ? Isa::Avx512 : Isa::Avx2;
}

#endif

bool onednn_wanted = true;
Preference preferred = Preference::Faster;
bool bf16_primitives = isa() >= Isa::Avx512Bf16;

}  // namespace

Isa isa() {
  static const Isa detected = detect_isa();
  return detected;
}

const char* name_of(Isa isa) {
#ifdef __x86_64__
  constexpr const char* baseline = "x86-64";
#else
  constexpr const char* baseline = kArm ? "NEON" : "generic";
#endif
  constexpr const char* names[] = {baseline, "AVX2", "AVX-512", "AVX-512 with bf16"};
  return names[int(isa)];
}

bool onednn_available() {
#ifdef TINYDNN_HAS_ONEDNN
  return kArm || isa() >= Isa::Avx2;
#else
  return false;
#endif
}
bool onednn_enabled() { return onednn_wanted && !confinement.planned && onednn_available(); }
void set_onednn_enabled(bool enabled) { onednn_wanted = enabled; }

bool layer_kernels_enabled() {
  return !confinement.planned && (onednn_wanted || !onednn_available());
}

Preference preference() { return preferred; }
void set_preference(Preference wanted) { preferred = wanted; }
bool prefers_onednn(bool if_faster) {
  return preferred == Preference::Faster ? if_faster : preferred == Preference::Onednn;
}

bool native_bf16() { return bf16_primitives; }
void set_native_bf16(bool wanted) {
  bf16_primitives = wanted && onednn_available() && isa() >= Isa::Avx512;
}

}  // namespace tinydnn
