// Asking for memory before it is needed.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tinydnn::loops {

// Each form has volatile assembly, because GCC may drop a loop that has nothing but the builtin. On
// x86-64 the builtin would also not use PREFETCHW, which the baseline does not promise.
template <bool Write = false>
void prefetch_line(uintptr_t address) {
#if defined(__x86_64__)
  if constexpr (Write)
    asm volatile("prefetchw (%0)" : : "r"(address));
  else
    asm volatile("prefetcht0 (%0)" : : "r"(address));
#else
  __builtin_prefetch(reinterpret_cast<const void*>(address), Write);
  asm volatile("");
#endif
}

// The same for `base[index]`, without a register for that address.
inline void prefetch_element(const float* base, int64_t index) {
#if defined(__x86_64__)
  asm volatile("prefetcht0 (%0,%1,4)" : : "r"(base), "r"(index));
#else
  prefetch_line(reinterpret_cast<uintptr_t>(base) + 4 * index);
#endif
}

// Starts loading a row, or the beginning of a long one; the hardware follows by itself.
// One that will be written is taken from the other cores' caches at once.
template <bool Write = false>
void prefetch_row(const void* row, int64_t bytes) {
  // The number of steps does not depend on the row's alignment, so the loop's end is predicted.
  const auto start = reinterpret_cast<uintptr_t>(row), end = start + std::min<int64_t>(bytes, 2048);
  for (uintptr_t address = start; address < end; address += 64) prefetch_line<Write>(address);
  prefetch_line<Write>(end - 1);
}

}  // namespace tinydnn::loops
