// Setting something up on each of OpenMP's workers.
#pragma once

#include <atomic>
#include <cstdint>
#include <tuple>

#include "core/threads.h"

namespace tinydnn {

// Runs `setup` on every thread of the calling thread's team, unless it has done so for this
// `version`. libgomp ends and starts workers without notice, so it runs again whenever the team may
// have new ones: after a worker has ended, and when the team's size changes.
template <class Setup>
void set_up_team(int threads, int64_t version, Setup setup) {
  static std::atomic<int64_t> departures = 0;
  struct Departure {
    ~Departure() { ++departures; }
  };
  thread_local std::tuple<int64_t, int64_t, int> done{-1, 0, 0};
  const std::tuple now{version, departures.load(std::memory_order_relaxed), threads};
  // The calling thread is part of every team that it has set up.
  if (done == now || (threads == 1 && std::get<0>(done) == version)) return;
  done = now;
  auto on_each = [](void* erased) {
    thread_local Departure departure;
    (*static_cast<Setup*>(erased))();
  };
  run_team(threads, on_each, &setup);
}

}  // namespace tinydnn
