// The arithmetic of SGD and Adam, in PyTorch's order of operations.
#include "loops/update.h"

#include <cmath>

#include "loops/math.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

// A parameter at full precision. A bf16 weight cannot take a step below 1/256 of itself, so steps
// go to an f32 master copy. Where other code has written to the parameter, the master copy is
// refreshed from it.
template <class T>
struct Weights {
  T* values;
  float* master;

  explicit Weights(Data data) : values(as<T>(data[0])), master(as<float>(data[1])) {}

  Compute<T> get(int64_t i) const {
    if constexpr (std::is_same_v<T, bf16>) {
      const float precise = master[i], seen = cast<float>(values[i]);
      return cast<float>(cast<bf16>(precise)) == seen ? precise : seen;
    } else {
      return values[i];
    }
  }
  void set(int64_t i, Compute<T> value) const {
    if constexpr (std::is_same_v<T, bf16>) master[i] = value;
    values[i] = cast<T>(value);
  }
};

template <class T, bool Momentum>
void sgd_range(Data data, const double* scalars, int64_t begin, int64_t end) {
  using Real = Compute<T>;
  const Weights<T> weights(data);
  Real* buffer = as<Real>(data[2]);
  const T* grad = as<T>(data[3]);
  const Real lr = Real(scalars[0]), momentum = Real(scalars[1]), fresh = Real(1 - scalars[2]);
  const Real decay = Real(scalars[3]), nesterov = Real(scalars[4]), sign = scalars[5] ? -1 : 1;
#pragma omp simd
  for (int64_t i = begin; i < end; ++i) {
    const Real weight = weights.get(i);
    Real g = sign * cast<Real>(grad[i]) + (decay != 0 ? decay * weight : 0);
    if constexpr (Momentum) {
      const Real velocity = buffer[i] = momentum * buffer[i] + fresh * g;
      g = nesterov != 0 ? g + momentum * velocity : velocity;
    }
    weights.set(i, weight - lr * g);
  }
}

template <class T>
void sgd_row(Weights<T> weights, int64_t first, const T* grad, int64_t n, Compute<T> lr) {
#pragma omp simd
  for (int64_t i = 0; i < n; ++i)
    weights.set(first + i, weights.get(first + i) - lr * cast<Compute<T>>(grad[i]));
}

struct AdamStep {
  double size, beta1, beta2, correction2, eps, decay, shrink, sign;
};

template <class T, bool Amsgrad>
void adam_range(Data data, const AdamStep& step, int64_t begin, int64_t end) {
  using Real = Compute<T>;
  const Weights<T> weights(data);
  Real *mean = as<Real>(data[2]), *square = as<Real>(data[3]), *peak = as<Real>(data[4]);
  const T* grad = as<T>(data[6]);
  const Real size = Real(step.size), fresh1 = Real(1 - step.beta1), beta2 = Real(step.beta2);
  const Real fresh2 = Real(1 - step.beta2), correction2 = Real(step.correction2);
  const Real eps = Real(step.eps), decay = Real(step.decay), shrink = Real(step.shrink);
  const Real sign = Real(step.sign);
#pragma omp simd
  for (int64_t i = begin; i < end; ++i) {
    const Real weight = weights.get(i);
    const Real g = sign * cast<Real>(grad[i]) + (decay != 0 ? decay * weight : 0);
    const Real m = mean[i] = mean[i] + fresh1 * (g - mean[i]);
    Real v = square[i] = beta2 * square[i] + fresh2 * g * g;
    if constexpr (Amsgrad) v = peak[i] = math::max(peak[i], v);
    weights.set(i, weight * shrink - size * m / (std::sqrt(v) * correction2 + eps));
  }
}

}  // namespace

Plan sgd(int64_t count, DType dtype) {
  return with_float_type(dtype, [&]<class T>() -> Plan {
    const auto plain = vectorised<sgd_range<T, false>>(), heavy = vectorised<sgd_range<T, true>>();
    return {"loop:sgd", [=, threads = threads_for(count)](Data data, const double* scalars) {
              parallel_for(count, threads, [&](int64_t begin, int64_t end) {
                (data[2] ? heavy : plain)(data, scalars, begin, end);
              });
            }};
  });
}

Plan sparse_sgd(const Lookup& lookup, int64_t row_length, DType dtype) {
  const int threads = threads_for(2 * lookup.count * row_length);
  return with_float_type(dtype, [&]<class T>() -> Plan {
    const auto update = vectorised<sgd_row<T>>();
    return {"loop:sparse_sgd", [=](Data data, const double* scalars) {
              const Buffer buffer = lookup.offsets(data + 3);
              const int64_t* offsets = buffer.data<int64_t>();
              const Weights<T> weights(data);
              Ownership(offsets, lookup.count, threads)
                  .for_each(
                      [&](int64_t i) {
                        prefetch_row(weights.values + offsets[i], row_length * sizeof(T));
                        prefetch_row(as<T>(data[2]) + i * row_length, row_length * sizeof(T));
                        if (weights.master)
                          prefetch_row(weights.master + offsets[i], row_length * 4);
                      },
                      [&](int64_t i) {
                        update(weights, offsets[i], as<T>(data[2]) + i * row_length, row_length,
                               Compute<T>(scalars[0]));
                      });
            }};
  });
}

Plan adam(int64_t count, DType dtype) {
  return with_float_type(dtype, [&]<class T>() -> Plan {
    const auto plain = vectorised<adam_range<T, false>>();
    const auto amsgrad = vectorised<adam_range<T, true>>();
    return {"loop:adam", [=, threads = threads_for(3 * count)](Data data, const double* scalars) {
              const double steps = ++*as<float>(data[5]);
              const double lr = scalars[0], beta1 = scalars[1], beta2 = scalars[2];
              const bool decoupled = scalars[5];
              const AdamStep step{.size = lr / (1 - std::pow(beta1, steps)),
                                  .beta1 = beta1,
                                  .beta2 = beta2,
                                  .correction2 = 1 / std::sqrt(1 - std::pow(beta2, steps)),
                                  .eps = scalars[3],
                                  .decay = decoupled ? 0 : scalars[4],
                                  .shrink = decoupled ? 1 - lr * scalars[4] : 1,
                                  .sign = scalars[6] ? -1. : 1.};
              parallel_for(count, threads, [&](int64_t begin, int64_t end) {
                (data[4] ? amsgrad : plain)(data, step, begin, end);
              });
            }};
  });
}

}  // namespace tinydnn::loops
