// Asking for memory before it is needed.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tinydnn::loops {

// Starts loading a row, or the beginning of a long one; the hardware follows by itself.
// One that will be written is taken from the other cores' caches at once.
template <bool Write = false>
void prefetch_row(const void* row, int64_t bytes) {
  auto fetch = [](uintptr_t address) {
    if constexpr (Write)
      asm volatile("prefetchw (%0)" : : "r"(address));
    else
      asm volatile("prefetcht0 (%0)" : : "r"(address));
  };
  // The number of steps does not depend on the row's alignment, so the loop's end is predicted.
  const auto start = reinterpret_cast<uintptr_t>(row), end = start + std::min<int64_t>(bytes, 2048);
  for (uintptr_t address = start; address < end; address += 64) fetch(address);
  fetch(end - 1);
}

}  // namespace tinydnn::loops
