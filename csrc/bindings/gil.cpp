// Running a kernel without the GIL, in a way that survives the end of the process.
#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "bindings/bindings.h"
#include "core/launch.h"

namespace tinydnn {
namespace {

std::atomic<int> running = 0;

void run_unlocked(const std::function<void()>& run) {
  ++running;
  PyThreadState* state = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    run();
  } catch (...) {
    error = std::current_exception();
  }
  --running;
  try {
    PyEval_RestoreThread(state);
  } catch (abi::__forced_unwind&) {
    // Python ends a daemon thread here once it is shutting down. Unwinding would abort.
    while (true) pause();
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace

void release_gil_in_long_runs() {
  run_long = run_unlocked;
  // A daemon thread's kernel must end before oneDNN's destructors run.
  Py_AtExit([] {
    while (running) usleep(1000);
  });
  pthread_atfork(nullptr, nullptr, [] { running = 0; });
}

}  // namespace tinydnn
