// The OpenMP threads that our loops share with oneDNN.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tinydnn {

// Without it, there is one thread.
bool has_openmp();

int num_threads();
void set_num_threads(int64_t count);

// Limits on one thread's kernels.
struct Confinement {
  int planned = 0;  // the most threads that a plan shares its work out for; if set, only loops run
  int running = 0;  // the most that then do it; plans and programs stay valid when this changes
  bool alone = false;  // the plans being made will each run on one thread of a team
};
inline thread_local Confinement confinement;

// How many threads repay their start on `work`, which counts elements of a cheap loop.
int threads_for(int64_t work);

// Sets the calling thread's OpenMP team size, which oneDNN reads, and restores it afterwards:
// another library in the process may share the runtime.
class TeamSize {
 public:
  explicit TeamSize(int threads);
  TeamSize(const TeamSize&) = delete;
  ~TeamSize();

 private:
  int size_, dynamic_;
};

// Calls `body(data)` on each thread of a team of up to `threads`. It must not throw.
void run_team(int threads, void (*body)(void*), void* data);

// `parallel_for` for a body whose type is erased, so that the parallel region is compiled once.
void run_shares(int64_t count, int threads,
                void (*share)(const void* body, int64_t begin, int64_t end), const void* body);

// Calls `body(begin, end)` on one even share of [0, count) for each thread.
template <class Body>
void parallel_for(int64_t count, int threads, const Body& body) {
  if (count <= 0) return;
  if (threads > 1 && confinement.running) threads = std::min(threads, confinement.running);
  if (threads == 1 || count == 1) return body(int64_t(0), count);
  auto share = [](const void* erased, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(erased))(begin, end);
  };
  run_shares(count, threads, share, &body);
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace tinydnn
