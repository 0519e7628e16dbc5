// Sorting, selecting and searching without branches on the values, which no CPU can predict.
//
// Values become unsigned keys with the same order. An item is the leading bits of a key followed by
// its position, so items are distinct and sorting them is stable. Short rows count how many items
// are smaller than each one, and long rows take a radix sort. The few items whose leading bits tie
// are then put in order by their whole keys.
#include "loops/sort.h"

#include <array>
#include <cstring>
#include <utility>

#include "core/threads.h"
#include "loops/tiles.h"
#include "loops/vector.h"

namespace tinydnn::loops {
namespace {

template <class T>
using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
using Item = uint64_t;

constexpr int64_t kTiny = 6;  // up to this length, setting up vectors takes longer than the sort
constexpr int kShortBits = 7;
constexpr int64_t kShort = 1 << kShortBits;  // the longest row that is sorted by counting

template <class T>
Key<T> key_of(T x) {
  constexpr Key<T> sign = Key<T>(1) << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Key<T>>(x + 0);  // which turns -0.0 into 0.0
  if constexpr (std::is_integral_v<T>) return bits ^ sign;
  const auto negative = Key<T>(std::make_signed_t<Key<T>>(bits) >> (8 * sizeof(T) - 1));
  return x != x ? ~Key<T>(0) : bits ^ (negative | sign);
}

template <class T>
void make_keys(Key<T>* __restrict keys, const T* values, int64_t n, bool descending) {
  const Key<T> flip = descending ? ~Key<T>(0) : 0;
  for (int64_t i = 0; i < n; ++i) keys[i] = key_of(values[i]) ^ flip;
}

template <class K>
struct Range {
  K low, high;

  // How many low bits a key's distance from `low` must lose to fit in `bits`.
  int excess(int bits) const { return std::max(int(std::bit_width(high - low)) - bits, 0); }
};

template <class K>
Range<K> range_of(const K* keys, int64_t n) {
  K low = keys[0], high = low;
  for (int64_t i = 0; i < n; ++i) low = std::min(low, keys[i]), high = std::max(high, keys[i]);
  return {low, high};
}

// Turns sorted items into positions. `keys` is null if the items hold the whole keys.
template <class K>
void finish(Item* items, int64_t n, int position_bits, const K* keys) {
  const Item mask = (Item(1) << position_bits) - 1;
  auto before = [=](Item a, Item b) {
    return keys[a & mask] != keys[b & mask] ? keys[a & mask] < keys[b & mask] : a < b;
  };
  for (int64_t i = 1; keys && i < n; ++i) {
    if ((items[i] ^ items[i - 1]) > mask) continue;
    Item* first = items + i - 1;
    while (i < n && (items[i] ^ *first) <= mask) ++i;
    if (!std::is_sorted(first, items + i, before)) std::sort(first, items + i, before);
  }
  for (int64_t i = 0; i < n; ++i) items[i] &= mask;
}

template <class K>
void sort_tiny(Item* positions, const K* keys, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    int rank = 0;
    for (int64_t j = 0; j < std::min(n, kTiny); ++j)
      rank += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i));
    positions[rank] = Item(i);
  }
}

// Sorts at most `kShort` items, and returns whether some of them need their whole keys compared.
template <class K, int Lanes>
bool sort_by_counting(Item* __restrict sorted, const K* keys, int64_t n) {
  using Vector = typename VectorOf<int32_t, Lanes>::Type;
  const Range range = range_of(keys, n);
  const int shift = range.excess(31 - kShortBits);
  int32_t items[kShort + 2 * Lanes], ranks[kShort + 2 * Lanes];
  for (int32_t i = 0; i < n; ++i)
    items[i] = int32_t((keys[i] - range.low) >> shift) << kShortBits | i;
  std::fill_n(items + n, 2 * Lanes, 0);
  for (int64_t first = 0; first < n; first += 2 * Lanes) {
    Vector a, b, below_a{}, below_b{};
    std::memcpy(&a, items + first, sizeof a);
    std::memcpy(&b, items + first + Lanes, sizeof b);
    // The sign of a difference is its comparison, since items have 31 bits.
    for (int64_t i = 0; i < n; ++i)
      below_a -= (items[i] - a) >> 31, below_b -= (items[i] - b) >> 31;
    std::memcpy(ranks + first, &below_a, sizeof a);
    std::memcpy(ranks + first + Lanes, &below_b, sizeof b);
  }
  for (int64_t i = 0; i < n; ++i) sorted[ranks[i]] = Item(items[i]);
  return shift > 0;
}

