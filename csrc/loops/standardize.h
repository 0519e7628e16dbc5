// Normalization over contiguous [outer, samples, groups, channels, run]. Each group of each sample
// has one mean and variance, and each channel of each group one scale and shift. Layer norm, group
// norm, RMS norm and batch norm differ only in which of these sizes are 1.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

struct Standardize {
  double eps;
  bool centered;  // if not, the mean counts as 0

  void fields(auto field) { field("eps", eps), field("centered", centered); }
};

// Operands: result, mean, variance, input, scale?, shift?
Plan standardize(const Layout& x, Standardize settings);
// Operands: the gradients of input, scale and shift; grad, input, mean, variance, scale?
Plan standardize_gradient(const Layout& x, Standardize settings);

}  // namespace tinydnn::loops
