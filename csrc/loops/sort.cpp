// Sorting and searching, on the standard library's algorithms.
#include "loops/sort.h"

#include "core/threads.h"

namespace tinydnn::loops {
namespace {

// A strict order even with NaN, which comes last.
template <class T>
bool before(T a, T b) {
  return a < b || (b != b && a == a);
}

}  // namespace

Plan argsort(int64_t rows, int64_t length, int64_t count, DType dtype, bool descending) {
  return with_compute_type(dtype, [&]<class T>() -> Plan {
    using Item = std::pair<T, int64_t>;
    auto order = [descending](const Item& a, const Item& b) {
      if (before(a.first, b.first)) return !descending;
      return before(b.first, a.first) ? descending : a.second < b.second;
    };
    return {"loop:sort", [=, threads = threads_for(16 * rows * length)](Data data, const double*) {
              parallel_for(rows, threads, [&](int64_t begin, int64_t end) {
                std::vector<Item> items(length);
                for (int64_t row = begin; row < end; ++row) {
                  for (int64_t i = 0; i < length; ++i)
                    items[i] = {as<T>(data[1])[row * length + i], i};
                  if (count < length / 4)
                    std::partial_sort(items.begin(), items.begin() + count, items.end(), order);
                  else
                    std::sort(items.begin(), items.end(), order);
                  for (int64_t i = 0; i < count; ++i)
                    as<int64_t>(data[0])[row * count + i] = items[i].second;
                }
              });
            }};
  });
}

Plan searchsorted(int64_t rows, int64_t length, int64_t count, DType dtype, bool right) {
  return with_compute_type(dtype, [&]<class T>() -> Plan {
    return {"loop:search", [=, threads = threads_for(32 * rows * count)](Data data, const double*) {
              parallel_for(rows * count, threads, [&](int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i) {
                  const T *first = as<T>(data[1]) + i / count * length, value = as<T>(data[2])[i];
                  const T* place = right
                                       ? std::upper_bound(first, first + length, value, before<T>)
                                       : std::lower_bound(first, first + length, value, before<T>);
                  as<int64_t>(data[0])[i] = place - first;
                }
              });
            }};
  });
}

}  // namespace tinydnn::loops
