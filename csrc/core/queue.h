// Deferred kernels. Inside a compiled function, a call waits in a queue until its result is needed,
// so that it can be fused with the calls that follow.
//
// There is one queue, guarded by the GIL. It holds the calls of one thread at a time.
#pragma once

#include "core/segment.h"

namespace tinydnn {

// While it is off, every kernel runs at once, and nothing is replayed.
inline bool deferral_enabled = true;

// The part of a thread's work whose kernels are deferred. Regions do not nest: an inner one only
// joins the outer.
struct Region {
  std::shared_ptr<SegmentCache> cache;  // null outside a region
  bool suspended = false;               // no region may begin
  bool in_backward = false;
  int64_t backward_passes = 0;
  // Called before a flush that the user's code forces by reading a value. It may raise.
  const std::function<void()>* on_read = nullptr;
};
inline thread_local Region region;

inline bool is_deferring() { return region.cache && !inspector; }

// Takes the call into the queue, or else returns false once the call can safely run at once.
bool defer(const std::shared_ptr<const Planned>& planned, std::span<const Address> operands,
           std::span<const double> scalars);

// Runs all that waits.
void flush();
// Also waits for the flushes that other threads are running.
void flush_all();
// Makes the memory safe to read, or to write too, outside a kernel.
void settle(Storage& memory, bool write);

// Ends a region without a flush, if no waiting call can fail. The calls that depend on the waiting
// ones then join them, so that a compiled forward pass is fused with its backward pass.
void linger();
// The cache of the region that has left this thread's calls waiting, if there is one.
std::shared_ptr<SegmentCache> lingering_cache();

}  // namespace tinydnn
