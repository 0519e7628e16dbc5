// libgomp reads its places once, when it loads, and starts every new worker on one of them. So
// workers are moved after they have started.
#include "core/places.h"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "core/team.h"

namespace tinydnn {
namespace {

std::mutex mutex;
Places chosen;
std::atomic<int64_t> changes = 0;  // of the places; 0 until `move_teams`

void bind_this_thread(const std::vector<int>& cpus) {
  std::vector<cpu_set_t> mask(std::ranges::max(cpus) / CPU_SETSIZE + 1);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  for (int cpu : cpus) CPU_SET_S(cpu, bytes, mask.data());
  sched_setaffinity(0, bytes, mask.data());  // a refusal costs only speed
}

}  // namespace

Places openmp_places() {
  const omp_proc_bind_t policy = omp_get_proc_bind();
  Places places(policy == omp_proc_bind_false ? 0 : omp_get_num_places());
  if (policy == omp_proc_bind_master && !places.empty()) places.resize(1);
  for (int i = 0; i < std::ssize(places); ++i) {
    places[i].resize(omp_get_place_num_procs(i));
    omp_get_place_proc_ids(i, places[i].data());
  }
  return places;
}

void move_teams(Places places) {
  std::erase_if(places, [](const auto& cpus) { return cpus.empty(); });
  if (places.empty()) return;
  const std::lock_guard lock(mutex);
  chosen = std::move(places);
  ++changes;
}

void keep_team_in_place(int threads) {
  const int64_t now = changes.load(std::memory_order_relaxed);
  if (!now) return;
  set_up_team(threads, now, [] {
    const std::lock_guard lock(mutex);
    bind_this_thread(chosen[omp_get_thread_num() * chosen.size() / omp_get_num_threads()]);
  });
}

}  // namespace tinydnn