// One stable pass of a radix sort, on the byte at `shift`.
void sort_by_byte(Item* to, const Item* from, int64_t n, int shift, int threads) {
  using Counts = std::array<int64_t, 256>;
  Counts alone;
  std::vector<Counts> several(threads > 1 ? threads : 0);
  Counts* counts = threads > 1 ? several.data() : &alone;
  auto for_items = [&](const auto& visit) {
    parallel_for(threads, threads, [&](int64_t first, int64_t last) {
      for (int64_t share = first; share < last; ++share) {
        const Item *item = from + n * share / threads, *end = from + n * (share + 1) / threads;
        for (int64_t* mine = counts[share].data(); item < end; ++item) visit(mine, *item);
      }
    });
  };
  std::fill_n(counts, threads, Counts{});
  for_items([shift](int64_t* count, Item item) { ++count[item >> shift & 255]; });
  for (int64_t byte = 0, total = 0; byte < 256; ++byte)
    for (int share = 0; share < threads; ++share)
      total += std::exchange(counts[share][byte], total);
  for_items([shift, to](int64_t* next, Item item) { to[next[item >> shift & 255]++] = item; });
}

// The least key of each of `groups` interleaved groups.
template <class K>
void least_of_groups(K* __restrict least, const K* keys, int64_t n, int64_t groups) {
  std::copy_n(keys, groups, least);
  for (int64_t first = groups; first < n; first += groups)
    for (int64_t i = 0, width = std::min(groups, n - first); i < width; ++i)
      least[i] = std::min(least[i], keys[first + i]);
}

template <class T>
struct Sorter {
  using K = Key<T>;

  // Writes the positions of the keys in rising order. `spare` has room for as many items.
  void sort(Item* positions, Item* spare, const K* keys, int64_t n, int threads = 1) const {
    if (n <= kTiny) return sort_tiny(positions, keys, n);
    if (n <= kShort)
      return finish(positions, n, kShortBits, sort_short(positions, keys, n) ? keys : nullptr);
    const int position_bits = std::bit_width(uint64_t(n));
    const Range range = find_range(keys, n);
    // The margin covers a float's sign and exponent, which tell few of the values apart.
    const int shift = range.excess(std::min(position_bits + 21, 64 - position_bits) / 8 * 8);
    const int passes = int(ceil_div(range.excess(0) - shift, 8));
    Item *from = passes % 2 ? spare : positions, *to = passes % 2 ? positions : spare;
    parallel_for(n, threads, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        from[i] = Item((keys[i] - range.low) >> shift) << position_bits | Item(i);
    });
    for (int pass = 0; pass < passes; ++pass, std::swap(from, to))
      sort_by_byte(to, from, n, position_bits + 8 * pass, threads);
    finish(positions, n, position_bits, shift ? keys : nullptr);
  }

  // Drops keys that cannot be among the least `count`, and returns how many are left. Of the least
  // keys of some groups, the one at rank `count` bounds them.
  int64_t shortlist(Item* kept, Item* items, Item* spare, K* keys, K* least, int64_t n,
                    int64_t count) const {
    const int64_t groups = groups_for(count);
    find_least(least, keys, n, groups);
    sort(items, spare, least, groups);
    const K bound = least[items[count - 1]];
    int64_t left = 0;
    for (int64_t i = 0; i < n; ++i) kept[left] = Item(i), left += keys[i] <= bound;
    for (int64_t i = 0; i < left; ++i) keys[i] = keys[kept[i]];
    return left;
  }
  static int64_t groups_for(int64_t count) { return ceil_div(count, 8) * 16; }

  // The position of the value at `rank`. Each round keeps the one of 256 buckets that holds it.
  int64_t select(const T* values, K* keys, int64_t n, int64_t rank) const {
    for (Range range = find_range(keys, n); range.low < range.high; range = find_range(keys, n)) {
      auto bucket_of = [low = range.low, shift = range.excess(8)](K key) {
        return (key - low) >> shift;
      };
      int64_t counts[256] = {}, left = 0;
      for (int64_t i = 0; i < n; ++i) ++counts[bucket_of(keys[i])];
      K bucket = 0;
      while (rank >= counts[bucket]) rank -= counts[bucket++];
      for (int64_t i = 0; i < n; ++i) {
        const K key = keys[left] = keys[i];
        left += bucket_of(key) == bucket;
      }
      n = left;
    }
    const T wanted = value_of(keys[0]);
    int64_t position = 0;
    while (position < length - 1 && !(values[position] == wanted && rank-- == 0)) ++position;
    return position;
  }

  static T value_of(K key) {
    constexpr K sign = K(1) << (8 * sizeof(T) - 1);
    return std::bit_cast<T>(std::is_integral_v<T> || key & sign ? key ^ sign : ~key);
  }

  int64_t length;
  decltype(&make_keys<T>) to_keys = vectorised<make_keys<T>>();
  decltype(&range_of<K>) find_range = vectorised<range_of<K>>();
  decltype(&least_of_groups<K>) find_least = vectorised<least_of_groups<K>>();
  decltype(&sort_by_counting<K, 4>) sort_short =
      vectorised<sort_by_counting<K, 4>, sort_by_counting<K, 8>, sort_by_counting<K, 16>>();
};

