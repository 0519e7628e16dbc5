// The result is cut into strips of columns, and those into bands of rows. A thread goes down a
// strip, and keeps only the last few rows of each layer's input, in a ring. It computes a row when
// the next layer asks for it. So the only work that is done twice is at the edges of the strips,
// and where a thread starts. A pixel's value does not depend on which thread computes it.
#include "loops/bands.h"

#include <unistd.h>

#include "core/timeline.h"
#include "loops/band_layer.h"
#include "loops/formulas.h"
#include "loops/tasks.h"
#include "loops/tiles.h"

namespace tinydnn::loops::bands {
namespace {

enum Operand { kResult, kParameters, kResidual, kPieces };

constexpr int64_t kFewestColumns = 12;  // a row must repay reading the weights
constexpr double kMostWaste = 1.25;     // by work that is done twice, and by threads that idle

// In floats. Some virtual machines do not tell.
int64_t cache_size() {
  static const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return std::clamp<int64_t>(bytes, 512 << 10, 2 << 20) / 4;
}

// A layer, and the ring that holds its input.
struct Stage {
  Layer layer;
  Pair input;                   // its height and width
  int64_t weights;              // where its packed parameters start
  int64_t pitch = 0, rows = 0;  // of the ring, which has no rows if the pieces are read in place
  int64_t row_size = 0, start = 0;
};

// What a plan knows beforehand.
struct Schedule {
  std::vector<Stage> stages;
  Layout result;
  std::optional<Layout> residual;
  Layouts pieces;
  int64_t residual_start;
  bool residual_first;
  int64_t images = result.shape[0], height = result.shape[2], width = result.shape[3];
  int threads = 1;
  int64_t strip = 0, band = 0;  // the columns and the rows of a task
  int64_t rings_size = 0, scratch_size = 0, zeros = 0, packed_size = 0;

  int64_t strips() const { return ceil_div(width, strip); }
  int64_t bands() const { return ceil_div(height, band); }
  int64_t tasks() const { return images * strips() * bands(); }

  // Cuts the result into strips of about `columns`, and lays out the rings for them.
  void cut(int64_t columns) {
    const int64_t step = stages.back().layer.rows_at_once;
    strip = std::min(width, ceil_div(columns, step) * step);
    // Several tasks for each thread let a fast one help a slow one.
    band = std::clamp<int64_t>(images * strips() * height / (8 * threads), 1, height);
    band = ceil_div(band, step) * step;
    rings_size = 0, columns = strip;
    for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
      // Under a transposed layer, a strip may begin within a pixel of the input.
      const int64_t needed = stage->layer.needs(1, {0, columns}).size() + stage->layer.transposed;
      stage->row_size = odd_lines(needed * stage->pitch), stage->start = rings_size;
      rings_size += stage->rows * stage->row_size;
      columns = std::min(needed, stage->input[1]);
    }
  }

  // The time for a rectangle of the result, with all that it needs of the earlier layers.
  double cost(int64_t rows, int64_t columns) const {
    double total = 0;
    for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
      const Layer& layer = stage->layer;
      rows = ceil_div(rows, layer.rows_at_once) * layer.rows_at_once;
      total += double(rows * std::max(columns, kFewestColumns)) * layer.cost();
      rows = std::min(layer.needs(0, {0, rows}).size(), stage->input[0]);
      columns = std::min(layer.needs(1, {0, columns}).size(), stage->input[1]);
    }
    return total;
  }

  // The time of the busiest thread.
  double time() const {
    const int64_t own = ceil_div(tasks(), threads), rest = own % bands();
    return double(own / bands()) * cost(height, strip) + (rest ? cost(rest * band, strip) : 0);
  }
};

