// vmap: a storage that holds a whole batch, while its arrays show one sample.
//
// Ops, views and gradient rules never see the batch. `launch` does: it gives each operand a leading
// axis, and makes one call for all the samples.
#pragma once

#include "core/launch.h"

namespace tinydnn {

enum class Randomness { Error, Same, Different };

struct Batching {
  struct Running {
    Level level;
    Randomness randomness;
  };
  std::vector<Running> running;  // this thread's calls of vmap, the outermost first
  bool in_backward = false;      // at a part of the tape that was recorded under vmap

  bool is_on() const { return in_backward || !running.empty(); }
  bool is_running(Level level) const;
};
inline thread_local Batching batching;

// The calls of vmap over which the values of `x` differ.
std::vector<Level> levels_of(const Array& x);

// `x` with its first axis hidden as the batch of `level`.
Array hide_batch(const Array& x, Level level);
// The reverse. If `x` does not differ over `level`, the first axis has size 1.
Array show_batch(const Array& x, Level level);

// Gives each sample of `level` its own copy of the storage, for all of its arrays and for good.
// Only a storage that was made under that level can have that done.
void make_batched(const char* op, const Array& x, Level level);

// `launch`, when some operand is batched.
bool launch_batched(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
                    const Dims& attributes, const Scalars& scalars);

// Makes a call whose operands show one batch, as `show_batch` leaves them. The bindings set it.
inline bool (*batching_rule)(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
                             const Dims& attributes, const Scalars& scalars) = nullptr;

}  // namespace tinydnn
