// Deciding which calls wait, and when the queue is flushed.
#include "core/queue.h"

#include <thread>

namespace tinydnn {
namespace {

constexpr size_t kMostCalls = 4096;
// The passes take time quadratic in this. A longer loop in place becomes segments that repeat.
constexpr int kMostWriters = 64;
constexpr int kMostCallsAfterRegion = 256;
// Of inputs that were made while calls waited, and that the queue may alone keep alive.
constexpr int64_t kMostHeldBytes = 1 << 28;
// NumPy's memory is copied if it is this small, or at most so many times the call's result.
constexpr int64_t kSmallCopy = 1 << 16, kCopyRatio = 8;
constexpr size_t kMostCopiesReused = 8;

struct Queue {
  std::unique_ptr<Segment> segment = std::make_unique<Segment>(), spare;
  const Region* owner = nullptr;
  std::shared_ptr<SegmentCache> cache;
  int64_t first_new = 0, held_bytes = 0;
  int calls_left = 0;  // that may still join after the region has ended
  bool may_fail = false, crowded = false;
  std::vector<std::pair<const std::byte*, int>> copies;  // the source of each, and its block
  int running = 0;                                       // flushes, on all threads

  bool empty() const { return segment->calls.empty(); }
};
// Never destroyed: oneDNN may be gone before static destructors run.
Queue& queue = *new Queue;

void let_other_threads_run() {
  run_long([] { std::this_thread::sleep_for(std::chrono::microseconds(20)); });
}

// Whether a flush on another thread is using the memory in a way that conflicts.
bool is_busy(const Storage& memory, bool write) {
  return memory.being_written || (write && memory.readers);
}

bool conflicts_with_queue(const Storage& memory, bool write) {
  return memory.block >= 0 && (write || queue.segment->blocks[memory.block].written);
}

[[noreturn]] void report_failure(const Storage& memory) {
  fail("compile", "this tensor has no values, since the call that was to compute it failed: ",
       *memory.failure);
}

int64_t bytes_spanned(const Layout& layout) { return layout.extent() * size_of(layout.dtype); }

bool is_within(const Layout& layout, const std::byte* data, const Bounds& bounds, int axis = 0) {
  const int64_t size = axis < layout.rank() ? layout.shape[axis] : 1;
  const int64_t step = axis < layout.rank() ? layout.strides[axis] : 0;
  if (axis + 1 < layout.rank()) {
    for (int64_t i = 0; i < (step ? size : 1); ++i)
      if (!is_within(layout, data + i * step * size_of(layout.dtype), bounds, axis + 1))
        return false;
    return true;
  }
  return with_type(layout.dtype, [&]<class T>() {
    bool outside = false;
    for (int64_t i = 0; i < size; ++i) {
      const auto value = cast<int64_t>(reinterpret_cast<const T*>(data)[i * step]);
      outside |= (value < bounds.low) | (value >= bounds.end) && value != bounds.exempt;
    }
    return !outside;
  });
}

// What can be said now about a call that may raise.
enum class Outlook { Passes, Fails, Unknown };

Outlook outlook_of(const Planned& planned, std::span<const Address> operands) {
  if (!planned.must_run) return Outlook::Passes;
  if (planned.plan.bounds.empty()) return Outlook::Unknown;
  for (const Bounds& bounds : planned.plan.bounds) {
    const Address& indices = operands[bounds.operand];
    if (conflicts_with_queue(**indices.memory, false)) return Outlook::Unknown;
    if (!is_within(*planned.operands[bounds.operand], indices.data(), bounds))
      return Outlook::Fails;
  }
  return Outlook::Passes;
}

// NumPy may write shared memory at any moment, so a call that waits has to read a copy of it.
bool can_do_without_shared_memory(const Planned& planned, std::span<const Address> operands) {
  const int64_t limit = std::max(kSmallCopy, kCopyRatio * planned.operands[0]->bytes());
  for (int i = 0; i < std::ssize(operands); ++i)
    if (operands[i].memory && (*operands[i].memory)->is_shared() &&
        (i < planned.outputs || bytes_spanned(*planned.operands[i]) > limit))
      return false;
  return true;
}

int add_block(const std::shared_ptr<Storage>& memory, int64_t offset, bool fresh) {
  auto& blocks = queue.segment->blocks;
  blocks.push_back({.memory = memory, .start = fresh ? 0 : offset, .fresh = fresh});
  if (fresh)
    memory->release();
  else if (memory->id >= queue.first_new)
    queue.held_bytes += memory->bytes;
  return memory->block = int(blocks.size()) - 1;
}

int block_of_copy(const std::byte* source, int64_t bytes) {
  for (const auto& [from, block] : queue.copies) {
    const Storage& copy = *queue.segment->blocks[block].memory;
    if (from == source && copy.bytes == bytes && !std::memcmp(copy.data, source, bytes))
      return block;
  }
  const auto copy = Storage::allocate(bytes);
  std::memcpy(copy->data, source, bytes);
  const int block = add_block(copy, 0, false);
  if (queue.copies.size() < kMostCopiesReused) queue.copies.emplace_back(source, block);
  return block;
}

void append(const std::shared_ptr<const Planned>& planned, std::span<const Address> operands,
            std::span<const double> scalars) {
  if (queue.empty()) {
    queue.owner = &region;
    queue.cache = region.cache;
    queue.first_new = Storage::count;
  }
  Segment& segment = *queue.segment;
  SmallVector<Trace::Operand, 8> placed(int(operands.size()), {-1, 0});
  // Inputs come first, so that memory which the call both reads and writes is not taken for fresh.
  for (int i = int(operands.size()); i--;) {
    if (!operands[i].memory) continue;
    const std::shared_ptr<Storage>& memory = *operands[i].memory;
    const bool write = i < planned->outputs;
    if (memory->is_shared()) {
      placed[i].block = block_of_copy(operands[i].data(), bytes_spanned(*planned->operands[i]));
      continue;
    }
    // A number gets a block for each use, whether or not a replay has shared it among calls.
    if (memory->block < 0 || memory->is_number)
      add_block(memory, operands[i].offset, write && !memory->writes);
    placed[i] = {memory->block, operands[i].offset};
    if (!write) continue;
    Segment::Block& block = segment.blocks[memory->block];
    block.written = true;
    queue.crowded |= ++block.writers >= kMostWriters;
    block.gradient |= region.in_backward;
    ++memory->writes;
  }
  segment.begin_call(planned, scalars);
  segment.operands.insert(segment.operands.end(), placed.begin(), placed.end());
}

}  // namespace

bool defer(const std::shared_ptr<const Planned>& planned, std::span<const Address> operands,
           std::span<const double> scalars) {
  // Waiting and flushing let other threads run, so everything is checked again afterwards.
  while (true) {
    bool busy = false, depends = false;
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (!operands[i].memory) continue;
      Storage& memory = **operands[i].memory;
      const bool write = i < planned->outputs;
      busy |= is_busy(memory, write);
      depends |= conflicts_with_queue(memory, write);
      if (!memory.failure) continue;
      const bool replaces = write && !planned->kernel.reads_outputs &&
                            planned->operands[i]->bytes() == memory.bytes &&
                            std::ranges::count(operands, &memory, &Address::storage) == 1;
      if (!replaces) report_failure(memory);
      memory.failure.reset();
    }
    if (busy) {
      let_other_threads_run();
      continue;
    }

    const bool inside = is_deferring(), mine = queue.empty() || queue.owner == &region;
    bool waits = inside || (depends && mine && queue.calls_left > 0 && !inspector);
    // Nothing is fused with these. Running them now makes indices known, and gives errors the
    // user's line.
    const bool checks_only = planned->must_run && planned->plan.bounds.empty();
    waits &= depends || !(planned->yields_integers || checks_only);
    waits =
        waits && !planned->kernel.calls_python && can_do_without_shared_memory(*planned, operands);
    const Outlook outlook = waits ? outlook_of(*planned, operands) : Outlook::Passes;
    waits &= outlook == Outlook::Passes || (outlook == Outlook::Unknown && inside);

    if (waits ? !mine : depends) {
      flush();
      continue;
    }
    if (!waits) return false;
    append(planned, operands, scalars);
    queue.may_fail |= outlook == Outlook::Unknown;
    queue.calls_left -= !inside;
    if (queue.segment->calls.size() >= kMostCalls || queue.crowded ||
        queue.held_bytes > kMostHeldBytes)
      flush();
    return true;
  }
}

