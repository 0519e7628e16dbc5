// Each head is a task, and processes its queries a block at a time. A block's scores are stored
// with one row per key, so softmax handles one query per vector lane, and memory grows only with
// the number of keys.
#include "loops/attention.h"

#include "loops/dropout.h"
#include "loops/fold.h"
#include "loops/odometer.h"
#include "loops/tasks.h"
#include "loops/tiles.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kLanes = 16;  // queries that go through softmax together
constexpr float kBlocked = -math::infinity<float>;

using Floats = Matrix<float>;

template <class To, class From>
void convert(Matrix<To> to, Matrix<From> from, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    To* target = &to(i, 0);
    const From* source = &from(i, 0);
    if (to.column == 1 && from.column == 1) {
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) target[j] = cast<To>(source[j]);
    } else {
      for (int64_t j = 0; j < columns; ++j)
        target[j * to.column] = cast<To>(source[j * from.column]);
    }
  }
}

// Whether no dot product of two such stretches can be NaN or infinite.
bool is_tame(const float* x, int64_t n) {
  return fold(n, Add{}, [&](int64_t i) { return x[i] * x[i]; }) < 1e30f;
}

// The scores of kLanes queries.
struct Strip {
  int64_t keys, pitch;
  int64_t live;      // keys past these are known to weigh nothing
  int64_t diagonal;  // the last key that the first query may see
  float scale;
  const DropoutMask<float>* dropout;  // or null
  uint32_t first, step;               // its numbers for the first weight, and from query to query

  template <class Visit>
  void each(int64_t begin, int64_t end, const Visit& visit) const {
    for (int64_t key = begin; key < end; ++key) {
      const int hidden = int(std::clamp<int64_t>(key - diagonal, 0, kLanes));
#pragma omp simd simdlen(kLanes)
      for (int lane = 0; lane < kLanes; ++lane) visit(key * pitch + lane, lane, lane < hidden);
    }
  }
};

