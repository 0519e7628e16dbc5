// Rows go in groups, so that exponentials run on full vectors even when a row is two classes.
#include "loops/softmax.h"

#include "core/threads.h"
#include "loops/fold.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kGroupElements = 2048;

int64_t group_rows(Rows rows) {
  return std::max<int64_t>(kGroupElements / std::max<int64_t>(rows.length, 1), 1);
}

// Calls `group(first_row, rows)` over all rows.
template <class Group>
void for_groups(Rows rows, int threads, const Group& group) {
  const int64_t step = group_rows(rows);
  parallel_for(rows.count, threads, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += step)
      group(row, Rows{std::min(step, end - row), rows.length});
  });
}

template <class T>
void exponentiate(T* out, const T* in, int64_t n) {
  INDEPENDENT_ITERATIONS
  for (int64_t i = 0; i < n; ++i) out[i] = math::exp(in[i]);
}

template <class T>
void softmax_group(T* __restrict out, const T* in, Rows rows, bool log) {
  const int64_t n = rows.length;
  T largest[kGroupElements], totals[kGroupElements];
  // The maximum may lose a NaN, which reaches the total all the same.
  const auto larger = [](T a, T b) { return a > b ? a : b; };
  for (int64_t row = 0; row < rows.count; ++row) {
    const T top = largest[row] = fold(n, larger, [&](int64_t i) { return in[row * n + i]; });
    for (int64_t i = row * n; i < (row + 1) * n; ++i) out[i] = in[i] - top;
  }
  for (int64_t i = 0; i < rows.count * n; ++i) out[i] = math::exp_to_one(out[i]);
  for (int64_t row = 0; row < rows.count; ++row)
    totals[row] = sum(n, [&](int64_t i) { return out[row * n + i]; });
  for (int64_t row = 0; row < rows.count; ++row)
    totals[row] = log ? math::log(totals[row]) : 1 / totals[row];
  for (int64_t row = 0; row < rows.count; ++row) {
    const T top = largest[row], total = totals[row];
    if (log)
      for (int64_t i = row * n; i < (row + 1) * n; ++i) out[i] = (in[i] - top) - total;
    else
      for (int64_t i = row * n; i < (row + 1) * n; ++i) out[i] *= total;
  }
}

template <class T>
void softmax_backward_group(T* __restrict out, const T* grad, const T* y, Rows rows, bool log) {
  const int64_t n = rows.length;
  if (log) exponentiate(out, y, rows.count * n);
  for (int64_t row = 0; row < rows.count; ++row, out += n, grad += n, y += n) {
    if (log) {
      const T total = sum(n, [&](int64_t i) { return grad[i]; });
      for (int64_t i = 0; i < n; ++i) out[i] = grad[i] - out[i] * total;
    } else {
      const T total = sum(n, [&](int64_t i) { return grad[i] * y[i]; });
      for (int64_t i = 0; i < n; ++i) out[i] = y[i] * (grad[i] - total);
    }
  }
}

// The operands that the loss and its gradient share.
template <class T>
struct Targets {
  const T* log_probs;
  const int64_t* classes;
  const T* weights;
  int64_t length;
  ClassLoss loss;

  bool ignores(int64_t row) const { return classes[row] == loss.ignore_index; }
  T weight(int64_t label) const { return weights ? weights[label] : T(1); }
  int64_t label(int64_t row) const {
    const int64_t label = classes[row];
    if (label < 0 || label >= length)
      fail<IndexError>("cross_entropy", "target ", label, " is out of range for ", length,
                       " classes");
    return label;
  }
};

template <class T>
void nll_rows(T* out, T* divisor, const Targets<T>& targets, int64_t rows) {
  const int64_t n = targets.length;
  const double smoothing = targets.loss.smoothing;
  const LossReduction reduction = targets.loss.reduction;
  double total = 0, total_weight = 0;
  for (int64_t row = 0; row < rows; ++row) {
    double loss = 0;
    if (!targets.ignores(row)) {
      const int64_t label = targets.label(row);
      const T* y = targets.log_probs + row * n;
      total_weight += targets.weight(label);
      loss = -(1 - smoothing) * targets.weight(label) * y[label];
      if (smoothing > 0)
        loss -= smoothing / double(n) * sum(n, [&](int64_t i) { return targets.weight(i) * y[i]; });
    }
    total += loss;
    if (reduction == LossReduction::None) out[row] = T(loss);
  }
  *divisor = reduction == LossReduction::Mean ? T(total_weight) : T(1);
  if (reduction != LossReduction::None) *out = T(total / *divisor);
}

