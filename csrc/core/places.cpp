// libgomp reads its places once, when it loads, and starts every new worker on one of them. So
// workers are moved after they have started.
#include "core/places.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "core/openmp.h"
#include "core/platform.h"
#include "core/team.h"

namespace tinydnn {
namespace {

std::mutex places_mutex;
Places chosen;
std::atomic<int64_t> changes = 0;  // of the places; 0 until `move_teams`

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
  const std::lock_guard lock(places_mutex);
  chosen = std::move(places);
  ++changes;
}

void keep_team_in_place(int threads) {
  const int64_t now = changes.load(std::memory_order_relaxed);
  if (!now) return;
  set_up_team(threads, now, [] {
    const std::lock_guard lock(places_mutex);
    platform::bind_this_thread(
        chosen[omp_get_thread_num() * chosen.size() / omp_get_num_threads()]);
  });
}

}  // namespace tinydnn
