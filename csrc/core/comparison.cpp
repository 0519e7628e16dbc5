// Comparing the memory that two runs of a segment have written.
#include "core/comparison.h"

#include <cmath>

namespace tinydnn {
namespace {

// Of the largest value among those compared together. Fused kernels add up in another order.
constexpr double kTolerance = 1e-3, kBf16Tolerance = 5e-2;

struct Distance {
  double largest = 0, difference = 0;
};

Distance measure(const Comparison& pair) {
  const auto& slots = pair.writer->kernel.outputs;
  if (pair.output < std::ssize(slots) && slots[pair.output].form == Form::Workspace) return {};
  return with_type(pair.writer->operands[pair.output]->dtype, [&]<class T>() {
    Distance distance;
    for (int64_t i = 0; i < pair.plain->bytes / int64_t(sizeof(T)); ++i) {
      const auto ours = cast<double>(as<T>(pair.compiled->data)[i]);
      const auto theirs = cast<double>(as<T>(pair.plain->data)[i]);
      if (std::isfinite(theirs)) distance.largest = std::max(distance.largest, std::abs(theirs));
      if (ours == theirs || (std::isnan(ours) && std::isnan(theirs))) continue;
      const double gap = std::abs(ours - theirs);
      distance.difference = std::max(distance.difference, std::isnan(gap) ? INFINITY : gap);
    }
    return distance;
  });
}

}  // namespace

void compare(std::span<const Comparison> comparisons, bool rounds_to_16_bits) {
  // A gradient that should be zero is all rounding error, so gradients share one scale.
  std::vector<Distance> distances;
  double largest_gradient = 0;
  for (const Comparison& pair : comparisons) {
    distances.push_back(measure(pair));
    if (pair.gradient && is_float(pair.writer->operands[pair.output]->dtype))
      largest_gradient = std::max(largest_gradient, distances.back().largest);
  }
  for (size_t i = 0; i < comparisons.size(); ++i) {
    const Comparison& pair = comparisons[i];
    const Layout& layout = *pair.writer->operands[pair.output];
    const double scale = pair.gradient ? largest_gradient : distances[i].largest;
    const double tolerance = rounds_to_16_bits ? kBf16Tolerance : kTolerance;
    if (distances[i].difference > (is_float(layout.dtype) ? tolerance * scale : 0))
      fail("compile", "a result of ", pair.writer->op, ", of shape ", layout.shape,
           ", differs from eager's by up to ", distances[i].difference);
  }
}

}  // namespace tinydnn