// With q the weighted, smoothed one-hot row, the gradient is softmax * sum(q) - q.
template <class T>
void cross_entropy_backward_group(T* __restrict out, const T* grad, T divisor,
                                  const Targets<T>& targets, int64_t first, int64_t rows) {
  const int64_t n = targets.length;
  const T spread = T(targets.loss.smoothing / double(n)), kept = T(1 - targets.loss.smoothing);
  const T spread_total =
      spread > 0 ? spread * sum(n, [&](int64_t i) { return targets.weight(i); }) : T(0);
  out += first * n;
  exponentiate(out, targets.log_probs + first * n, rows * n);
  for (int64_t row = first; row < first + rows; ++row, out += n) {
    if (targets.ignores(row)) {
      for (int64_t i = 0; i < n; ++i) out[i] *= 0;  // which keeps a NaN
      continue;
    }
    const int64_t label = targets.label(row);
    const T scale = grad[targets.loss.reduction == LossReduction::None ? row : 0] / divisor;
    const T hit = kept * targets.weight(label), factor = (hit + spread_total) * scale;
    for (int64_t i = 0; i < n; ++i) out[i] *= factor;
    if (spread > 0)
      for (int64_t i = 0; i < n; ++i) out[i] -= spread * scale * targets.weight(i);
    out[label] -= hit * scale;
  }
}

template <class Make>
Plan with_real_type(DType dtype, const Make& make) {
  return dtype == DType::Float32 ? make.template operator()<float>()
                                 : make.template operator()<double>();
}

int threads_for_rows(Rows rows) { return threads_for(3 * rows.count * rows.length); }

}  // namespace

Plan softmax(Rows rows, DType dtype, bool log) {
  return with_real_type(dtype, [&]<class T>() -> Plan {
    const auto loop = vectorised<softmax_group<T>>();
    return {"loop:softmax", [=, threads = threads_for_rows(rows)](Data data, const double*) {
              for_groups(rows, threads, [&](int64_t first, Rows group) {
                const int64_t at = first * rows.length;
                loop(as<T>(data[0]) + at, as<T>(data[1]) + at, group, log);
              });
            }};
  });
}

Plan softmax_backward(Rows rows, DType dtype, bool log) {
  return with_real_type(dtype, [&]<class T>() -> Plan {
    const auto loop = vectorised<softmax_backward_group<T>>();
    return {"loop:softmax_backward",
            [=, threads = threads_for_rows(rows)](Data data, const double*) {
              for_groups(rows, threads, [&](int64_t first, Rows group) {
                const int64_t at = first * rows.length;
                loop(as<T>(data[0]) + at, as<T>(data[1]) + at, as<T>(data[2]) + at, group, log);
              });
            }};
  });
}

Plan nll_loss(Rows rows, DType dtype, ClassLoss loss) {
  return with_real_type(dtype, [&]<class T>() -> Plan {
    return {"loop:nll_loss", [=, loop = vectorised<nll_rows<T>>()](Data data, const double*) {
              loop(as<T>(data[0]), as<T>(data[1]),
                   {as<T>(data[2]), as<int64_t>(data[3]), as<T>(data[4]), rows.length, loss},
                   rows.count);
            }};
  });
}

Plan cross_entropy_backward(Rows rows, DType dtype, ClassLoss loss) {
  return with_real_type(dtype, [&]<class T>() -> Plan {
    const auto loop = vectorised<cross_entropy_backward_group<T>>();
    return {"loop:cross_entropy_backward",
            [=, threads = threads_for_rows(rows)](Data data, const double*) {
              const Targets<T> targets{as<T>(data[3]), as<int64_t>(data[4]), as<T>(data[5]),
                                       rows.length, loss};
              for_groups(rows, threads, [&](int64_t first, Rows group) {
                loop(as<T>(data[0]), as<T>(data[1]), *as<T>(data[2]), targets, first, group.count);
              });
            }};
  });
}

}  // namespace tinydnn::loops
