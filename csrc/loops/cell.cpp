// Row by row. Each function of the gates has a loop of its own, so that successive vectors overlap.
#include "loops/cell.h"

#include "core/threads.h"
#include "loops/math.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

void each(int64_t n, const auto& body) {
#pragma omp simd
  for (int64_t j = 0; j < n; ++j) body(j);
}

float* row_of(std::byte* data, int64_t row, int64_t width) {
  return data ? as<float>(data) + row * width : nullptr;
}

void gru(Data data, int64_t row, int64_t n, const float*) {
  float *h = row_of(data[0], row, n), *reset = row_of(data[2], row, 4 * n);
  float *update = reset + n, *candidate = update + n, *hidden = candidate + n;
  const float *a = row_of(data[3], row, 3 * n), *b = row_of(data[4], row, 3 * n);
  const float* old = row_of(data[5], row, n);
  each(2 * n, [=](int64_t j) { reset[j] = math::sigmoid(a[j] + b[j]); });
  each(n, [=](int64_t j) {
    hidden[j] = b[2 * n + j];
    candidate[j] = math::tanh(a[2 * n + j] + reset[j] * hidden[j]);
    h[j] = candidate[j] + update[j] * (old[j] - candidate[j]);
  });
}

void gru_gradient(Data data, int64_t row, int64_t n, const float* zeros) {
  float *da = row_of(data[0], row, 3 * n), *db = row_of(data[1], row, 3 * n);
  float* old_grad = row_of(data[2], row, n);
  const float *dh = data[3] ? row_of(data[3], row, n) : zeros, *old = row_of(data[6], row, n);
  const float *reset = row_of(data[5], row, 4 * n), *update = reset + n;
  const float *candidate = update + n, *hidden = candidate + n;
  each(n, [=](int64_t j) {
    const float r = reset[j], z = update[j], y = candidate[j];
    const float inner = dh[j] * (1 - z) * (1 - y * y);
    da[j] = db[j] = inner * hidden[j] * r * (1 - r);
    da[n + j] = db[n + j] = dh[j] * (old[j] - y) * z * (1 - z);
    da[2 * n + j] = inner, db[2 * n + j] = inner * r;
    old_grad[j] = dh[j] * z;
  });
}

void lstm(Data data, int64_t row, int64_t n, const float*) {
  float *h = row_of(data[0], row, n), *c = row_of(data[1], row, n);
  float *admit = row_of(data[2], row, 4 * n), *keep = admit + n, *candidate = keep + n;
  float* emit = candidate + n;
  const float *a = row_of(data[3], row, 4 * n), *b = row_of(data[4], row, 4 * n);
  const float* old = row_of(data[5], row, n);
  each(2 * n, [=](int64_t j) { admit[j] = math::sigmoid(a[j] + b[j]); });
  each(n, [=](int64_t j) { emit[j] = math::sigmoid(a[3 * n + j] + b[3 * n + j]); });
  each(n, [=](int64_t j) {
    candidate[j] = math::tanh(a[2 * n + j] + b[2 * n + j]);
    c[j] = keep[j] * old[j] + admit[j] * candidate[j];
  });
  each(n, [=](int64_t j) { h[j] = emit[j] * math::tanh(c[j]); });
}

void lstm_gradient(Data data, int64_t row, int64_t n, const float* zeros) {
  float *da = row_of(data[0], row, 4 * n), *old_grad = row_of(data[2], row, n);
  const float* dh = data[3] ? row_of(data[3], row, n) : zeros;
  const float *dc = data[4] ? row_of(data[4], row, n) : zeros, *old = row_of(data[6], row, n);
  const float* gates = row_of(data[5], row, 4 * n);
  each(n, [=](int64_t j) {
    const float i = gates[j], f = gates[n + j], g = gates[2 * n + j], o = gates[3 * n + j];
    const float squashed = math::tanh(f * old[j] + i * g);
    const float total = dc[j] + dh[j] * o * (1 - squashed * squashed);
    da[j] = total * g * i * (1 - i), da[n + j] = total * old[j] * f * (1 - f);
    da[2 * n + j] = total * i * (1 - g * g), da[3 * n + j] = dh[j] * squashed * o * (1 - o);
    old_grad[j] = total * f;
  });
}

Plan by_rows(const Layout& state, void (*run)(Data, int64_t, int64_t, const float*)) {
  const int64_t n = state.shape.back(), rows = state.numel() / n;
  return {"loop:cell", [=, threads = threads_for(8 * state.numel()), zeros = std::vector<float>(n)](
                           Data data, const double*) {
            parallel_for(rows, threads, [&](int64_t row, int64_t end) {
              for (; row < end; ++row) run(data, row, n, zeros.data());
            });
          }};
}

}  // namespace

Plan cell(const Layout& state, bool is_lstm) {
  return by_rows(state, is_lstm ? vectorised<lstm>() : vectorised<gru>());
}

Plan cell_gradient(const Layout& state, bool is_lstm) {
  return by_rows(state, is_lstm ? vectorised<lstm_gradient>() : vectorised<gru_gradient>());
}

}  // namespace tinydnn::loops
