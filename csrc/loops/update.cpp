// The arithmetic of the optimizers, in PyTorch's order of operations.
#include "loops/update.h"

#include <cmath>
#include <span>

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
    if constexpr (kIsHalf<T>) {
      const float precise = master[i], seen = cast<float>(values[i]);
      return cast<float>(cast<T>(precise)) == seen ? precise : seen;
    } else {
      return values[i];
    }
  }
  void set(int64_t i, Compute<T> value) const {
    if constexpr (kIsHalf<T>) master[i] = value;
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

// Updates `n` elements from `first` on, with the gradient's elements from its start.
template <class T, class Grad, Method M, bool Centered, bool Momentum>
void adaptive_run(Data data, const double* scalars, double rate, const Grad* grad, int64_t first,
                  int64_t n) {
  using Real = Compute<T>;
  const Weights<T> weights(data);
  Real *one = as<Real>(data[2]), *two = as<Real>(data[3]), *three = as<Real>(data[4]);
  const Real lr = Real(rate), eps = Real(scalars[1]), decay = Real(scalars[2]);
  const Real sign = scalars[3] ? -1 : 1, kept = Real(scalars[4]), fresh = Real(1 - scalars[4]);
  const Real kept2 = Real(scalars[5]), fresh2 = Real(1 - scalars[5]);
#pragma omp simd
  for (int64_t i = first; i < first + n; ++i) {
    const Real weight = weights.get(i);
    const Real g = sign * cast<Real>(grad[i - first]) + (decay != 0 ? decay * weight : 0);
    Real step;
    if constexpr (M == Method::Adadelta) {
      const Real square = one[i] = kept * one[i] + fresh * g * g;
      step = std::sqrt((two[i] + eps) / (square + eps)) * g;
      two[i] = kept * two[i] + fresh * step * step;
    } else if constexpr (M == Method::Adagrad) {
      step = g / (std::sqrt(one[i] += g * g) + eps);
    } else if constexpr (M == Method::RMSprop) {
      Real square = one[i] = kept * one[i] + fresh * g * g;
      if constexpr (Centered) {
        const Real mean = two[i] = kept * two[i] + fresh * g;
        square -= mean * mean;
      }
      step = g / (std::sqrt(square) + eps);
      if constexpr (Momentum) step = three[i] = kept2 * three[i] + step;
    } else {
      const Real mean = one[i] = kept * one[i] + fresh * g;
      step = mean / (std::sqrt(two[i] = kept2 * two[i] + fresh2 * g * g) + eps);
    }
    weights.set(i, weight - lr * step);
  }
}

template <class T, class Grad>
auto adaptive_loop(Method method, bool centered, bool momentum) {
  using enum Method;
  if (method == Adadelta) return vectorised<adaptive_run<T, Grad, Adadelta, false, false>>();
  if (method == Adagrad) return vectorised<adaptive_run<T, Grad, Adagrad, false, false>>();
  if (method == SparseAdam) return vectorised<adaptive_run<T, Grad, SparseAdam, false, false>>();
  if (centered && momentum) return vectorised<adaptive_run<T, Grad, RMSprop, true, true>>();
  if (centered) return vectorised<adaptive_run<T, Grad, RMSprop, true, false>>();
  if (momentum) return vectorised<adaptive_run<T, Grad, RMSprop, false, true>>();
  return vectorised<adaptive_run<T, Grad, RMSprop, false, false>>();
}

// Counts the step, and returns the learning rate after the method's own decay or correction.
double next_rate(Method method, Data data, const double* scalars) {
  const double steps = ++*as<float>(data[5]), lr = scalars[0];
  if (method == Method::Adagrad) return lr / (1 + (steps - 1) * scalars[4]);
  if (method != Method::SparseAdam) return lr;
  return lr * std::sqrt(1 - std::pow(scalars[5], steps)) / (1 - std::pow(scalars[4], steps));
}

template <class T>
void add_row(Compute<T>* __restrict sum, const T* row, int64_t n) {
  for (int64_t i = 0; i < n; ++i) sum[i] += cast<Compute<T>>(row[i]);
}

// The positions of equal keys, as a list for each distinct key.
struct Groups {
  std::vector<int64_t> firsts, next;  // `next` is -1 at the end of a list

  Groups(const int64_t* keys, int64_t count) : next(count, -1) {
    const int bits = std::bit_width(uint64_t(count)) + 1;
    std::vector<int64_t> last(size_t(1) << bits, -1);  // a hash table of each list's end
    for (int64_t i = 0; i < count; ++i) {
      size_t slot = uint64_t(keys[i]) * 0x9e3779b97f4a7c15 >> (64 - bits);
      while (last[slot] >= 0 && keys[last[slot]] != keys[i]) slot = (slot + 1) & (last.size() - 1);
      last[slot] < 0 ? firsts.push_back(i) : void(next[last[slot]] = i);
      last[slot] = i;
    }
  }
};

template <class T>
Plan adaptive_rows(Method method, const Lookup& lookup) {
  using Real = Compute<T>;
  const int64_t length = lookup.strides[0];
  const int threads = threads_for(4 * lookup.count * length);
  return {"loop:adaptive_rows", [=](Data data, const double* scalars) {
            const Buffer buffer = lookup.offsets(data + 7);
            const int64_t* offsets = buffer.data<int64_t>();
            const Groups groups(offsets, lookup.count);
            const double rate = next_rate(method, data, scalars);
            const auto update = adaptive_loop<T, Real>(method, data[3], data[4]);
            const auto add = vectorised<add_row<T>>();
            parallel_for(std::ssize(groups.firsts), threads, [&](int64_t begin, int64_t end) {
              constexpr int64_t kAhead = 6;
              std::vector<Real> sum(length);
              for (int64_t k = begin; k < end; ++k) {
                const int64_t ahead = offsets[groups.firsts[std::min(k + kAhead, end - 1)]];
                prefetch_row(as<T>(data[0]) + ahead, length * sizeof(T));
                for (std::byte* state : std::span(data + 1, 4))
                  if (state) prefetch_row(as<Real>(state) + ahead, length * sizeof(Real));
                std::ranges::fill(sum, 0);
                for (int64_t i = groups.firsts[k]; i >= 0; i = groups.next[i])
                  add(sum.data(), as<T>(data[6]) + i * length, length);
                update(data, scalars, rate, sum.data(), offsets[groups.firsts[k]], length);
              }
            });
          }};
}

}  // namespace

Plan adaptive(Method method, int64_t count, DType dtype, const Lookup* lookup) {
  return with_float_type(dtype, [&]<class T>() -> Plan {
    if (lookup) return adaptive_rows<T>(method, *lookup);
    return {"loop:adaptive",
            [=, threads = threads_for(3 * count)](Data data, const double* scalars) {
              const double rate = next_rate(method, data, scalars);
              const auto update = adaptive_loop<T, T>(method, data[3], data[4]);
              parallel_for(count, threads, [&](int64_t begin, int64_t end) {
                update(data, scalars, rate, as<T>(data[6]) + begin, begin, end - begin);
              });
            }};
  });
}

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
