// The thread count, and keeping OpenMP usable across fork.
#include "core/threads.h"

#include <pthread.h>

#include <cstdlib>
#include <set>

#include "core/error.h"
#include "core/places.h"

namespace tinydnn {
namespace {

constexpr int kMostThreads = 1024;
constexpr int64_t kWorkPerThread = 16384;

// Never more than OpenMP will grant.
int granted(int64_t count) {
  if (omp_get_max_active_levels() < 1) return 1;
  return int(std::min<int64_t>(count, omp_get_thread_limit()));
}

// Bound threads run only on OpenMP's places, which may leave some of the process's cores out.
int usable_cores() {
  std::set<int> cpus;
  for (const auto& place : openmp_places()) cpus.insert(place.begin(), place.end());
  return cpus.empty() ? omp_get_num_procs() : int(cpus.size());
}

int thread_count = [] {
  // A child of fork would wait for ever on workers that it does not have.
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  // The runtime may have counted the cores long ago, when another library loaded it.
  const int cores = std::getenv("OMP_NUM_THREADS") ? kMostThreads : usable_cores();
  return granted(std::min({omp_get_max_threads(), cores, kMostThreads}));
}();

}  // namespace

int num_threads() {
  // Inside another library's region, OpenMP grants no more.
  if (confinement.alone || omp_in_parallel()) return 1;
  const int threads =
      std::min(confinement.planned ? confinement.planned : kMostThreads, thread_count);
  // Here, because every launch and every replay asks for the count first.
  keep_team_in_place(confinement.running ? std::min(confinement.running, threads) : threads);
  return threads;
}

void set_num_threads(int64_t count) {
  if (count < 1 || count > kMostThreads)
    fail("set_num_threads", "expected 1 to ", kMostThreads, " threads, got ", count);
  thread_count = granted(count);
}

int threads_for(int64_t work) {
  // All or one: libgomp ends and restarts workers whenever the team's size changes.
  const int threads = num_threads();
  return work >= kWorkPerThread * std::min(threads, 8) ? threads : 1;
}

}  // namespace tinydnn
