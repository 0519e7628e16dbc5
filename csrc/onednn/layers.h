// Planners for oneDNN's layers. Images are 4-D and channels-last.
// kernels/layers.cpp declares the operands of each.
#pragma once

#include "core/kernel.h"
#include "core/threads.h"
#include "onednn/planners.h"

namespace tinydnn::onednn {

// A primitive adds its terms one by one in float32, which drifts by up to 0.1% over this many.
constexpr int64_t kLongestSum = 1 << 17;

// Every operand is described to oneDNN from its real layout, so it refuses those that do not fit.
struct Call : Problem {
  // Whether the workspace is the one that a backward primitive expects.
  bool fits_workspace(const Plan& plan) const {
    return plan.workspace == (has("workspace") ? (*this)["workspace"].numel() : 0);
  }
};

using Pair = std::array<int64_t, 2>;  // height, width

inline std::vector<int64_t> dims(Pair pair, int64_t add = 0) {
  return {pair[0] + add, pair[1] + add};
}

// How a window moves over an image.
struct Sliding {
  Pair stride, dilation, padding_before, padding_after;

  void fields(auto field) {
    field("stride", stride);
    field("dilation", dilation);
    field("padding_before", padding_before);
    field("padding_after", padding_after);
  }
};

struct Convolution : Sliding {
  int64_t groups;

  void fields(auto field) {
    Sliding::fields(field);
    field("groups", groups);
  }
};
std::optional<Plan> convolution(const Call& call, const Convolution& settings);
std::optional<Plan> convolution_input_gradient(const Call& call, const Convolution& settings);
std::optional<Plan> convolution_weight_gradient(const Call& call, const Convolution& settings);
std::optional<Plan> fused_convolution(const Call& call, const Convolution& settings,
                                      const Epilogue& epilogue);
// The transposed convolution.
std::optional<Plan> fused_deconvolution(const Call& call, const Convolution& settings,
                                        const Epilogue& epilogue);

struct Pooling : Sliding {
  enum Kind { Max, AverageWithPadding, Average };
  Pair size;
  Kind kind;
  bool training;  // whether backward will follow

  void fields(auto field) {
    Sliding::fields(field);
    field("size", size);
    field("kind", kind, {"max", "average_with_padding", "average"});
    field("training", training);
  }
};
std::optional<Plan> pooling(const Call& call, const Pooling& settings);
std::optional<Plan> pooling_gradient(const Call& call, const Pooling& settings);

struct Resampling {
  bool linear;  // or else nearest

  void fields(auto field) { field("linear", linear); }
};
std::optional<Plan> resampling(const Call& call, const Resampling& settings);

struct Norm {
  double eps;

  void fields(auto field) { field("eps", eps); }
};
struct BatchNormGradient {
  double eps;
  bool batch_statistics;  // whether the mean and the variance depend on the input

  void fields(auto field) {
    field("eps", eps);
    field("batch_statistics", batch_statistics);
  }
};
std::optional<Plan> batch_norm(const Call& call, const Norm& settings);
std::optional<Plan> batch_norm_gradient(const Call& call, const BatchNormGradient& settings);
// Over the rows of a matrix.
std::optional<Plan> layer_norm(const Call& call, const Norm& settings);
std::optional<Plan> layer_norm_gradient(const Call& call, const Norm& settings);

enum class Cell { Tanh, Lstm, Gru };  // not relu, whose primitive loses NaN
struct Recurrence {
  Cell cell;
  bool reverse;   // whether it runs from the end
  bool training;  // whether backward will follow

  void fields(auto field) {
    field("cell", cell, {"tanh", "lstm", "gru"});
    field("reverse", reverse);
    field("training", training);
  }
};
// One layer in one direction. Sequences are [time, batch, features], states [batch, hidden], and
// weights [gates * hidden, features].
std::optional<Plan> recurrent(const Call& call, const Recurrence& settings);
std::optional<Plan> recurrent_gradient(const Call& call, const Recurrence& settings);

}  // namespace tinydnn::onednn
