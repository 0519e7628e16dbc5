// The hidden weights are packed once, in panels of units. Each step then multiplies a part of the
// batch by some panels, and applies the cell to those units while they are in the cache. The order
// of each sum is fixed, so the bits do not depend on how the threads divide a step.
#include "loops/recurrent.h"

#include "loops/math.h"
#include "loops/tiles.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kGru = 3, kLstm = 4;

// Some rows of the batch and some hidden units.
struct Part {
  int64_t row, rows, unit, units;
};

struct Schedule : Sequence {
  Tiles<float> tiles = Tiles<float>::for_this_cpu();
  int64_t width = gates * hidden, panels = ceil_div(hidden, tiles.width);
  int threads = threads_for(steps * batch * width * (2 + hidden / 16));

  // The first row of the step that runs as number `i`.
  int64_t row_of(int64_t i) const { return (reverse ? steps - 1 - i : i) * batch; }

  // Packed panels take `width` rows each, whether they are transposed or not.
  Buffer packed(const auto& pack) const {
    Buffer buffer(panels * tiles.width * width * 4);
    parallel_for(panels, threads_for(hidden * width), [&](int64_t panel, int64_t end) {
      for (int64_t unit = panel * tiles.width; panel < end; ++panel, unit += tiles.width)
        pack(Matrix<float>{buffer.data<float>() + unit * width, tiles.width}, unit,
             std::min(tiles.width, hidden - unit));
    });
    return buffer;
  }

  // Calls `step(i, part)` for parts that cover each of `count` steps, one step after the other.
  void run(int64_t count, const auto& step) const {
    // Rows are independent, so threads that take whole rows never wait for each other. But each
    // then reads all the weights, which takes several rows to repay, and more if they are large.
    const int64_t fewest_rows = hidden * width <= 1 << 16 ? 4 : 24;
    if (batch >= fewest_rows * threads || threads_for(batch * width * hidden / 8) == 1)
      return parallel_for(batch, threads, [&](int64_t begin, int64_t end) {
        for (int64_t i = 0; i < count; ++i) step(i, Part{begin, end - begin, 0, hidden});
      });
    const int64_t across = std::min<int64_t>(panels, threads);
    const int64_t down = std::min(threads / across, batch);
    auto cut = [&](int64_t j) { return std::min(hidden, panels * j / across * tiles.width); };
    for (int64_t i = 0; i < count; ++i)
      parallel_for(across * down, threads, [&](int64_t task, int64_t end) {
        for (; task < end; ++task) {
          const int64_t x = task % across, y = task / across, row = batch * y / down;
          step(i, Part{row, batch * (y + 1) / down - row, cut(x), cut(x + 1) - cut(x)});
        }
      });
  }
};

// Calls `body(j)` for a part's units. The gates get a loop each: in one long loop, the CPU cannot
// overlap the latencies of successive vectors.
void each_unit(Part part, const auto& body) {
#pragma omp simd
  for (int64_t j = part.unit; j < part.unit + part.units; ++j) body(j);
}

void forward(const Schedule& s, const Recurrence& r, float* packed, int64_t step, Part part) {
  const int64_t n = s.hidden, now = s.row_of(step) + part.row;
  const int64_t before = step ? s.row_of(step - 1) + part.row : part.row;
  float *old_h = (step ? r.output : r.h) + before * n, *h = r.output + now * n;
  float *gates = r.gates + now * s.width, *inner = r.inner + now * n;
  for (int64_t unit = part.unit; unit < part.unit + part.units; unit += s.tiles.width)
    for (int64_t gate = 0; gate < s.gates; ++gate) {
      Matrix<float> sum{gates + gate * n + unit, s.width}, start = sum;
      if (s.gates == kGru && gate == 2) sum = {inner + unit, n}, start = {r.reset_bias + unit, 0};
      s.tiles.multiply(sum, start, {old_h, n},
                       {packed + unit * s.width + gate * n * s.tiles.width, s.tiles.width},
                       part.rows, std::min(s.tiles.width, n - unit), n);
    }

  auto sigmoid = [=](float* x) { each_unit(part, [=](int64_t j) { x[j] = math::sigmoid(x[j]); }); };
  for (int64_t i = 0; i < part.rows; ++i, gates += s.width, inner += n, old_h += n, h += n) {
    if (s.gates == kLstm) {
      float *admit = gates, *keep = admit + n, *candidate = keep + n, *emit = candidate + n;
      const float* old_c = (step ? r.inner : r.c) + (before + i) * n;
      for (float* gate : {admit, keep, emit}) sigmoid(gate);
      each_unit(part, [=](int64_t j) {
        candidate[j] = math::tanh(candidate[j]);
        inner[j] = keep[j] * old_c[j] + admit[j] * candidate[j];
      });
      each_unit(part, [=](int64_t j) { h[j] = emit[j] * math::tanh(inner[j]); });
    } else if (s.gates == kGru) {
      float *update = gates, *reset = update + n, *candidate = reset + n;
      for (float* gate : {update, reset}) sigmoid(gate);
      each_unit(part, [=](int64_t j) {
        candidate[j] = math::tanh(candidate[j] + reset[j] * inner[j]);
        h[j] = candidate[j] + update[j] * (old_h[j] - candidate[j]);
      });
    } else {
      each_unit(part, [=](int64_t j) { h[j] = math::tanh(gates[j]); });
    }
  }
}

