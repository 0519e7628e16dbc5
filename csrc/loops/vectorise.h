// Run-time dispatch: one scalar loop, compiled for each instruction set.
#pragma once

#include "core/cpu.h"

namespace tinydnn::loops {
namespace detail {

// `flatten` inlines the loop and all that it calls, so the whole is compiled for the target.
template <auto Loop>
struct Compiled;
template <class Result, class... Args, Result (*Loop)(Args...)>
struct Compiled<Loop> {
  [[gnu::flatten]] static Result baseline(Args... args) { return Loop(args...); }
  [[gnu::flatten, gnu::target("avx2,fma")]] static Result avx2(Args... args) {
    return Loop(args...);
  }
  [[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]] static Result avx512(
      Args... args) {
    return Loop(args...);
  }
};

}  // namespace detail

inline int vector_bytes() { return isa() >= Isa::Avx512 ? 64 : isa() >= Isa::Avx2 ? 32 : 16; }

// The version of a function that suits this CPU. One that spells out its vector width passes a
// form for each instruction set.
template <auto Loop, auto Avx2Loop = Loop, auto Avx512Loop = Loop>
auto vectorised() {
  if (isa() >= Isa::Avx512) return &detail::Compiled<Avx512Loop>::avx512;
  if (isa() >= Isa::Avx2) return &detail::Compiled<Avx2Loop>::avx2;
  return &detail::Compiled<Loop>::baseline;
}

}  // namespace tinydnn::loops
