// Collecting the profiler's events from every thread.
#include "core/timeline.h"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <utility>

#include "core/platform.h"

namespace tinydnn {
namespace {
std::mutex mutex;
std::vector<Event> events;
// A child of fork must not inherit the lock from a thread that it does not have.
[[maybe_unused]] const int registered =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
}  // namespace

std::vector<Event> take_events() {
  std::lock_guard lock(mutex);
  return std::exchange(events, {});
}

int64_t Span::now() {
  using namespace std::chrono;
  return duration_cast<nanoseconds>(steady_clock::now().time_since_epoch()).count();
}

void Span::finish() const {
  const int64_t end = now();
  thread_local const int64_t thread = platform::thread_id();
  std::lock_guard lock(mutex);
  events.push_back({activity_, name_, implementation_, fused_, thread, start_, end});
}

}  // namespace tinydnn
