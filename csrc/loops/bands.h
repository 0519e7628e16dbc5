// A stack of convolutions, run band by band, so that what lies between them stays in a core's
// cache.
#pragma once

#include <span>

#include "core/formula.h"
#include "core/plan.h"

namespace tinydnn::loops::bands {

using Pair = std::array<int64_t, 2>;  // height, width

struct Convolution {
  Pair size, stride, dilation, padding_before, padding_after;
  int64_t groups, filters;
  bool transposed;
  Pair result;  // its height and width
  const Formula* activation;
  Parameters parameters;

  void fields(auto field) {
    field("size", size);
    field("stride", stride);
    field("dilation", dilation);
    field("padding_before", padding_before);
    field("padding_after", padding_after);
    field("groups", groups);
    field("filters", filters);
    field("transposed", transposed);
    field("result", result);
    field("activation", activation);
    field("parameters", parameters);
  }
};

struct Stack {
  std::vector<Convolution> layers;
  Pair input;  // its height and width
  // The residual is added to the last layer's filters from `residual_start` on.
  int64_t residual_start;
  bool residual_first;  // whether that comes before the activation

  void fields(auto field) {
    field("layers", layers);
    field("input", input);
    field("residual_start", residual_start);
    field("residual_first", residual_first);
  }
};

// result <- parameters, residual?, pieces...
//
// All are float32. The parameters are each layer's contiguous weight and then its bias, one after
// the other. The channels of the result and of the residual are adjacent. The input is the pieces,
// joined along the channels; a piece that is smaller by a whole factor has its pixels repeated.
// Returns nothing where running the layers one by one is faster.
std::optional<Plan> plan(const Stack& stack, const Layout& result, const Layout* residual,
                         std::span<const Layout> pieces);

}  // namespace tinydnn::loops::bands