void flush() {
  if (queue.empty()) return;
  struct Running {
    std::unique_ptr<Segment> segment;
    ~Running() {
      --queue.running;
      segment->clear();
      queue.spare = std::move(segment);  // for the room in its vectors
    }
  } running{std::exchange(queue.segment,
                          queue.spare ? std::move(queue.spare) : std::make_unique<Segment>())};
  ++queue.running;
  queue.held_bytes = queue.calls_left = 0;
  queue.may_fail = queue.crowded = false;
  queue.copies.clear();
  const auto cache = std::move(queue.cache);
  running.segment->run(*cache);
}

void flush_all() {
  for (flush(); queue.running; flush()) let_other_threads_run();
}

void settle(Storage& memory, bool write) {
  while (true) {
    if (is_busy(memory, write)) {
      let_other_threads_run();
    } else if (conflicts_with_queue(memory, write)) {
      if (region.on_read && queue.owner == &region) (*region.on_read)();
      flush();
    } else if (memory.failure) {
      report_failure(memory);
    } else {
      return;
    }
  }
}

void linger() {
  if (queue.may_fail) return flush();
  if (!queue.empty() && queue.owner == &region) queue.calls_left = kMostCallsAfterRegion;
}

std::shared_ptr<SegmentCache> lingering_cache() {
  return queue.owner == &region ? queue.cache : nullptr;
}

}  // namespace tinydnn