// Calls `visit(place, lane, factor)` for each live weight, with dropout's factor.
void each_factor(const Strip& s, const auto& visit) {
  const DropoutMask<float> mask = *s.dropout;
  uint32_t numbers[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = s.first + lane * s.step;
  for (int64_t key = 0; key < s.live; ++key) {
#pragma omp simd simdlen(kLanes)
    for (int lane = 0; lane < kLanes; ++lane)
      visit(key * s.pitch + lane, lane, mask[numbers[lane] + uint32_t(key)]);
  }
}

// Turns scores into weights. `mask`, if there is one, has the same layout as the scores.
void weigh(float* x, float* mask, Strip s) {
  float top[kLanes], total[kLanes] = {}, sees[kLanes];
  std::fill_n(top, kLanes, kBlocked);
  std::fill_n(sees, kLanes, mask ? 0.f : 1.f);
  auto add = [&](int64_t at, int lane, float bias) {
    const float score = x[at] = x[at] * s.scale + bias;
    top[lane] = top[lane] > score ? top[lane] : score;  // a NaN reaches the total all the same
  };
  if (mask) {
    // A query whose keys are all masked gets zero weights, rather than NaN.
    s.each(0, s.live, [&](int64_t at, int lane, bool future) {
      sees[lane] = !future & (mask[at] != kBlocked) ? 1.f : sees[lane];
    });
    s.each(0, s.live, [&](int64_t at, int lane, bool future) {
      const float given = mask[at], bias = future ? kBlocked : given;
      add(at, lane, sees[lane] != 0 ? bias : 0.f);
    });
  } else {
    s.each(0, s.live,
           [&](int64_t at, int lane, bool future) { add(at, lane, future ? kBlocked : 0.f); });
  }
  s.each(0, s.live, [&](int64_t at, int lane, bool) {
    total[lane] += x[at] = math::exp_to_one(x[at] - top[lane]);
  });
  for (int lane = 0; lane < kLanes; ++lane) total[lane] = sees[lane] / total[lane];
  if (s.dropout)
    each_factor(s, [&](int64_t at, int lane, float factor) { x[at] *= total[lane] * factor; });
  else
    s.each(0, s.live, [&](int64_t at, int lane, bool) { x[at] *= total[lane]; });
  s.each(s.live, s.keys, [&](int64_t at, int, bool) { x[at] = 0; });
}

// Turns the gradient of the weights into that of the unscaled scores, and applies any dropout to
// the weights.
void weigh_backward(float* grad, float* weights, Strip s) {
  float total[kLanes] = {};
  if (s.dropout)
    each_factor(s, [&](int64_t at, int lane, float factor) {
      total[lane] += (grad[at] *= factor) * weights[at];
    });
  else
    s.each(0, s.live, [&](int64_t at, int lane, bool) { total[lane] += grad[at] * weights[at]; });
  s.each(0, s.keys, [&](int64_t at, int lane, bool) {
    grad[at] = weights[at] * (grad[at] - total[lane]) * s.scale;
  });
  if (s.dropout) each_factor(s, [&](int64_t at, int, float factor) { weights[at] *= factor; });
}

template <class T, bool Backward>
class Attention {
 public:
  Attention(const Layouts& operands, bool causal, double p) : causal_(causal), p_(p) {
    const int row = operands[0].rank() - 2;
    queries_ = operands[kQuery].shape[row], features_ = operands[kQuery].shape.back();
    keys_ = operands[kValue].shape[row], values_ = operands[kValue].shape.back();
    // Small blocks skip more of a causal mask; large ones pass over the keys less often.
    block_ = keys_ > 256 ? 4 * kLanes : 2 * kLanes;
    heads_.shape = {operands[0].shape.begin(), operands[0].shape.end() - 2};
    for (int i = 0; i < kCount; ++i)
      heads_.strides[i] = i != kSeed && operands[i].rank() ? operands[i].strides : Dims(row + 2, 0);
    threads_ = threads_for(heads_.count() * queries_ * keys_ * (4 + (features_ + values_) / 16));
  }

  void operator()(Data data, const double* scalars) const {
    balanced_for(
        heads_.count(), ceil_div(1 << 12, queries_ * keys_), threads_,
        [&](int64_t begin, int64_t end) {
          Room room;
          const Scratch scratch(lay_out(room, nullptr, data[kMask]) * int64_t(sizeof(float)));
          lay_out(room, scratch.data<float>(), data[kMask]);
          heads_.walk(begin, end, [&](const Offsets& offsets, const Dims&) {
            head(room, data, offsets, begin++, float(scalars[0]));
          });
        });
  }

 private:
  static constexpr int kQuery = Backward ? 3 : 1, kKey = kQuery + 1, kValue = kQuery + 2;
  static constexpr int kMask = kQuery + 3, kSeed = kQuery + 4, kGrad = kQuery + 5;
  static constexpr int kCount = kGrad + Backward;
  using Offsets = std::array<int64_t, kCount>;

  // One head's keys and values, and one block of the rest. `out` is the result or its gradient.
  struct Room {
    Floats k, v, q, out, turned, weights, mask, dk, dv, dweights;
  };

  // Returns how many floats it takes.
  int64_t lay_out(Room& room, float* memory, bool masked) const {
    int64_t used = 0;
    auto take = [&](int64_t rows, int64_t columns) {
      const Floats matrix{memory ? memory + used : nullptr, tiles_.padded(columns)};
      used += rows * matrix.row;
      return matrix;
    };
    room = {take(keys_, features_),
            take(keys_, values_),
            take(block_, features_),
            take(block_, values_),
            take(std::max(features_, values_), block_),
            take(keys_, block_),
            take(keys_ * masked, block_),
            take(keys_ * Backward, features_),
            take(keys_ * Backward, values_),
            take(keys_ * Backward, block_)};
    return used;
  }

  // Returns whether the values are tame, if that matters.
  bool read(Floats to, Matrix<T> from, int64_t rows, int64_t columns) const {
    if constexpr (std::is_same_v<T, float>) {
      tiles_.pack(to, from, rows, columns);
    } else {
      if (to.row != columns) std::fill_n(to.data, rows * to.row, 0.f);
      read_(to, from, rows, columns);
    }
    return causal_ && is_tame_(to.data, rows * to.row);
  }

  void head(const Room& room, Data data, const Offsets& offsets, int64_t number,
            float scale) const {
    auto operand = [&]<class Element = T>(int i) -> Matrix<Element> {
      const int row = heads_.shape.size();
      return {as<Element>(data[i]) + offsets[i], heads_.strides[i][row],
              heads_.strides[i][row + 1]};
    };
    const auto& [k, v, q, out, turned, weights, mask, dk, dv, dweights] = room;
    const Floats nothing{};
    const DropoutMask<float> dropout(data[kSeed] ? *as<uint64_t>(data[kSeed]) : 0, p_);
    bool tame = read(k, operand(kKey), keys_, features_);
    tame &= read(v, operand(kValue), keys_, values_);
    tame &= !data[kMask] && std::abs(scale) < 1e8f;
    if (Backward) std::fill(dk.data, dweights.data, 0.f);

    for (int64_t first = 0; first < queries_; first += block_) {
      const int64_t count = std::min(block_, queries_ - first);
      // NaN and infinity propagate even from masked future keys, so only blocks that cannot produce
      // them may skip those keys.
      bool skips = read(q, operand(kQuery).from(first, 0), count, features_) && tame;
      if constexpr (Backward) skips &= read(out, operand(kGrad).from(first, 0), count, values_);
      const int64_t keys = skips ? std::min(keys_, first + count) : keys_;

      // A row for each key, of its products with each of the block's rows.
      auto products = [&](Floats to, Floats all, Floats block, int64_t depth) {
        tiles_.pack(turned, block.transposed(), depth, count);
        tiles_.multiply(to, nothing, all, turned, keys, tiles_.padded(count), depth);
      };
      auto in_strips = [&](auto loop, Floats x, float* other, bool drops) {
        for (int64_t i = 0; i < count; i += kLanes)
          loop(x.data + i, other ? other + i : nullptr,
               {keys, block_, skips ? std::min(keys, first + i + kLanes) : keys,
                causal_ ? first + i : keys, scale, drops && data[kSeed] ? &dropout : nullptr,
                uint32_t((number * queries_ + first + i) * keys_), uint32_t(keys_)});
      };
      products(weights, k, q, features_);
      if (data[kMask])
        tiles_.pack(mask, operand.template operator()<float>(kMask).from(first, 0).transposed(),
                    keys, count);
      in_strips(weigh_, weights, data[kMask] ? mask.data : nullptr, !Backward);

      if constexpr (Backward) {
        products(dweights, v, out, values_);
        in_strips(weigh_backward_, dweights, weights.data, true);
        tiles_.multiply(dv, dv, weights, out, keys, values_, count);
        tiles_.multiply(dk, dk, dweights, q, keys, features_, count);
        mix(operand(0).from(first, 0), q, dweights, k, count, features_, keys);
      } else {
        mix(operand(0).from(first, 0), out, weights, v, count, values_, keys);
      }
    }
    if constexpr (Backward) {
      write_(operand(1), dk, keys_, features_);
      write_(operand(2), dv, keys_, values_);
    }
  }

  // Writes each query's weighted sum of `rows`, adding it up in `sums` a stretch of keys at a time.
  void mix(Matrix<T> to, Floats sums, Floats weights, Floats rows, int64_t count, int64_t columns,
           int64_t keys) const {
    constexpr int64_t kStretch = 128;
    for (int64_t key = 0; key < keys; key += kStretch)
      tiles_.multiply(sums, key ? sums : Floats{}, weights.from(key, 0).transposed(),
                      rows.from(key, 0), count, columns, std::min(kStretch, keys - key));
    write_(to, sums, count, columns);
  }

  bool causal_;
  double p_;
  int64_t queries_, keys_, features_, values_, block_;
  int threads_;
  Odometer<kCount> heads_;
  Tiles<float> tiles_ = Tiles<float>::for_this_cpu();
  decltype(&convert<float, T>) read_ = vectorised<convert<float, T>>();
  decltype(&convert<T, float>) write_ = vectorised<convert<T, float>>();
  decltype(&is_tame) is_tame_ = vectorised<is_tame>();
  decltype(&weigh) weigh_ = vectorised<weigh>(), weigh_backward_ = vectorised<weigh_backward>();
};

template <bool Backward>
Plan plan(const char* name, const Layouts& operands, bool causal, double p) {
  if (operands[0].dtype == DType::BFloat16)
    return {name, Attention<bf16, Backward>(operands, causal, p)};
  return {name, Attention<float, Backward>(operands, causal, p)};
}

}  // namespace

Plan attention(const Layouts& operands, bool causal, double p) {
  return plan<false>("loop:attention", operands, causal, p);
}

Plan attention_backward(const Layouts& operands, bool causal, double p) {
  return plan<true>("loop:attention_backward", operands, causal, p);
}

}  // namespace tinydnn::loops
