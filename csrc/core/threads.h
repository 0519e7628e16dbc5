// The OpenMP threads that our loops share with oneDNN.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>
#include <exception>

namespace tinydnn {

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
  explicit TeamSize(int threads) : size_(omp_get_max_threads()), dynamic_(omp_get_dynamic()) {
    if (threads != size_) omp_set_num_threads(threads);
    // oneDNN computes wrong results if it is granted fewer threads than it asks for.
    if (dynamic_) omp_set_dynamic(0);
  }
  TeamSize(const TeamSize&) = delete;
  ~TeamSize() {
    if (omp_get_max_threads() != size_) omp_set_num_threads(size_);
    if (dynamic_) omp_set_dynamic(1);
  }

 private:
  int size_, dynamic_;
};

// Calls `body(begin, end)` on one even share of [0, count) for each thread.
template <class Body>
void parallel_for(int64_t count, int threads, const Body& body) {
  if (count <= 0) return;
  if (threads > 1 && confinement.running) threads = std::min(threads, confinement.running);
  if (threads == 1 || count == 1) return body(int64_t(0), count);
  std::exception_ptr error;
#pragma omp parallel num_threads(threads)
  {
    const int64_t team = omp_get_num_threads(), member = omp_get_thread_num();
    const int64_t begin = count * member / team, end = count * (member + 1) / team;
    try {
      if (begin < end) body(begin, end);
    } catch (...) {
#pragma omp critical
      error = std::current_exception();
    }
  }
  if (error) std::rethrow_exception(error);
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace tinydnn
