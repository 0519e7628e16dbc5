// A recorded step: plans to run in order, over memory whose use is worked out beforehand.
#pragma once

#include <deque>

#include "core/launch.h"

namespace tinydnn {

class Program {
 public:
  Program() = default;
  Program(const Program&) = delete;

  // A place in one of the program's blocks of memory, which are numbered as they are added.
  struct Place {
    int block;
    int64_t offset;  // in elements
    Layout layout;
  };

  struct Step {
    const Kernel* kernel;
    std::vector<std::optional<Place>> operands;  // outputs first
    Dims attributes;
    int first_scalar;  // in the numbers that `run` is given
    std::string name, fused;
    bool setup;  // whether it runs only when a watched array has changed
    bool keeps;  // whether the operand that the kernel `keeps` changes only with those arrays
  };

  struct Use {
    bool written, versioned;  // a write through `.data` is not versioned
    bool watched;
  };

  // Each of these adds a block, and returns its number. Inputs come first.
  int add_input(Use use);
  int add_held(const Array& array, Use use);  // its whole storage
  // Allocated anew for each run, to be a result. Results show it in the order that is given.
  int add_fresh(int64_t bytes, const std::optional<Reordering>& reordering);

  void add_step(Step step);
  void add_result(const Place& place) { results_.push_back(place); }

  bool is_running() const { return busy_; }

  // Null if the kernel declines.
  static std::shared_ptr<const Plan> plan(const Kernel& kernel,
                                          const std::vector<std::optional<Layout>>& operands,
                                          const Dims& attributes);

  // The results. Nothing, and nothing has happened, if it cannot run now: another thread is running
  // it, or an input shares memory with something that is written. The caller holds the GIL, and
  // passes inputs with the layouts that were recorded.
  std::optional<std::vector<Array>> run(const std::vector<Array>& inputs,
                                        const std::vector<double>& numbers);

 private:
  struct Block {
    Array array;
    Use use{};
    int64_t fresh_bytes = -1;
    std::optional<Reordering> reordering{};
  };
  struct Planned {
    Step step;
    std::shared_ptr<const Plan> plan;
    std::vector<std::pair<int, int64_t>> addresses;  // block or -1, and bytes into it
    Kept kept;
  };

  bool shares_written_memory(const std::vector<Array>& inputs) const;
  bool watched_arrays_changed();
  void execute(const double* numbers, bool setup);

  std::vector<Block> blocks_;
  std::vector<std::byte*> starts_;
  std::deque<Planned> steps_;
  std::vector<Place> results_;
  size_t inputs_ = 0;
  int64_t watched_writes_ = -1;
  bool busy_ = false;
};

}  // namespace tinydnn
