// Asking for memory before it is needed.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tinydnn::loops {

// Starts loading a row, or the beginning of a long one; the hardware follows by itself.
// One that will be written is taken from the other cores' caches at once.
template <bool Write = false>
void prefetch_row(const void* row, int64_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(row), end = start + std::min<int64_t>(bytes, 2048);
  for (uintptr_t line = start & ~63; line < end; line += 64) {
    if constexpr (Write)
      asm volatile("prefetchw (%0)" : : "r"(line));
    else
      asm volatile("prefetcht0 (%0)" : : "r"(line));
  }
}

}  // namespace tinydnn::loops