// Copies pixels into a ring, each of them `repeat` times. It writes `channels` of each, and up to
// a vector of zeros after them if there is `room`.
template <int N>
struct Gather {
  static void run(float* to, int64_t pitch, int64_t room, const float* from, const Layout& piece,
                  Range columns, int64_t repeat) {
    const int64_t channels = piece.shape[1], gap = piece.strides[1], step = piece.strides[3];
    const int64_t whole = channels / N * N, n = columns.size();
    int64_t left = repeat - columns.begin % repeat;
    from += columns.begin / repeat * step;
    if (gap != 1 && repeat == 1 && channels < N) {
      for (int64_t c = 0; c < channels; ++c)
#pragma GCC unroll 4
        for (int64_t x = 0; x < n; ++x) to[x * pitch + c] = from[x * step + c * gap];
      return;
    }
    for (int64_t x = 0; x < n; ++x, to += pitch) {
      if (gap == 1) {
        for (int64_t c = 0; c < whole; c += N) {
          Lanes<N>::store(to + c, Lanes<N>::load(from + c));
          asm("");  // or GCC calls memcpy, which is slow on so little
        }
        if (whole < channels) {
          typename Lanes<N>::Floats rest;
          Partial<float, 4 * N>::load(rest, from + whole, int(channels - whole));
          store_lanes<N>(to + whole, rest, room - whole);
        }
      } else {
        for (int64_t c = 0; c < channels; ++c) to[c] = from[c * gap];
      }
      if (--left == 0) left = repeat, from += step;
    }
  }
};

template <int N>
struct Add {
  static void run(float* to, int64_t pitch, const float* from, int64_t step, int64_t pixels,
                  int64_t channels) {
    using L = Lanes<N>;
    for (; pixels > 0; --pixels, to += pitch, from += step) {
      int64_t c = 0;
      for (; c + N <= channels; c += N) L::store(to + c, L::load(to + c) + L::load(from + c));
      if (c == channels) continue;
      typename L::Floats a, b;
      Partial<float, 4 * N>::load(a, to + c, int(channels - c));
      Partial<float, 4 * N>::load(b, from + c, int(channels - c));
      store_lanes<N>(to + c, a + b, channels - c);
    }
  }
};

// One thread's way down the strips.
class Walk {
 public:
  Walk(const Schedule& schedule, Data data, const float* packed)
      : s_(schedule),
        data_(data),
        packed_(packed),
        memory_((s_.rings_size + s_.scratch_size) * 4),
        rings_(s_.stages.size()) {}

  void run(int64_t task) {
    const int64_t strip = task / s_.bands() % s_.strips(), top = task % s_.bands() * s_.band;
    if (strip != strip_) enter(strip);
    if (top == 0 || task != next_task_)
      for (Ring& ring : rings_) ring.next = 0;
    image_ = task / s_.bands() / s_.strips(), next_task_ = task + 1;
    const int64_t step = s_.stages.back().layer.rows_at_once;
    for (int64_t y = top; y < std::min(top + s_.band, s_.height); y += step) finish(y);
  }

 private:
  struct Ring {
    Range columns;  // with the padding
    int64_t next;   // the first row that has not been written
  };

  void enter(int64_t strip) {
    strip_ = strip;
    Range wanted = columns_ = Range{strip * s_.strip, (strip + 1) * s_.strip}.within(s_.width);
    for (int i = last(); i >= 0; --i) {
      const Stage& stage = s_.stages[i];
      const Range all = rings_[i].columns = stage.layer.needs(1, wanted);
      wanted = all.within(stage.input[1]);
      for (int64_t y = 0; y < stage.rows; ++y) {
        // The pieces may leave a part of each pixel's last vector unwritten.
        const bool gaps = i == 0 && stage.pitch > stage.layer.channels;
        std::fill(row(i, y), pixel(i, y, gaps ? wanted.end : wanted.begin), 0.f);
        std::fill(pixel(i, y, wanted.end), pixel(i, y, all.end), 0.f);
      }
    }
  }

  int last() const { return int(rings_.size()) - 1; }
  float* row(int i, int64_t y) const {
    const Stage& stage = s_.stages[i];
    return memory_.data<float>() + stage.start + y % stage.rows * stage.row_size;
  }
  float* pixel(int i, int64_t y, int64_t x) const {
    return row(i, y) + (x - rings_[i].columns.begin) * s_.stages[i].pitch;
  }
  float* pixel(int operand, const Layout& x, int64_t y, int64_t column) const {
    return as<float>(data_[operand]) + image_ * x.strides[0] + y * x.strides[2] +
           column * x.strides[3];
  }

