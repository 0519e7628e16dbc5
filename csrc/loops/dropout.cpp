// The loop follows the order in memory, in runs whose elements' numbers are evenly spaced.
#include "loops/dropout.h"

#include "core/threads.h"
#include "loops/odometer.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

struct Runs {
  Odometer<1> starts;    // each run's first number
  int64_t length, step;  // of a run, and between its numbers
};

template <class S>
void drop(const Runs& runs, Data data, double p, int64_t begin, int64_t end) {
  using T = Compute<S>;
  const DropoutMask<T> mask(*as<uint64_t>(data[2]), p);
  const int64_t length = runs.length;
  const auto step = uint32_t(runs.step);
  int64_t at = begin, skipped = begin % length;
  runs.starts.walk(begin / length, ceil_div(end, length), [&](const auto& start, const Dims&) {
    S *out = as<S>(data[0]) + at, *in = as<S>(data[1]) + at;
    const int64_t n = std::min(length - skipped, end - at);
    auto number = uint32_t(start[0] + skipped * step);
    INDEPENDENT_ITERATIONS
    for (int64_t i = 0; i < n; ++i, number += step) out[i] = cast<S>(cast<T>(in[i]) * mask[number]);
    at += n, skipped = 0;
  });
}

}  // namespace

Plan dropout(const Layout& layout, const Layout& numbers, double p) {
  const Layout order = simplified({layout, numbers})[1];
  const Runs runs{{{order.shape.begin(), order.shape.end() - 1}, {order.strides}},
                  order.shape.back(),
                  order.strides.back()};
  const auto loop = with_float_type(layout.dtype, []<class S>() { return vectorised<drop<S>>(); });
  const int64_t count = layout.numel();
  return {"loop:dropout", [=, threads = threads_for(2 * count)](Data data, const double*) {
            parallel_for(count, threads, [&](auto... share) { loop(runs, data, p, share...); });
          }};
}

}  // namespace tinydnn::loops
