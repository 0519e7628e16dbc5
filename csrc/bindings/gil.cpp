// Running a kernel without the GIL, in a way that survives the end of the process.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <vector>

#include "bindings/bindings.h"
#include "bindings/sharing.h"
#include "core/launch.h"

namespace tinydnn {
namespace {

std::atomic<int> running = 0;
// Each run has a number, and these are the rising numbers of those under way. Guarded by the GIL.
int64_t runs = 0;
std::vector<int64_t>& unfinished = *new std::vector<int64_t>;

// Once it is shutting down, Python before 3.14 ends a daemon thread that asks for the GIL, by
// unwinding its stack. That would abort in our callers, so the thread sleeps here instead.
void take_gil(PyThreadState* state) {
  struct Sleeper {
    bool unwinding = true;
    ~Sleeper() {
      while (unwinding) pause();
    }
  } sleeper;
  PyEval_RestoreThread(state);
  sleeper.unwinding = false;
}

void run_unlocked(const std::function<void()>& run) {
  const int64_t number = unfinished.emplace_back(runs++);
  ++running;
  PyThreadState* state = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    run();
  } catch (...) {
    error = std::current_exception();
  }
  --running;
  take_gil(state);
  std::erase(unfinished, number);
  if (error) std::rethrow_exception(error);
}

}  // namespace

void wait_for_long_runs() {
  for (const int64_t later = runs; !unfinished.empty() && unfinished.front() < later;)
    run_unlocked([] { usleep(100); });
}

void release_gil_in_long_runs() {
  run_long = run_unlocked;
  // A daemon thread's kernel must end before oneDNN's destructors run.
  Py_AtExit([] {
    while (running) usleep(1000);
  });
  pthread_atfork(nullptr, nullptr, [] { running = 0, unfinished.clear(); });
}

}  // namespace tinydnn