  // Makes sure that ring `i` holds `rows`.
  void fill(int i, Range rows) {
    const Stage& stage = s_.stages[i];
    const Range columns = rings_[i].columns.within(stage.input[1]);
    const int64_t step = i ? s_.stages[i - 1].layer.rows_at_once : 1;
    int64_t& y = rings_[i].next;
    for (y = std::max(y, rows.begin / step * step); y < rows.end; y += step) {
      float* first = pixel(i, y, columns.begin);
      if (i == 0) {
        gather(first, y, columns);
        continue;
      }
      const bool two = step == 2 && y + 1 < stage.input[0];
      const Target to{y,
                      columns,
                      {first, two ? pixel(i, y + 1, columns.begin) : nullptr},
                      stage.pitch,
                      stage.pitch};
      const Layer& layer = s_.stages[i - 1].layer;
      compute(i - 1, to);
      if (layer.finish.kind == Finish::None) activate(layer, to);
    }
  }

  void gather(float* to, int64_t y, Range columns) const {
    const Stage& stage = s_.stages[0];
    int64_t room = stage.pitch;
    for (int operand = kPieces; const Layout& piece : s_.pieces) {
      const int64_t channels = piece.shape[1], repeat = stage.input[1] / piece.shape[3];
      const float* from = pixel(operand++, piece, y / (stage.input[0] / piece.shape[2]), 0);
      if (piece.strides[3] == 1 && piece.strides[1] != 1 && repeat == 1 &&
          channels >= tiles_.lanes && tiles_.padded(channels) <= room)
        tiles_.pack({to, stage.pitch},
                    {const_cast<float*>(from) + columns.begin, 1, piece.strides[1]}, columns.size(),
                    channels);
      else
        for_this_cpu<Gather>()(to, stage.pitch, room, from, piece, columns, repeat);
      to += channels, room -= channels;
    }
  }

  void compute(int i, const Target& to) {
    const Stage& stage = s_.stages[i];
    const Layer& layer = stage.layer;
    if (!stage.rows) {
      SmallVector<Run, 16> runs;
      for (int operand = kPieces; const Layout& piece : s_.pieces)
        runs.push_back(
            {pixel(operand++, piece, to.y * layer.stride[0], to.columns.begin * layer.stride[1]),
             piece.strides[3] * layer.stride[1], piece.shape[1]});
      return layer.compute(to, {runs.begin(), runs.end()}, packed_ + stage.weights);
    }
    const Range needed = layer.needs(0, {to.y, to.y + layer.rows_at_once});
    fill(i, needed.within(stage.input[0]));
    SmallVector<const float*, 8> rows;
    for (int64_t y = needed.begin; y < needed.end; ++y)
      rows.push_back(y < 0 || y >= stage.input[0] ? packed_ + s_.zeros : row(i, y));
    layer.compute(to, {{rows.begin(), rows.end()}, stage.pitch}, packed_ + stage.weights,
                  memory_.data<float>() + s_.rings_size);
  }

  static void activate(const Layer& layer, const Target& to) {
    const int64_t pixels = to.columns.size(), at_once = to.pitch == to.filters ? pixels : 1;
    for (float* row : to.rows)
      for (int64_t x = 0; layer.activation && row && x < pixels; x += at_once) {
        const void* input = row + x * to.pitch;
        layer.activation->f32(at_once * to.filters, row + x * to.pitch, &input, layer.parameters);
      }
  }

  // Computes a row or two of the result.
  void finish(int64_t y) {
    const Layer& layer = s_.stages.back().layer;
    float* first = pixel(kResult, s_.result, y, columns_.begin);
    const bool two = layer.rows_at_once == 2 && y + 1 < s_.height;
    const Target to{y,
                    columns_,
                    {first, two ? first + s_.result.strides[2] : nullptr},
                    s_.result.strides[3],
                    layer.filters};
    compute(last(), to);
    if (layer.finish.kind == Finish::None && !s_.residual_first) activate(layer, to);
    for (int64_t i = 0; s_.residual && i <= two; ++i)
      for_this_cpu<Add>()(to.rows[i] + s_.residual_start, to.pitch,
                          pixel(kResidual, *s_.residual, y + i, columns_.begin),
                          s_.residual->strides[3], columns_.size(), s_.residual->shape[1]);
    if (s_.residual_first) activate(layer, to);
  }

