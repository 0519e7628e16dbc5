// Any convolution, as a matrix product for each tap, group and row of pixels. It runs where neither
// oneDNN nor a more specialised loop serves, as for most shapes on a CPU with NEON alone.
#pragma once

#include "core/plan.h"
#include "loops/pooling.h"

namespace tinydnn::loops::tap_products {

// The layouts are the forward convolution's. All are float32, and the images are channels-last.
struct Convolution {
  Layout result, input, weight;
  Windows windows;
  int64_t groups;
};

// result <- input, weight, bias?
Plan forward(const Convolution& convolution);
// input's gradient <- result's gradient, weight
Plan input_gradient(const Convolution& convolution);
// weight's gradient <- result's gradient, input
Plan weight_gradient(const Convolution& convolution);

}  // namespace tinydnn::loops::tap_products
