// Where oneDNN's primitives are at least as fast as our loops. Each function here answers that for
// one kind of work, and `make bench-thresholds` times both sides of it. What oneDNN gets wrong is a
// separate question, which onednn/faults.h answers.
//
// The figures were measured on two cores. The limits on the number of threads are estimates.
#pragma once

#include "core/cpu.h"
#include "core/dtype.h"
#include "core/threads.h"

namespace tinydnn::thresholds {

// On fewer elements a loop is done sooner than a primitive, and a new shape compiles nothing.
constexpr int64_t kFewestElements = 32768;

// The primitive's tanh gathers from a table, which is slow on AVX2. On AVX-512 the loops of all
// gradients are faster.
inline bool activation(int64_t elements, bool tanh, bool backward) {
  return prefers_onednn(elements >= kFewestElements && (isa() == Isa::Avx2 ? !tanh : !backward));
}

// With a broadcast operand, the primitive makes one call for each row.
inline bool binary(int64_t elements, int64_t row) {
  return prefers_onednn(elements >= kFewestElements && row >= 128);
}

// The primitive makes one call for each row of each piece.
inline bool concat(int64_t rows, int64_t width, int64_t pieces) {
  return prefers_onednn(rows * width >= kFewestElements && width >= 32 * pieces);
}

// The loop copies rows faster, and transposes float32 faster where a row fills a vector.
inline bool reorder(int64_t elements, bool loop_moves_vectors) {
  return prefers_onednn(elements >= kFewestElements && !loop_moves_vectors);
}

// For one [m, k] by [k, n] product, of which an operand may be `transposed` in memory.
inline bool matmul(int64_t m, int64_t n, int64_t k, bool transposed, DType dtype) {
  const double work = double(m * n) * double(k);
  // For NEON, oneDNN has only a scalar product.
  if (kArm) return prefers_onednn(false);
  // bf16 would first have to be converted for the loop.
  if (dtype == DType::BFloat16) return prefers_onednn(work >= 1 << 16);
  if (work < 1 << 19 || std::min(m, n) <= 2) return prefers_onednn(false);
  // The loop mostly cuts along one axis, which feeds only a few threads.
  if (num_threads() > 8) return prefers_onednn(true);
  // With a transposed operand, oneDNN moves more data between cores. On AVX-512 its blocking makes
  // up for that in what outgrows their caches; on AVX2 it only draws level, on large plain
  // matrices.
  if (isa() == Isa::Avx2) return prefers_onednn(!transposed && std::min({m, n, k}) >= 256);
  return prefers_onednn(!transposed || work >= 1 << 27);
}

// oneDNN's depthwise kernels take no dilation, and for the weight no more than three columns. Other
// shapes fall to a kernel that is made for a few wide groups.
inline bool depthwise_gradient(int64_t channels, bool dilated, bool of_weight) {
  return prefers_onednn(channels < 4 || !(dilated || of_weight));
}

// The primitives are several times slower unless the channels fill whole vectors.
inline bool batch_norm(int64_t elements, int64_t channels) {
  return prefers_onednn(channels % 16 == 0 && elements >= kFewestElements);
}
inline bool batch_norm_gradient(int64_t channels) {
  return prefers_onednn(channels % 16 == 0 && isa() >= Isa::Avx512);
}

// The primitive is slow on a small part of a vector of channels. Its gradient of a maximum visits
// the whole window, and ours one element, but only the primitive's stays channels-last.
inline bool pooling(int64_t channels, bool channels_last, int64_t pixels_for_each_gradient) {
  return prefers_onednn(channels >= 4 && (channels_last || pixels_for_each_gradient <= 16));
}

// In float32 the loop is twice as fast on small steps, and level on large ones.
inline bool recurrent() { return prefers_onednn(false); }

}  // namespace tinydnn::thresholds
