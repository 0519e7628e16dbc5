// Sharing tasks among threads that do not all run at one speed, as on a virtual machine or a CPU
// with two kinds of cores. A task's result must not depend on which thread takes it.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "core/threads.h"

namespace tinydnn::loops {

// Each thread starts on the share that `parallel_for` would give it, whose data its cache is likely
// to hold. When that is done, it takes tasks from the far end of its neighbours' shares.
class Tasks {
 public:
  // Calls `body(tasks)` on each thread, for the tasks 0 to `count`, which are fewer than 2^31.
  static void run(int64_t count, int threads, const auto& body) {
    std::vector<Share> shares(std::min<int64_t>(threads, count));
    const int64_t n = std::ssize(shares);
    for (int64_t i = 0; i < n; ++i)
      shares[i].left.store({int32_t(count * i / n), int32_t(count * (i + 1) / n)},
                           std::memory_order_relaxed);
    parallel_for(n, threads, [&](int64_t own, int64_t end) {
      for (; own < end; ++own) body(Tasks(shares, own));
    });
  }

  // Sets `task` to this thread's next one, if any is left.
  bool next(int64_t& task) {
    for (; visited_ < std::min(shares_.size(), kMostVisits); ++visited_) {
      auto& left = shares_[(own_ + visited_) % shares_.size()].left;
      for (Range seen = left.load(std::memory_order_relaxed); seen.begin < seen.end;) {
        Range rest = seen;
        task = visited_ ? --rest.end : rest.begin++;
        if (left.compare_exchange_weak(seen, rest, std::memory_order_relaxed)) return true;
      }
    }
    return false;
  }

 private:
  static constexpr size_t kMostVisits = 4;  // each moves a cache line between cores

  struct alignas(8) Range {
    int32_t begin, end;
  };
  struct alignas(64) Share {
    std::atomic<Range> left;
  };

  Tasks(std::span<Share> shares, size_t own) : shares_(shares), own_(own) {}

  std::span<Share> shares_;
  size_t own_, visited_ = 0;
};

// `parallel_for`, with a call of `body` for each `grain` items if they make enough tasks to
// balance.
void balanced_for(int64_t count, int64_t grain, int threads, const auto& body) {
  if (threads == 1 || count < 4 * grain * threads) return parallel_for(count, threads, body);
  grain = std::max(grain, count / (32 * threads));
  Tasks::run(ceil_div(count, grain), threads, [&](Tasks tasks) {
    for (int64_t i; tasks.next(i);) body(i * grain, std::min(count, (i + 1) * grain));
  });
}

}  // namespace tinydnn::loops
