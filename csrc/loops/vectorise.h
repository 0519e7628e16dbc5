// Run-time dispatch: one scalar loop, compiled for each instruction set.
#pragma once

#include "core/cpu.h"

// Stands before a loop whose iterations do not depend on each other through memory. The compilers
// spell that differently, and only a macro can hold a pragma.
#ifdef __clang__
#define INDEPENDENT_ITERATIONS _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

namespace tinydnn::loops {
namespace detail {

// `flatten` inlines the loop and all that it calls, so the whole is compiled for the target.
// Clang's goes only one call deep, so CMakeLists.txt lifts its limit on inlining.
template <auto Loop>
struct Compiled;
template <class Result, class... Args, Result (*Loop)(Args...)>
struct Compiled<Loop> {
  [[gnu::flatten]] static Result baseline(Args... args) { return Loop(args...); }
#ifdef __x86_64__
  [[gnu::flatten, gnu::target("avx2,fma")]] static Result avx2(Args... args) {
    return Loop(args...);
  }
  [[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]] static Result avx512(
      Args... args) {
    return Loop(args...);
  }
#endif
};

}  // namespace detail

// The widest vectors that this build has loops for, and the widest that this CPU runs.
#ifdef __x86_64__
constexpr int kWidestBytes = 64;
#else
constexpr int kWidestBytes = 16;
#endif
inline int vector_bytes() { return isa() >= Isa::Avx512 ? 64 : isa() >= Isa::Avx2 ? 32 : 16; }

// How many registers the instruction set with vectors of `bytes` has.
constexpr int vector_registers(int bytes) { return kArm || bytes == 64 ? 32 : 16; }

// `Loop`, compiled for the instruction set whose vectors have `Bytes`.
template <int Bytes, auto Loop>
constexpr auto compiled_for() {
  if constexpr (Bytes == 64)
    return &detail::Compiled<Loop>::avx512;
  else if constexpr (Bytes == 32)
    return &detail::Compiled<Loop>::avx2;
  else
    return &detail::Compiled<Loop>::baseline;
}

// The version of a function that suits this CPU. One that spells out its vector width passes a
// form for each instruction set.
template <auto Loop, auto Avx2Loop = Loop, auto Avx512Loop = Loop>
auto vectorised() {
  if constexpr (kWidestBytes == 64) {
    if (isa() >= Isa::Avx512) return compiled_for<64, Avx512Loop>();
    if (isa() >= Isa::Avx2) return compiled_for<32, Avx2Loop>();
  }
  return compiled_for<16, Loop>();
}

}  // namespace tinydnn::loops
