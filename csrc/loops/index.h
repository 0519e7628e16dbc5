// Reading and writing the parts of a table that integer arrays pick out.
#pragma once

#include <span>

#include "core/plan.h"
#include "core/threads.h"
#include "loops/prefetch.h"
#include "loops/tiles.h"

namespace tinydnn::loops {

// The first of `n` indices that is not in [lowest, end), or null.
const int64_t* first_outside(const int64_t* indices, int64_t n, int64_t lowest, int64_t end);

// Turns int64 index arrays, for adjacent axes of a table, into offsets.
struct Lookup {
  const char* op;
  int first;            // the first indexed axis; those before it are kept whole
  Dims sizes, strides;  // of the indexed axes
  int64_t count;        // elements in each index array
  bool wrap;            // whether negative indices count from the end
  // Of the index arrays, which have no gaps but may be expanded. If there are none, all are
  // contiguous.
  Layouts layouts{};

  // Raises unless every index along one of the axes is in range.
  void check(const int64_t* indices, int axis) const;
  // Int64 element offsets. Checks every index, so a bad one raises before anything is written.
  Buffer offsets(Data indices) const;
  // Adds to a plan the bounds that `check` enforces, for the indices from operand `first` on.
  Plan declare_bounds(Plan plan, int first) const {
    for (int64_t size : sizes) plan.bounds.push_back({first++, wrap ? -size : 0, size});
    return plan;
  }
};

// Operands: contiguous rows [..., count, ...], the table, the indices.
Plan gather(const Lookup& lookup, const Layout& table);
// Operands: the table, contiguous rows [..., count, ...], the indices. Of repeated indices the last
// wins, unless they accumulate. There may be one row for all indices, and float32 rows may be
// added to a float64 table.
Plan scatter(const Lookup& lookup, const Layout& table, const Layout& rows, bool accumulate);

// Shares out writes to the rows that `keys` name. Equal keys go to one thread, which takes them in
// order, so there are no races and the result does not depend on the number of threads.
class Ownership {
 public:
  Ownership(const int64_t* keys, int64_t count, int threads)
      : keys_(keys), count_(count), threads_(threads) {}

  // Calls `visit(i)` for each position on its owner, with `prefetch(i)` somewhat earlier.
  template <class Prefetch, class Visit>
  void for_each(const Prefetch& prefetch, const Visit& visit) const {
    constexpr int64_t kAhead = 8;
    parallel_for(threads_, threads_, [&](int64_t first_owner, int64_t last_owner) {
      const Scratch scratch(8 * count_ + (int64_t(1) << bits()));
      const int64_t* owned = scratch.data<int64_t>();
      const int64_t n = list(scratch, first_owner, last_owner);
      for (int64_t i = 0; i < n; ++i) {
        if (i + kAhead < n) prefetch(owned[i + kAhead]);
        visit(owned[i]);
      }
    });
  }

  // One thread's positions, in runs that each have one key. A key seldom has more than one run, and
  // the runs are the same at any number of threads.
  struct Runs {
    const uint32_t *positions, *starts;
    int64_t count;

    std::span<const uint32_t> operator[](int64_t run) const {
      return {positions + starts[run], positions + starts[run + 1]};
    }
  };

  // Calls `visit(runs, room)` on each owner, with `room` bytes of its scratch memory. There must be
  // fewer than 2^31 positions.
  template <class Visit>
  void in_runs(int64_t room, const Visit& visit) const {
    const int64_t own = 24 * count_ + 8 + (int64_t(4) << bits());
    parallel_for(threads_, threads_, [&](int64_t first_owner, int64_t last_owner) {
      const Scratch scratch(own + room);
      visit(group(scratch, list(scratch, first_owner, last_owner)), scratch.data<char>() + own);
    });
  }

 private:
  int bits() const { return std::min(int(std::bit_width(uint64_t(count_))) + 3, 20); }
  // A key's place in a hash table. Keys that share one have one owner.
  auto slots() const {
    return [keys = keys_, shift = 64 - bits()](int64_t i) {
      return uint64_t(keys[i]) * 0x9e3779b97f4a7c15 >> shift;
    };
  }
  // Puts these owners' positions at the start of `scratch`, and returns how many they are.
  int64_t list(const Scratch& scratch, int64_t first_owner, int64_t last_owner) const;
  // Sorts the first `n` positions in `scratch` into runs, which it also holds.
  Runs group(const Scratch& scratch, int64_t n) const;

  const int64_t* keys_;
  int64_t count_;
  int threads_;
};

}  // namespace tinydnn::loops
