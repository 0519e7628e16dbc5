// What the profiler sees: the start and end of each kernel, and of the reorders inside one.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tinydnn {

enum class Activity {
  Kernel,
  Reorder,  // a copy that a kernel makes to get an operand as it wants it
  Replay,   // a whole program, around its kernels
};

struct Event {
  Activity activity;
  std::string name, implementation, fused;
  int64_t thread, start, end;  // nanoseconds on the clock of Python's time.monotonic_ns
};

inline std::atomic<bool> profiling = false;

// Returns the events so far, in the order in which they ended, and clears them.
std::vector<Event> take_events();

// Records an event that spans this object's lifetime. The strings must outlive the object.
class Span {
 public:
  Span(Activity activity, const char* name, const std::string& implementation,
       const char* fused = "")
      : activity_(activity), name_(name), fused_(fused), implementation_(implementation) {
    if (profiling.load(std::memory_order_relaxed)) start_ = now();
  }
  Span(const Span&) = delete;
  ~Span() {
    if (start_) finish();
  }

 private:
  static int64_t now();
  void finish() const;

  Activity activity_;
  const char *name_, *fused_;
  const std::string& implementation_;
  int64_t start_ = 0;
};

}  // namespace tinydnn
