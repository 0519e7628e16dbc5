// The cubic that resampling weighs its neighbours with, which is Keys's.
#pragma once

namespace tinydnn::loops {

// At a distance `x` of 0 to 2. `a` is the slope at 1.
template <class T>
T cubic(T x, T a = T(-0.75)) {
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

template <class T>
T cubic_slope(T x, T a = T(-0.75)) {
  return x <= 1 ? (3 * (a + 2) * x - 2 * (a + 3)) * x : (3 * a * x - 10 * a) * x + 8 * a;
}

}  // namespace tinydnn::loops
