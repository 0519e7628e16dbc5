// Plan: one way to compute one problem, by a loop or by a oneDNN primitive.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/buffer.h"
#include "core/layout.h"

namespace tinydnn {

// The address of each operand's first element, outputs first. Null for an absent operand.
using Data = std::byte* const*;

// Memory in which a plan may keep what it derives from one operand, such as packed weights, from
// one run to the next. A program offers it where that operand seldom changes.
struct Kept {
  int operand = -1;
  bool valid = false;  // the program clears it when the operand has changed
  Buffer buffer;
};

// What one run of a plan gets besides its operands. A loop that needs only the scalars may declare
// its parameter as `const double*`. A plan that wraps another passes the whole context on.
struct Context {
  Context(const double* scalars, Kept* kept = nullptr) : scalars(scalars), kept(kept) {}
  operator const double*() const { return scalars; }

  const double* scalars;
  Kept* kept;
};

// An integer operand, all of whose values must be in [low, end) or equal `exempt`.
struct Bounds {
  int operand;
  int64_t low, end;
  std::optional<int64_t> exempt{};
};

enum class Backend { Loop, Onednn };

// A way to compute one problem. It holds no data, so it serves any arrays with those layouts, on
// several threads at once.
struct Plan {
  using Run = std::function<void(Data, Context)>;

  std::string name;                 // of the loop or the oneDNN implementation, for display only
  Run run;                          // empty if the kernel declines
  int64_t workspace = 0;            // the bytes that it leaves for its backward kernel
  Backend backend = Backend::Loop;  // which of them does most of the work
  // If there are any, it raises exactly when one is broken. The queue can then tell beforehand.
  std::vector<Bounds> bounds{};

  // The same plan, with a `run` that wraps this one's.
  Plan with_run(Run wrapper) const {
    return {name, std::move(wrapper), workspace, backend, bounds};
  }
};

template <class T>
T* as(std::byte* data) {
  return reinterpret_cast<T*>(data);
}

}  // namespace tinydnn
