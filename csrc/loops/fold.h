// Folding a dense row into one value, in a fixed order that vectorises.
#pragma once

#include <cstdint>

#include "loops/math.h"

namespace tinydnn::loops {

struct Add {
  template <class T>
  T operator()(T a, T b) const {
    return a + b;
  }
};
struct Multiply {
  template <class T>
  T operator()(T a, T b) const {
    return a * b;
  }
};
struct Larger {
  template <class T>
  T operator()(T a, T b) const {
    return math::max(a, b);
  }
};
struct Smaller {
  template <class T>
  T operator()(T a, T b) const {
    return math::min(a, b);
  }
};

namespace detail {

template <int Lanes, class T, class Combine, class Item>
T fold_lanes(const T (&wide)[2 * Lanes], int64_t i, int64_t n, Combine combine, const Item& item) {
  T lanes[Lanes];
#pragma omp simd
  for (int lane = 0; lane < Lanes; ++lane) lanes[lane] = combine(wide[lane], wide[Lanes + lane]);
  if (i + Lanes <= n) {
#pragma omp simd
    for (int lane = 0; lane < Lanes; ++lane) lanes[lane] = combine(lanes[lane], item(i + lane));
    i += Lanes;
  }
  if constexpr (Lanes == 1)
    return lanes[0];
  else
    return fold_lanes<Lanes / 2>(lanes, i, n, combine, item);
}

template <int Lanes, class Combine, class Item>
auto fold_wide(int64_t n, Combine combine, const Item& item) {
  decltype(item(0)) lanes[Lanes];
#pragma omp simd
  for (int lane = 0; lane < Lanes; ++lane) lanes[lane] = item(lane);
  int64_t i = Lanes;
  for (; i + Lanes <= n; i += Lanes) {
#pragma omp simd
    for (int lane = 0; lane < Lanes; ++lane) lanes[lane] = combine(lanes[lane], item(i + lane));
  }
  return fold_lanes<Lanes / 2>(lanes, i, n, combine, item);
}

}  // namespace detail

// Combines item(0) ... item(n - 1), for n >= 1.
template <class Combine, class Item>
auto fold(int64_t n, Combine combine, const Item& item) {
  if (n >= 64) return detail::fold_wide<32>(n, combine, item);
  if (n >= 16) return detail::fold_wide<16>(n, combine, item);
  auto result = item(0);
  for (int64_t i = 1; i < n; ++i) result = combine(result, item(i));
  return result;
}

// The sum of item(0) ... item(n - 1), in blocks, because one long float sum drifts.
template <class Item>
auto sum(int64_t n, const Item& item) {
  constexpr int64_t kBlock = 4096;
  using T = decltype(item(0));
  std::conditional_t<std::is_integral_v<T>, T, double> total = 0;
  for (int64_t first = 0; first < n; first += kBlock)
    total += fold(std::min(kBlock, n - first), Add{}, [&](int64_t i) { return item(first + i); });
  return T(total);
}

}  // namespace tinydnn::loops
