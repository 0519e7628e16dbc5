// SIMD vectors of N elements, through the vector extension of GCC and Clang.
#pragma once

namespace tinydnn::loops {

template <class T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
  // For loads and stores at any element of an array of T.
  typedef T Unaligned __attribute__((vector_size(N * sizeof(T)), aligned(sizeof(T))));
  // The same, but it may also alias other types, so the compiler reloads those after a store.
  typedef T Aliasing __attribute__((vector_size(N * sizeof(T)), aligned(sizeof(T)), may_alias));
};

}  // namespace tinydnn::loops
