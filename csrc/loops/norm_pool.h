// What follows a convolution in training: batch norm, an activation and max pooling, each optional,
// with nothing stored between them. Images are channels-last, float32 or bfloat16, and have at
// least `kFewestLanes` channels. Statistics and parameters are float32. "?" marks an optional
// operand.
#pragma once

#include "core/plan.h"
#include "loops/formulas.h"

namespace tinydnn::loops {

struct NormPool {
  double eps;
  bool batch_statistics = false;  // whether the mean and the variance depend on the input
  const Formula *activation = nullptr, *slope = nullptr;  // null for none
  Parameters parameters{};
  bool slope_reads_result = false;
  int64_t window_height = 1, window_width = 1;  // 1 by 1 for no pooling
  std::array<int64_t, 2> stride{1, 1}, padding{};

  void activate(int64_t n, float* out, const float* x) const {
    if (activation) activation->f32(n, out, std::array<const void*, 1>{x}.data(), parameters);
  }
  void differentiate(int64_t n, float* out, const float* grad, const float* saved) const {
    slope->f32(n, out, std::array<const void*, 2>{grad, saved}.data(), parameters);
  }
};

// result, chosen? <- input, mean?, variance?, scale?, shift?
// `chosen` is shaped like the result, and holds the input's element that won each window.
Plan norm_pool(const Layout& input, const NormPool& settings);

// gradients of input, scale?, shift? <- result's gradient, chosen, and the forward's five inputs
Plan norm_pool_gradient(const Layout& input, const NormPool& settings);

// Those two need windows that lie side by side. These take any stride and padding, and windows of
// at most 256 elements, whose places bfloat16 holds exactly.
Plan norm_overlap(const Layout& input, const Layout& result, const NormPool& settings);
Plan norm_overlap_gradient(const Layout& input, const Layout& result, const NormPool& settings);

// The same two without pooling. They need the statistics, and have no `chosen`.
Plan norm_activate(const Layout& input, const NormPool& settings);
Plan norm_activate_gradient(const Layout& input, const NormPool& settings);

}  // namespace tinydnn::loops