// Adds what the later step passes back through the weights to `h_grad`, and then differentiates the
// cell, if there is one left. `h_grad` and `c_grad` carry the state's gradient from step to step.
void backward(const Schedule& s, const RecurrenceGradient& r, float* packed, int64_t done,
              Part part) {
  const int64_t n = s.hidden, step = s.steps - 1 - done;
  for (int64_t unit = part.unit; done && unit < part.unit + part.units; unit += s.tiles.width) {
    const Matrix<float> sum{r.h_grad + part.row * n + unit, n};
    s.tiles.multiply(sum, s.gates == kGru ? sum : Matrix<float>{},
                     {r.from_state + (s.row_of(step + 1) + part.row) * s.width, s.width},
                     {packed + unit * s.width, s.tiles.width}, part.rows,
                     std::min(s.tiles.width, n - unit), s.width);
  }
  if (step < 0) return;

  for (int64_t row = part.row; row < part.row + part.rows; ++row) {
    const int64_t now = s.row_of(step) + row, before = step ? s.row_of(step - 1) + row : row;
    const float *gates = r.gates + now * s.width, *inner = r.inner + now * n;
    const float *old_h = (step ? r.output : r.h) + before * n, *dy = r.output_grad + now * n;
    const float* later = (done ? r.h_grad : r.last_h_grad) + row * n;
    float *out = r.from_input + now * s.width, *previous = r.previous + now * n;
    each_unit(part, [=](int64_t j) { previous[j] = old_h[j]; });
    if (s.gates == kLstm) {
      const float* old_c = (step ? r.inner : r.c) + before * n;
      const float* later_c = (done ? r.c_grad : r.last_c_grad) + row * n;
      float* c_grad = r.c_grad + row * n;
      each_unit(part, [=](int64_t j) { out[j] = math::tanh(inner[j]); });
      each_unit(part, [=](int64_t j) {
        const float admit = gates[j], keep = gates[n + j], candidate = gates[2 * n + j];
        const float emit = gates[3 * n + j], shown = out[j], dh = dy[j] + later[j];
        const float dc = later_c[j] + dh * emit * (1 - shown * shown);
        out[j] = dc * candidate * (1 - admit) * admit;
        out[n + j] = dc * old_c[j] * (1 - keep) * keep;
        out[2 * n + j] = dc * admit * (1 - candidate * candidate);
        out[3 * n + j] = dh * shown * (1 - emit) * emit;
        c_grad[j] = dc * keep;
      });
    } else if (s.gates == kGru) {
      float *state = r.from_state + now * s.width, *h_grad = r.h_grad + row * n;
      each_unit(part, [=](int64_t j) {
        const float update = gates[j], reset = gates[n + j], candidate = gates[2 * n + j];
        const float dh = dy[j] + later[j];
        const float slope = dh * (1 - update) * (1 - candidate * candidate);
        out[j] = state[j] = dh * (old_h[j] - candidate) * (1 - update) * update;
        out[n + j] = state[n + j] = slope * inner[j] * (1 - reset) * reset;
        out[2 * n + j] = slope, state[2 * n + j] = slope * reset;
        h_grad[j] = dh * update;
      });
    } else {
      const float* h = r.output + now * n;
      each_unit(part, [=](int64_t j) { out[j] = (dy[j] + later[j]) * (1 - h[j] * h[j]); });
    }
  }
}

}  // namespace

std::function<void(const Recurrence&)> recurrence(const Sequence& sequence) {
  return [s = Schedule{sequence}, step = vectorised<forward>()](const Recurrence& r) {
    const int64_t n = s.hidden, last = s.row_of(s.steps - 1) * n;
    const Buffer packed = s.packed([&](Matrix<float> to, int64_t unit, int64_t units) {
      for (int64_t gate = 0; gate < s.gates; ++gate)
        s.tiles.pack(to.from(gate * n, 0), {r.weight + (gate * n + unit) * n, 1, n}, n, units);
    });
    s.run(s.steps, [&](int64_t i, Part part) { step(s, r, packed.data<float>(), i, part); });
    std::copy_n(r.output + last, s.batch * n, r.last_h);
    if (s.gates == kLstm) std::copy_n(r.inner + last, s.batch * n, r.last_c);
  };
}

std::function<void(const RecurrenceGradient&)> recurrence_gradient(const Sequence& sequence) {
  return [s = Schedule{sequence}, step = vectorised<backward>()](const RecurrenceGradient& r) {
    const Buffer packed = s.packed([&](Matrix<float> to, int64_t unit, int64_t units) {
      s.tiles.pack(to, {r.weight + unit, s.hidden}, s.width, units);
    });
    s.run(s.steps + 1, [&](int64_t i, Part part) { step(s, r, packed.data<float>(), i, part); });
  };
}

}  // namespace tinydnn::loops
