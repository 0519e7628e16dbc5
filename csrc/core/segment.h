// Segment: the calls that one flush runs. One that keeps coming back is compiled into a program.
#pragma once

#include <list>
#include <unordered_map>

#include "core/program.h"
#include "core/trace.h"

namespace tinydnn {

class SegmentCache;

struct Segment : Trace {
  struct Block {
    std::shared_ptr<Storage> memory;
    int64_t start = 0;   // the byte from which the offsets of its operands count
    bool fresh = false;  // the segment makes all of its values, and allocates it only if it must
    bool written = false;
    bool gradient = false;  // backward writes it
    bool wanted = false;    // something outside the queue still refers to it
    int last_call = 0, writers = 0;
  };
  std::vector<Block> blocks;

  // Runs the calls, one by one or as a program. If one raises, the later ones change no older
  // tensor, and the new tensors that are left without values raise when they are used.
  void run(SegmentCache& cache);
  void clear();

  // For each block that the segment only reads, what tells whether its values have changed.
  void stamp(std::vector<Stamp>& stamps) const;

 private:
  void describe();
  void run_calls(std::exception_ptr error = nullptr);
  void run_program(Program& program);
  void run_both_and_compare(Program& program);
  void finish(Block& block, const std::exception_ptr& error);

  std::vector<int64_t> key_;
  std::vector<Stamp> stamps_;
  std::vector<std::byte*> addresses_;
};

// A segment that has earned its compilation, without its memory.
struct Candidate : Trace {
  enum class Kind {
    Temporary,
    Result,
    Input,
    Held,      // an input that was the same, and unwritten, when the segment last ran
    Constant,  // likewise, for a number from Python
  };
  struct Block {
    Kind kind;
    int64_t bytes;
  };
  std::vector<Block> blocks;
  std::vector<int64_t> key;
  int64_t settings;
};

// What one compiled function has learnt about its segments.
class SegmentCache {
 public:
  static constexpr size_t kMostPrograms = 64, kMostSightings = 512;
  // For tests: whether every segment is compiled when it is seen for the second time.
  static inline bool impatient = false;

  bool check = false;  // whether each program's results are compared with those of the plain calls
  int64_t calls = 0;   // of the function
  std::vector<Candidate> candidates;

  // Null if there is no program yet.
  std::shared_ptr<Program> find(const Segment& segment, const std::vector<int64_t>& key);
  void add(std::vector<int64_t> key, std::shared_ptr<Program> program);
  size_t programs() const { return programs_.size(); }

 private:
  struct Compiled {
    uint64_t hash;
    std::vector<int64_t> key;
    std::shared_ptr<Program> program;
  };
  struct Sighting {
    int64_t count = 0, streak = 0, last_call = 0;
    std::vector<Stamp> stamps;
  };
  bool has_earned_compiling(const Segment& segment, const Sighting& sighting);

  std::list<Compiled> programs_;  // the most recently used first
  std::unordered_map<uint64_t, Sighting> sightings_;
  int advances_ = 0;  // the calls of the function in which a segment was compiled on trust
  int64_t last_advance_ = -1;
};

}  // namespace tinydnn
