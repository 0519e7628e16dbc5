// Planners for oneDNN's layers. Images are 4-D and channels-last. "?" marks an optional operand.
#pragma once

#include "core/threads.h"
#include "onednn/primitive.h"

namespace tinydnn::onednn {

// A primitive adds its terms one by one in float32, which drifts by up to 0.1% over this many.
constexpr int64_t kLongestSum = 1 << 17;

// Every operand is described to oneDNN from its real layout, so it refuses those that do not fit.
struct Call {
  const Layouts& operands;
  const std::vector<bool>& present;
  const std::vector<double>& settings;
  Epilogue epilogue{};  // for a convolution, plain or transposed

  dnnl::memory::desc desc(int i) const {
    return present[i] ? describe(operands[i]) : dnnl::memory::desc();
  }
  dnnl::memory::dims pair(int first, int64_t add = 0) const {
    return {int64_t(settings[first]) + add, int64_t(settings[first + 1]) + add};
  }
  // One argument for each present operand, the first `outputs` of them written.
  std::vector<Argument> arguments(std::initializer_list<int> names, int outputs) const {
    std::vector<Argument> result;
    for (int i = 0; int name : names) {
      if (present[i] && name != DNNL_ARG_WORKSPACE)
        result.push_back({name, i, desc(i), i < outputs ? Access::Write : Access::Read});
      else if (present[i])
        result.push_back({name, i});
      ++i;
    }
    return result;
  }
  // Whether operand `i` is the workspace that a backward primitive expects.
  bool fits_workspace(int i, const Plan& plan) const {
    return plan.workspace == (present[i] ? operands[i].numel() : 0);
  }
};

// Settings, in (height, width) pairs: stride, dilation, padding before, padding after; groups.
// result <- input, weight, bias?
std::optional<Plan> convolution(const Call& call);
// The same operands, for the convolution's transpose.
std::optional<Plan> deconvolution(const Call& call);
// input's gradient <- result's gradient, weight
std::optional<Plan> convolution_input_gradient(const Call& call);
// weight's gradient, bias's gradient? <- result's gradient, input
std::optional<Plan> convolution_weight_gradient(const Call& call);

// Settings: the same four pairs; the window's size; the kind; whether backward will follow.
// The kind is 0 for max, 1 for an average that counts padding, and 2 for one that does not.
constexpr int kPoolingKind = 10;
// result, workspace? <- input
std::optional<Plan> pooling(const Call& call);
// input's gradient <- result's gradient, workspace?
std::optional<Plan> pooling_gradient(const Call& call);

// Setting: whether it is linear, not nearest. Each has one output and one input.
std::optional<Plan> resampling(const Call& call);
std::optional<Plan> resampling_gradient(const Call& call);

// Setting: eps. result, batch mean?, batch variance? <- input, scale?, shift?, mean?, variance?
std::optional<Plan> batch_norm(const Call& call);
// Settings: eps; whether the statistics were given.
// gradients of input, scale?, shift? <- result's gradient, input, mean, variance, scale?
std::optional<Plan> batch_norm_gradient(const Call& call);
// Over the rows of a matrix. Setting: eps. result, mean, variance <- input, scale?, shift?
std::optional<Plan> layer_norm(const Call& call);
// Setting: eps. The operands are batch_norm_gradient's.
std::optional<Plan> layer_norm_gradient(const Call& call);

enum class Cell { Tanh, Lstm, Gru };  // not relu, whose primitive loses NaN
// One layer in one direction. Sequences are [time, batch, features], states [batch, hidden], and
// weights [gates * hidden, features]. Settings: the cell; whether it runs from the end; whether
// backward will follow.
// output, last h, last c?, workspace? <- input, h, c?, input weight, hidden weight, bias
std::optional<Plan> recurrent(const Call& call);
// the six inputs' gradients <- those inputs, the three results, their gradients, workspace
std::optional<Plan> recurrent_gradient(const Call& call);

}  // namespace tinydnn::onednn
