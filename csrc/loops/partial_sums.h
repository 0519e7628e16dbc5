// A sum that threads compute in shares, each into an array of its own.
#pragma once

#include <numeric>

#include "core/buffer.h"
#include "core/threads.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {

// Into how many shares to cut a sum of `length` terms, if its result already makes `parts` tasks.
// A share costs a result of its own, which takes `fewest` terms to repay if a thread would
// otherwise be idle, and several times that if it only helps to balance the threads.
inline int64_t shares_for(int64_t parts, int threads, int64_t length, int64_t fewest) {
  if (threads == 1 || parts >= 8 * threads) return 1;
  const int64_t even = threads / std::gcd(parts, threads);
  if (even * fewest > length) return std::max<int64_t>(length / fewest, 1);
  return even *
         std::clamp<int64_t>(length / (8 * fewest * even), 1, ceil_div(8 * threads, parts * even));
}

class PartialSums {
 public:
  PartialSums(int64_t size, int64_t shares)
      : size_(size), spares_(shares - 1), threads_(threads_for(spares_ * size)) {}

  // Calls `fill(place_of)`, which writes each share at `place_of(share)`, and then adds them up.
  template <class T>
  void compute(T* total, const auto& fill) const {
    const int64_t gap = ceil_div(size_, 16) * 16;  // whole cache lines
    const Buffer spare = spares_ ? Buffer(spares_ * gap * int64_t(sizeof(T))) : Buffer();
    fill([&](int64_t share) { return share ? spare.data<T>() + (share - 1) * gap : total; });
    parallel_for(spares_ ? size_ : 0, threads_, [&](int64_t begin, int64_t end) {
      for (int64_t i = 0; i < spares_; ++i)
        vectorised<add<T>>()(total + begin, spare.data<T>() + i * gap + begin, end - begin);
    });
  }

 private:
  template <class T>
  static void add(T* __restrict to, const T* from, int64_t n) {
    for (int64_t i = 0; i < n; ++i) to[i] += from[i];
  }

  int64_t size_, spares_;
  int threads_;
};

}  // namespace tinydnn::loops
