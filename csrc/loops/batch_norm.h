// The parts of batch norm that are per channel: statistics, coefficients and sums.
#pragma once

#include "core/plan.h"
#include "core/threads.h"

namespace tinydnn::loops {

// float32 mean, variance <- input, float32 or bfloat16 with at least `kFewestLanes` channels
Plan channel_moments(const Layout& input);

// The normalised input is (x - mean) factor + shift. If the statistics are the batch's, they add
// (x - mean) tilt + lift to the input's gradient. Each array repeats the channels up to `length`.
struct Coefficients {
  // `given` is the mean, variance, scale and shift. Without them nothing changes, not even -0.
  Coefficients(int64_t channels, int64_t length, double eps, Data given);
  // From the sums of the normalised input's gradient and of its products with x - mean, sets `tilt`
  // and `lift`, and writes `gradients`: the scale's and the shift's, if present.
  void take_sums(const std::vector<double>& sums, int64_t pixels, Data gradients);

  int64_t channels, length;
  Buffer buffer;
  float *mean, *factor, *shift, *tilt, *lift;
  std::vector<double> variance;  // with eps, once for each channel
};

// Two sums for each channel. `add(sums, begin, end)` adds a share of [0, count) to them. The shares
// depend on the shapes alone, so the bits do not depend on the threads.
template <class Add>
std::vector<double> channel_sums(const Layout& input, int64_t count, int threads, const Add& add) {
  const int64_t channels = input.shape[1], worthwhile = ceil_div(input.numel() / channels, 128);
  const int64_t shares = std::bit_floor<uint64_t>(std::min<int64_t>({count, worthwhile, 64}));
  const int64_t gap = ceil_div(2 * channels, 8) * 8;  // whole cache lines
  const Buffer buffer(shares * gap * 8);
  parallel_for(shares, threads, [&](int64_t begin, int64_t end) {
    std::fill_n(buffer.data<double>() + begin * gap, (end - begin) * gap, 0.);
    for (int64_t i = begin; i < end; ++i)
      add(buffer.data<double>() + i * gap, count * i / shares, count * (i + 1) / shares);
  });
  std::vector<double> sums(2 * channels);
  for (int64_t i = 0; i < shares; ++i)
    for (int64_t c = 0; c < 2 * channels; ++c) sums[c] += buffer.data<double>()[i * gap + c];
  return sums;
}

}  // namespace tinydnn::loops