template <class T>
void argsort_rows(const Sorter<T>& sorter, Data data, int64_t count, bool descending, int threads,
                  int64_t begin, int64_t end) {
  using K = Key<T>;
  const int64_t n = sorter.length, groups = sorter.groups_for(count);
  const bool whole = count == n, few = 3 * groups <= n;
  const int64_t item_room = n * (1 + !whole + few);
  const Scratch scratch(8 * item_room + int64_t(sizeof(K)) * (n + few * groups));
  Item *spare = scratch.data<Item>(), *items = spare + n, *kept = items + n * !whole;
  K* keys = reinterpret_cast<K*>(spare + item_room);
  for (int64_t row = begin; row < end; ++row) {
    Item* out = as<Item>(data[0]) + row * count;
    sorter.to_keys(keys, as<T>(data[1]) + row * n, n, descending);
    if (few) {
      sorter.sort(items, spare, keys,
                  sorter.shortlist(kept, items, spare, keys, keys + n, n, count));
      for (int64_t i = 0; i < count; ++i) out[i] = kept[items[i]];
    } else {
      sorter.sort(whole ? out : items, spare, keys, n, threads);
      if (!whole) std::copy_n(items, count, out);
    }
  }
}

template <class T>
int64_t median_of(const Sorter<T>& sorter, const T* values, Key<T>* keys) {
  const int64_t n = sorter.length, rank = (n - 1) / 2;
  sorter.to_keys(keys, values, n, false);
  if (constexpr auto nan = ~Key<T>(0);
      std::is_floating_point_v<T> && sorter.find_range(keys, n).high == nan)
    return std::find(keys, keys + n, nan) - keys;
  if (n > kShort) return sorter.select(values, keys, n, rank);
  Item positions[kShort];
  sorter.sort(positions, nullptr, keys, n);
  return int64_t(positions[rank]);
}

// Several searches halve their ranges in step, so that their loads overlap.
template <class T, int Together>
void search(int64_t* out, const T* sorted, int64_t length, const T* values, bool right) {
  Key<T> keys[Together];
  int64_t places[Together] = {};
  for (int i = 0; i < Together; ++i) keys[i] = key_of(values[i]);
  for (int64_t left = length + 1; left > 1; left -= left / 2)
    for (int i = 0; i < Together; ++i) {
      const Key<T> probe = key_of(sorted[places[i] + left / 2 - 1]);
      places[i] += left / 2 & -int64_t((probe < keys[i]) | (right & (probe == keys[i])));
    }
  std::copy_n(places, Together, out);
}

}  // namespace

Plan argsort(int64_t rows, int64_t length, int64_t count, DType dtype, bool descending) {
  const int threads = threads_for(16 * rows * length);
  // The threads share each of a few long rows, and otherwise take whole rows.
  const bool shared = 2 * rows <= threads && threads_for(length / 2) > 1 && 8 * count > length;
  return with_compute_type(dtype, [&]<class T>() -> Plan {
    return {"loop:sort", [=, sorter = Sorter<T>{length}](Data data, const double*) {
              parallel_for(rows, shared ? 1 : threads, [&](int64_t begin, int64_t end) {
                argsort_rows(sorter, data, count, descending, shared ? threads : 1, begin, end);
              });
            }};
  });
}

Plan argmedian(int64_t rows, int64_t length, DType dtype) {
  const int threads = threads_for(8 * rows * length);
  return with_compute_type(dtype, [&]<class T>() -> Plan {
    return {"loop:median", [=, sorter = Sorter<T>{length}](Data data, const double*) {
              parallel_for(rows, threads, [&](int64_t begin, int64_t end) {
                const Scratch keys(length * int64_t(sizeof(T)));
                for (int64_t row = begin; row < end; ++row)
                  as<int64_t>(data[0])[row] =
                      median_of(sorter, as<T>(data[1]) + row * length, keys.data<Key<T>>());
              });
            }};
  });
}

Plan searchsorted(int64_t rows, int64_t length, int64_t count, DType dtype, bool right) {
  return with_compute_type(dtype, [&]<class T>() -> Plan {
    return {"loop:search", [=, threads = threads_for(32 * rows * count)](Data data, const double*) {
              int64_t* out = as<int64_t>(data[0]);
              const T* values = as<T>(data[2]);
              parallel_for(rows * count, threads, [&](int64_t i, int64_t end) {
                for (int64_t row = i / count; i < end; ++row) {
                  const T* sorted = as<T>(data[1]) + row * length;
                  const int64_t last = std::min(end, (row + 1) * count);
                  for (; i + 8 <= last; i += 8)
                    search<T, 8>(out + i, sorted, length, values + i, right);
                  for (; i < last; ++i) search<T, 1>(out + i, sorted, length, values + i, right);
                }
              });
            }};
  });
}

}  // namespace tinydnn::loops
