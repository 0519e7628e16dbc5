// Each channel's mean and variance in one pass, and what follows from them.
#include "loops/batch_norm.h"

#include <cmath>

#include "loops/lanes.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kBlockPixels = 32;

// Sums the differences from the very first pixel, and their squares. The float32 partial sums are
// relative to each block's own first pixel, so that neither a large mean nor an outlier causes
// cancellation in the variance.
template <class T, int N>
struct Moments {
  static void run(const std::byte* input, int64_t pixels, int64_t channels, double* sums,
                  int64_t begin, int64_t end) {
    using L = Lanes<N>;
    const T* origin = reinterpret_cast<const T*>(input);
    std::vector<float> block(2 * channels);
    for (int64_t first = begin * kBlockPixels; first < end * kBlockPixels; first += kBlockPixels) {
      const T* x = origin + first * channels;
      const int64_t count = std::min(kBlockPixels, pixels - first);
      for (int64_t next = 0; next < channels; next += N) {
        const int64_t c = L::start(next, channels);
        typename L::Floats pivot = L::load(x + c), sum = {}, squares = {};
        for (int64_t i = 0; i < count; ++i) {
          __builtin_prefetch(x + (i + kBlockPixels) * channels + c, 0, 2);
          const auto distance = L::load(x + i * channels + c) - pivot;
          sum += distance, squares += distance * distance;
        }
        L::store(&block[c], sum), L::store(&block[channels + c], squares);
      }
      INDEPENDENT_ITERATIONS
      for (int64_t c = 0; c < channels; ++c) {
        const double pivot = cast<double>(x[c]) - cast<double>(origin[c]);
        sums[c] += block[c] + double(count) * pivot;
        sums[channels + c] += block[channels + c] + pivot * (2. * block[c] + double(count) * pivot);
      }
    }
  }
};

void repeat(float* values, int64_t period, int64_t length) {
  for (; period < length; period *= 2)
    std::copy_n(values, std::min(period, length - period), values + period);
}

}  // namespace

Coefficients::Coefficients(int64_t channels, int64_t length, double eps, Data given)
    : channels(channels), length(length) {
  const int64_t gap = ceil_div(length, 16) * 16;  // whole cache lines
  buffer = Buffer(5 * gap * 4);
  mean = buffer.data<float>(), tilt = mean + gap, lift = tilt + gap;
  factor = lift + gap, shift = factor + gap;
  std::fill(mean, factor, 0.f), std::fill_n(factor, gap, 1.f), std::fill_n(shift, gap, -0.f);
  if (!given[0]) return;
  std::copy_n(as<float>(given[0]), channels, mean);
  variance.assign(as<float>(given[1]), as<float>(given[1]) + channels);
  if (given[2]) std::copy_n(as<float>(given[2]), channels, factor);
  if (given[3]) std::copy_n(as<float>(given[3]), channels, shift);
  for (int64_t c = 0; c < channels; ++c) factor[c] /= std::sqrt(float(variance[c] += eps));
  for (float* each : {mean, factor, shift}) repeat(each, channels, length);
}

void Coefficients::take_sums(const std::vector<double>& sums, int64_t pixels, Data gradients) {
  for (int64_t c = 0; c < channels; ++c) {
    const double sum = sums[c], products = sums[channels + c], share = -factor[c] / double(pixels);
    if (gradients[0]) as<float>(gradients[0])[c] = float(products / std::sqrt(variance[c]));
    if (gradients[1]) as<float>(gradients[1])[c] = float(sum);
    tilt[c] = float(share * products / variance[c]), lift[c] = float(share * sum);
  }
  repeat(tilt, channels, length), repeat(lift, channels, length);
}

Plan channel_moments(const Layout& input) {
  const int64_t channels = input.shape[1], pixels = input.numel() / channels;
  const auto add = with_lanes<Moments>(input.dtype, lanes_for(channels));
  return {"loop:moments", [=, threads = threads_for(input.numel())](Data data, const double*) {
            const auto sums =
                channel_sums(input, ceil_div(pixels, kBlockPixels), threads,
                             [&](auto... share) { add(data[2], pixels, channels, share...); });
            for (int64_t c = 0; c < channels; ++c) {
              const double origin = input.dtype == DType::BFloat16
                                        ? cast<double>(as<bf16>(data[2])[c])
                                        : as<float>(data[2])[c];
              const double mean = sums[c] / double(pixels);
              as<float>(data[0])[c] = float(origin + mean);
              as<float>(data[1])[c] = float(sums[channels + c] / double(pixels) - mean * mean);
            }
          }};
}

}  // namespace tinydnn::loops
