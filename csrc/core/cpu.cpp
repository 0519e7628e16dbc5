// CPU detection and the oneDNN switch.
#include "core/cpu.h"

#include <oneapi/dnnl/dnnl.h>

#include "core/threads.h"

namespace tinydnn {
namespace {
bool onednn_wanted = true;
Preference preferred = Preference::Faster;
bool bf16_primitives = isa() >= Isa::Avx512Bf16;
}  // namespace

Isa isa() {
  static const Isa detected = [] {
    // Each oneDNN ISA's bits include those of the ISAs that it extends.
    auto has = [found = dnnl_get_effective_cpu_isa()](int isa) { return (found & isa) == isa; };
    if (has(dnnl_cpu_isa_avx512_core_bf16)) return Isa::Avx512Bf16;
    if (has(dnnl_cpu_isa_avx512_core)) return Isa::Avx512;
    if (has(dnnl_cpu_isa_avx2) && __builtin_cpu_supports("fma")) return Isa::Avx2;
    return Isa::Baseline;
  }();
  return detected;
}

const char* name_of(Isa isa) {
  constexpr const char* names[] = {"x86-64", "AVX2", "AVX-512", "AVX-512 with bf16"};
  return names[int(isa)];
}

bool onednn_available() { return isa() >= Isa::Avx2; }
bool onednn_enabled() { return onednn_wanted && !confinement.planned && onednn_available(); }
void set_onednn_enabled(bool enabled) { onednn_wanted = enabled; }

Preference preference() { return preferred; }
void set_preference(Preference wanted) { preferred = wanted; }
bool prefers_onednn(bool if_faster) {
  return preferred == Preference::Faster ? if_faster : preferred == Preference::Onednn;
}

bool native_bf16() { return bf16_primitives; }
void set_native_bf16(bool wanted) { bf16_primitives = wanted && isa() >= Isa::Avx512; }

}  // namespace tinydnn
