// Program: plans to run in order, over memory whose use is worked out beforehand.
#pragma once

#include <deque>

#include "core/launch.h"

namespace tinydnn {

// Two equal stamps stand for the same values.
struct Stamp {
  int64_t identity = 0, writes = 0, start = 0;

  static Stamp of(const Storage& memory, int64_t start);
  bool operator==(const Stamp&) const = default;
};

class Program {
 public:
  // The first `given` blocks of memory are passed to each run. The next one is the arena, which
  // holds the temporaries, and the rest are the program's own.
  Program(int given, int64_t arena_bytes) : given_(given), arena_bytes_(arena_bytes) {}
  Program(const Program&) = delete;

  struct Place {
    int block;
    int64_t offset;  // in elements
    Layout layout;
  };

  struct Step {
    const Kernel* kernel;
    std::vector<std::optional<Place>> operands;  // outputs first
    int outputs;
    Dims attributes;
    int first_scalar;  // in the numbers that `run` is given
    std::string name, fused;
    bool setup;  // whether it runs only when a watched block has changed
    bool keeps;  // whether the operand that the kernel `keeps` changes only with those blocks
  };

  // Returns the number of a new block, which is the array's whole storage.
  int add_own(const Array& array);
  void watch(int block) { watched_.emplace_back(block, Stamp{}); }
  void add_step(Step step);

  bool is_running() const { return busy_; }
  int setups_in_a_row() const { return setups_in_a_row_; }

  // Takes the address and the stamp of each given block. Blocks that it writes must not overlap any
  // other. The caller holds the GIL, and has checked that no other thread is running it.
  void run(std::span<std::byte* const> addresses, const double* numbers,
           std::span<const Stamp> stamps);

 private:
  struct Call {
    Step step;
    std::shared_ptr<const Planned> planned;
    std::vector<std::pair<int, int64_t>> addresses;  // block or -1, and bytes into it
    std::shared_ptr<Kept> kept = std::make_shared<Kept>();
  };

  void execute(const double* numbers, bool setup);

  int given_;
  int64_t arena_bytes_, elements_ = 0;
  std::vector<Array> own_;
  std::vector<std::pair<int, Stamp>> watched_;
  std::vector<std::byte*> starts_;
  std::deque<Call> calls_;
  int setups_in_a_row_ = 0;
  bool busy_ = false, set_up_ = false;
};

}  // namespace tinydnn
