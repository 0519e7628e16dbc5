// One convolution of a stack that runs in bands: its packed weights, and computing a row of it.
#pragma once

#include "core/formula.h"
#include "loops/band_products.h"
#include "loops/bands.h"

namespace tinydnn::loops::bands {

// Rows or columns of an image. Those below 0 or beyond its size are padding.
struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
  Range within(int64_t size) const { return {std::max<int64_t>(begin, 0), std::min(end, size)}; }
};

// The rows that a layer reads, from the first column that it needs. They include the padding.
struct Window {
  std::span<const float* const> rows;
  int64_t pitch;
};

// Where a layer writes some columns of row `y`, and of the next row if it computes two at a time.
struct Target {
  int64_t y;
  Range columns;
  std::array<float*, 2> rows;  // the second is null below the image
  int64_t pitch;
  int64_t filters;  // the layer's own, or these padded to whole vectors
};

struct Layer : Convolution {
  enum class Method { Direct, Depthwise, Winograd, Transposed };

  Layer(const Convolution& convolution, int64_t channels);

  // Whether there is a loop for it that keeps the vectors full enough.
  bool is_fit() const;
  // Whether each pixel reads one pixel, so that it needs no padded copy of its input.
  bool is_pointwise() const;

  // The part of the input that it reads for a part of the result, along axis 0 or 1.
  Range needs(int axis, Range wanted) const;
  // Its time for one pixel, in multiply-adds.
  double cost() const;

  // These count floats. The given parameters are the contiguous weight, and then the bias.
  int64_t given_size() const { return filters * (depth * phases + 1); }
  int64_t packed_size() const { return padded(filters) + direct_size() + winograd_size(); }
  int64_t size_in_use() const { return winograd_size() ? winograd_size() : direct_size(); }
  int64_t scratch_size() const;
  void pack(float* packed, const float* given) const;

  // Both leave out an activation that is not in `finish`.
  void compute(const Target& to, Window from, const float* packed, float* scratch) const;
  // For a pointwise layer, whose channels may lie in several places.
  void compute(const Target& to, std::span<const Run> from, const float* packed) const;

  int64_t padded(int64_t count) const { return (count + lanes - 1) & -lanes; }

  int64_t channels, lanes = vector_bytes() / 4;
  int64_t group_channels = channels / groups, group_filters = filters / groups;
  int64_t taps = size[0] * size[1];
  // A transposed layer is a pointwise one for each of its taps.
  int64_t phases = transposed ? taps : 1, depth = group_channels * taps / phases;
  Method method;
  int64_t rows_at_once;
  Finish finish;

 private:
  int64_t direct_size() const;
  int64_t winograd_size() const;
  void directly(const Target& to, int row, Window from, const float* packed) const;
};

}  // namespace tinydnn::loops::bands