  const Schedule& s_;
  Data data_;
  const float* packed_;
  Scratch memory_;
  std::vector<Ring> rings_;
  Tiles<float> tiles_ = Tiles<float>::for_this_cpu();
  Range columns_{};
  int64_t image_ = 0, strip_ = -1, next_task_ = -1;
};

// Adds the stages, if every layer has a loop and their weights stay in the cache together.
bool add_stages(Schedule& s, const Stack& stack) {
  int64_t channels = 0, weights = 0;
  bool in_place = true;
  for (const Layout& piece : s.pieces) {
    channels += piece.shape[1];
    in_place &= piece.strides[1] == 1 && Pair{piece.shape[2], piece.shape[3]} == stack.input;
  }
  for (Pair input = stack.input; const Convolution& convolution : stack.layers) {
    Stage stage{{convolution, channels}, input, s.packed_size};
    const Layer& layer = stage.layer;
    if (!layer.is_fit() || layer.result[1] < kFewestColumns) return false;
    const bool first = s.stages.empty();
    const bool tight = first && channels < layer.lanes && layer.method == Layer::Method::Direct;
    stage.pitch = tight ? channels : layer.padded(channels);
    // The layer before may write a row more than is asked for.
    if (!(first && in_place && layer.is_pointwise()))
      stage.rows = layer.needs(0, {0, layer.rows_at_once}).size() +
                   (first ? 0 : s.stages.back().layer.rows_at_once - 1);
    s.packed_size += odd_lines(layer.packed_size()), weights += layer.size_in_use();
    s.scratch_size = std::max(s.scratch_size, layer.scratch_size());
    channels = layer.filters, input = layer.result;
    s.stages.push_back(stage);
  }
  if (s.residual_first) s.stages.back().layer.finish = {};
  return weights <= cache_size() / 2;
}

// Chooses the strips with which the threads finish soonest, if any are good enough.
bool choose_strips(Schedule& s) {
  const double whole = double(s.images) * s.cost(s.height, s.width);
  s.threads = threads_for(int64_t(whole / 16));
  double best = kMostWaste * whole / s.threads;
  int64_t chosen = 0;
  for (int64_t strips = 1; strips <= ceil_div(s.width, kFewestColumns); ++strips) {
    s.cut(ceil_div(s.width, strips));
    // Longer rows are faster in ways that the estimate leaves out.
    if (s.rings_size <= cache_size() / 4 && s.time() < best)
      best = 0.97 * s.time(), chosen = s.strip;
  }
  if (chosen) s.cut(chosen);
  return chosen;
}

}  // namespace

std::optional<Plan> plan(const Stack& stack, const Layout& result, const Layout* residual,
                         std::span<const Layout> pieces) {
  Schedule s{{},
             result,
             residual ? std::optional(*residual) : std::nullopt,
             {pieces.begin(), pieces.end()},
             stack.residual_start,
             stack.residual_first};
  if ((!kArm && isa() < Isa::Avx2) || !add_stages(s, stack) || !choose_strips(s))
    return std::nullopt;
  // A row of zeros follows the weights. It stands for the padding above and below the images.
  s.zeros = s.packed_size;
  s.packed_size += std::ranges::max(s.stages, {}, &Stage::row_size).row_size;
  return Plan{"loop:bands", [s](Data data, Context context) {
                const bool keeps = context.kept && context.kept->operand == kParameters;
                Kept own, &kept = keeps ? *context.kept : own;
                if (!kept.buffer.data()) kept.buffer = Buffer(s.packed_size * 4);
                float* packed = kept.buffer.data<float>();
                if (!std::exchange(kept.valid, true)) {
                  static const std::string implementation = "loop:bands";
                  const Span span(Activity::Reorder, "reorder", implementation);
                  const float* given = as<float>(data[kParameters]);
                  for (const Stage& stage : s.stages) {
                    stage.layer.pack(packed + stage.weights, given);
                    given += stage.layer.given_size();
                  }
                  std::fill(packed + s.zeros, packed + s.packed_size, 0.f);
                }
                Tasks::run(s.tasks(), s.threads, [&](Tasks tasks) {
                  Walk walk(s, data, packed);
                  for (int64_t task; tasks.next(task);) walk.run(task);
                });
              }};
}

}  // namespace tinydnn::loops::bands
