// The thread count, starting a team, and keeping OpenMP usable across fork.
#include "core/threads.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <set>

#include "core/error.h"
#include "core/openmp.h"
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

bool has_openmp() {
#if defined(_OPENMP) || defined(TINYDNN_LIBGOMP)
  return true;
#else
  return false;
#endif
}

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

TeamSize::TeamSize(int threads) : size_(omp_get_max_threads()), dynamic_(omp_get_dynamic()) {
  if (threads != size_) omp_set_num_threads(threads);
  // oneDNN computes wrong results if it is granted fewer threads than it asks for.
  if (dynamic_) omp_set_dynamic(0);
}

TeamSize::~TeamSize() {
  if (omp_get_max_threads() != size_) omp_set_num_threads(size_);
  if (dynamic_) omp_set_dynamic(1);
}

void run_team([[maybe_unused]] int threads, void (*body)(void*), void* data) {
#if defined(_OPENMP)
#pragma omp parallel num_threads(threads)
  body(data);
#elif defined(TINYDNN_LIBGOMP)
  GOMP_parallel(body, data, threads, 0);
#else
  body(data);
#endif
}

void run_shares(int64_t count, int threads, void (*share)(const void*, int64_t, int64_t),
                const void* body) {
  std::exception_ptr error;  // the first thread to fail writes it, and it is read once all are done
  std::atomic<bool> failed = false;
  auto work = [&, count, share, body] {
    const int64_t team = omp_get_num_threads(), member = omp_get_thread_num();
    const int64_t begin = count * member / team, end = count * (member + 1) / team;
    try {
      if (begin < end) share(body, begin, end);
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  };
  run_team(threads, [](void* erased) { (*static_cast<decltype(work)*>(erased))(); }, &work);
  if (error) std::rethrow_exception(error);
}

}  // namespace tinydnn
