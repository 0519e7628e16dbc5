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

// A way to compute one problem. It holds no data, so it serves any arrays with those layouts, on
// several threads at once.
struct Plan {
  std::string name;  // the oneDNN implementation or the loop
  std::function<void(Data data, const double* scalars)> run;  // empty if the kernel declines
  int64_t workspace = 0;  // the bytes that it leaves for its backward kernel
};

// Memory in which a plan may keep what it derives from one operand, such as packed weights, from
// one run to the next. A program offers it where that operand seldom changes.
struct Kept {
  int operand = -1;
  bool valid = false;  // the program clears it when the operand has changed
  Buffer buffer;
};
inline thread_local Kept* kept = nullptr;

template <class T>
T* as(std::byte* data) {
  return reinterpret_cast<T*>(data);
}

}  // namespace tinydnn
