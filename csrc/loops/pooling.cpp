// Max pooling that keeps NaN and -inf.
#include "loops/pooling.h"

#include <atomic>

#include "core/threads.h"
#include "loops/math.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

template <class T>
bool has_lost_values(const T* values, int64_t n) {
  int found = 0;
  for (int64_t i = 0; i < n; ++i) found |= !(cast<float>(values[i]) > -math::infinity<float>);
  return found;
}

template <class T>
void pool_image(T* out, const T* in, const Dims& to, const Dims& from, const Windows& w) {
  const int64_t channels = to[1];
  std::fill_n(out, channels * to[2] * to[3], cast<T>(-math::infinity<float>));
  for (int64_t place = 0; place < to[2] * to[3]; ++place, out += channels) {
    for (int64_t tap = 0; tap < w.size[0] * w.size[1]; ++tap) {
      const int64_t y =
          place / to[3] * w.stride[0] + tap / w.size[1] * w.dilation[0] - w.padding[0];
      const int64_t x =
          place % to[3] * w.stride[1] + tap % w.size[1] * w.dilation[1] - w.padding[1];
      if (y < 0 || y >= from[2] || x < 0 || x >= from[3]) continue;
      const T* pixel = in + (y * from[3] + x) * channels;
      for (int64_t c = 0; c < channels; ++c)
        out[c] = cast<T>(math::max(cast<float>(out[c]), cast<float>(pixel[c])));
    }
  }
}

}  // namespace

Plan repair_max_pooling(const Layout& out, const Layout& in, const Windows& windows) {
  auto plan = [&]<class T>() -> Plan {
    const auto check = vectorised<has_lost_values<T>>();
    return {"loop:repair", [=, threads = threads_for(in.numel() / 2)](Data data, const double*) {
              std::atomic<bool> lost = false;
              parallel_for(in.numel(), threads, [&](int64_t begin, int64_t end) {
                if (check(as<T>(data[2]) + begin, end - begin)) lost = true;
              });
              for (int64_t image = 0; lost && image < in.shape[0]; ++image)
                pool_image(as<T>(data[0]) + image * out.strides[0],
                           as<T>(data[2]) + image * in.strides[0], out.shape, in.shape, windows);
            }};
  };
  return in.dtype == DType::BFloat16 ? plan.operator()<bf16>() : plan.operator()<float>();
}

}  // namespace tinydnn::loops
