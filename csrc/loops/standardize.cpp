// A group is finished before the next begins, so only the first pass over it comes from memory.
#include "loops/standardize.h"

#include "core/threads.h"
#include "loops/fold.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

struct Sizes : Standardize {
  int64_t outer, samples, groups, channels, run;

  Sizes(const Dims& s, Standardize settings)
      : Standardize(settings),
        outer(s[0]),
        samples(s[1]),
        groups(s[2]),
        channels(s[3]),
        run(s[4]) {}
  int64_t length() const { return channels * run; }
  double count() const { return double(outer * length()); }
  int64_t start(int64_t part, int64_t group) const {
    return (part * samples * groups + group) * length();
  }

  // Calls `visit(start, n, channel)` for stretches of a group. `channel(i)` is an element's place
  // among the scales; it is either constant or consecutive, so that loops over `i` vectorise.
  void stretches(int64_t group, const auto& visit) const {
    const int64_t first = group % groups * channels;
    for (int64_t part = 0; part < outer; ++part) {
      if (run == 1) visit(start(part, group), channels, [=](int64_t i) { return first + i; });
      for (int64_t c = 0; run > 1 && c < channels; ++c)
        visit(start(part, group) + c * run, run, [=](int64_t) { return first + c; });
    }
  }
};

template <class T>
void forward(const Sizes& sizes, Data data, const T* scale, const T* shift, int64_t begin,
             int64_t end) {
  const Sizes s = sizes;
  T* out = as<T>(data[0]);
  const T* x = as<T>(data[3]);
  for (int64_t group = begin; group < end; ++group) {
    auto mean_of = [&](auto f) {
      double total = 0;
      for (int64_t part = 0; part < s.outer; ++part)
        total +=
            sum(s.length(), [&, row = x + s.start(part, group)](int64_t i) { return f(row[i]); });
      return T(total / s.count());
    };
    const T mean = as<T>(data[1])[group] = s.centered ? mean_of([](T value) { return value; }) : 0;
    const T variance = as<T>(data[2])[group] =
        mean_of([=](T value) { return (value - mean) * (value - mean); });
    const T factor = 1 / std::sqrt(variance + T(s.eps));
    s.stretches(group, [&](int64_t at, int64_t n, auto channel) {
#pragma omp simd
      for (int64_t i = 0; i < n; ++i)
        out[at + i] = (x[at + i] - mean) * factor * scale[channel(i)] + shift[channel(i)];
    });
  }
}

// Adds one group's share to the gradients of the scale and the shift.
template <class T>
void backward(const Sizes& sizes, Data data, const T* scale, T* scale_grad, T* shift_grad,
              int64_t group) {
  const Sizes s = sizes;
  T* out = as<T>(data[0]);
  const T *grad = as<T>(data[3]), *x = as<T>(data[4]), mean = as<T>(data[5])[group];
  const T factor = 1 / std::sqrt(as<T>(data[6])[group] + T(s.eps));
  double total = 0, moment = 0;
  s.stretches(group, [&](int64_t at, int64_t n, auto channel) {
    auto plain = [&](int64_t i) { return grad[at + i]; };
    auto weighted = [&](int64_t i) { return grad[at + i] * ((x[at + i] - mean) * factor); };
    const int64_t c = channel(0);
    if (s.run > 1) {
      const T first = sum(n, plain), second = sum(n, weighted);
      shift_grad[c] += first, scale_grad[c] += second;
      total += first * scale[c], moment += second * scale[c];
      return;
    }
    total += sum(n, [&](int64_t i) { return plain(i) * scale[c + i]; });
    moment += sum(n, [&](int64_t i) { return weighted(i) * scale[c + i]; });
#pragma omp simd
    for (int64_t i = 0; i < n; ++i) shift_grad[c + i] += plain(i), scale_grad[c + i] += weighted(i);
  });
  const T offset = s.centered ? T(total / s.count()) : 0, slope = T(moment / s.count()) * factor;
  s.stretches(group, [&](int64_t at, int64_t n, auto channel) {
#pragma omp simd
    for (int64_t i = 0; i < n; ++i)
      out[at + i] =
          (grad[at + i] * scale[channel(i)] - offset - (x[at + i] - mean) * slope) * factor;
  });
}

// An optional operand, or as many copies of its default value.
template <class T>
struct OrDefault {
  OrDefault(std::byte* given, int64_t count, T value)
      : copies(given ? 0 : count, value), data(given ? as<T>(given) : copies.data()) {}
  std::vector<T> copies;
  const T* data;
};

template <class T>
Plan plan_forward(const Layout& x, Standardize settings) {
  return {"loop:standardize", [s = Sizes(x.shape, settings), loop = vectorised<forward<T>>(),
                               threads = threads_for(2 * x.numel())](Data data, const double*) {
            const int64_t count = s.groups * s.channels;
            const OrDefault<T> scale(data[4], count, 1), shift(data[5], count, 0);
            parallel_for(s.samples * s.groups, threads, [&](int64_t begin, int64_t end) {
              loop(s, data, scale.data, shift.data, begin, end);
            });
          }};
}

template <class T>
Plan plan_backward(const Layout& x, Standardize settings) {
  const Sizes s(x.shape, settings);
  // Blocks of samples have sums of their own, so the result is the same on any number of threads.
  const int64_t block = std::max<int64_t>(ceil_div(s.samples, 128), ceil_div(16, s.run));
  const int64_t blocks = ceil_div(s.samples, block), count = s.groups * s.channels;
  return {"loop:standardize_gradient",
          [=, loop = vectorised<backward<T>>(), threads = threads_for(3 * x.numel())](
              Data data, const double*) {
            const OrDefault<T> scale(data[7], count, 1);
            std::vector<T> sums(2 * blocks * count);
            parallel_for(blocks * s.groups, threads, [&](int64_t task, int64_t end) {
              for (; task < end; ++task) {
                const int64_t first = task / s.groups * block;
                T* own = &sums[task / s.groups * 2 * count];
                for (int64_t sample = first; sample < std::min(first + block, s.samples); ++sample)
                  loop(s, data, scale.data, own, own + count, sample * s.groups + task % s.groups);
              }
            });
            for (int64_t i = 1; i < blocks; ++i)
              for (int64_t c = 0; c < 2 * count; ++c) sums[c] += sums[i * 2 * count + c];
            for (int i : {0, 1})
              if (data[1 + i]) std::copy_n(&sums[i * count], count, as<T>(data[1 + i]));
          }};
}

}  // namespace

Plan standardize(const Layout& x, Standardize settings) {
  return (x.dtype == DType::Float32 ? plan_forward<float> : plan_forward<double>)(x, settings);
}

Plan standardize_gradient(const Layout& x, Standardize settings) {
  return (x.dtype == DType::Float32 ? plan_backward<float> : plan_backward<double>)(x, settings);
}

}  // namespace tinydnn::loops
