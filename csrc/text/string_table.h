// A hash table from strings to small values, which keeps the order of insertion.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <new>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "core/platform.h"

namespace tinydnn::text {

// A string and its hash, so that several can be hashed and prefetched before any is looked up.
struct Key {
  std::string_view text;
  uint32_t hash;

  [[gnu::always_inline]] Key(std::string_view text) : text(text), end_(end_of(text)) {
    uint64_t state = text.size() * 0x9e3779b97f4a7c15;
    for (size_t at = 0; at + 16 < text.size(); at += 16)
      state = mix(load<uint64_t>(&text[at]), load<uint64_t>(&text[at + 8]) ^ state);
    hash = mix(mix(end_[0], end_[1] ^ state), 0) >> 32;
  }

  [[gnu::always_inline]] bool is(std::string_view other) const {
    if (other.size() != text.size()) return false;
    const auto [first, last] = end_of(other);
    return first == end_[0] && last == end_[1] && (text.size() <= 16 || text == other);
  }

  // Its size and last 16 bytes, which identify a text that is no longer.
  std::array<uint64_t, 3> ending() const { return {text.size(), end_[0], end_[1]}; }

 private:
  // The last 16 bytes or fewer, by overlapping loads: a loop's end would be mispredicted.
  [[gnu::always_inline]] static std::array<uint64_t, 2> end_of(std::string_view text) {
    const size_t size = std::min<size_t>(text.size(), 16), step = size / 8 * 4;
    const char *end = text.data() + text.size(), *start = end - size;
    if (size >= 4)
      return {load<uint32_t>(start) << 32 | load<uint32_t>(start + step),
              load<uint32_t>(end - 4) << 32 | load<uint32_t>(end - 4 - step)};
    if (!size) return {};
    return {load<uint8_t>(start) << 8 | load<uint8_t>(start + size / 2), load<uint8_t>(end - 1)};
  }

  template <class Bits>
  static uint64_t load(const char* at) {
    Bits bits;
    std::memcpy(&bits, at, sizeof bits);
    return bits;
  }

  static uint64_t mix(uint64_t a, uint64_t b) {
    const auto product = __uint128_t(a ^ 0xbf58476d1ce4e5b9) * (b ^ 0x94d049bb133111eb);
    return uint64_t(product) ^ uint64_t(product >> 64);
  }

  std::array<uint64_t, 2> end_;
};

// A large table is read at random, so with small pages most lookups would also miss the TLB.
template <class T>
struct HugePages {
  using value_type = T;
  static constexpr size_t kPage = 2 << 20;

  T* allocate(size_t count) {
    if (count * sizeof(T) < kPage) return std::allocator<T>().allocate(count);
    void* block = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc();
    platform::advise_huge_pages(block, count * sizeof(T));
    return static_cast<T*>(block);
  }
  void deallocate(T* block, size_t count) {
    if (count * sizeof(T) < kPage) return std::allocator<T>().deallocate(block, count);
    munmap(block, count * sizeof(T));
  }
  bool operator==(const HugePages&) const = default;
};

// Each entry's text follows its value in one array, so a lookup reads a slot and an entry, and no
// more. Adding a string invalidates references to values and texts.
template <class Value>
class StringTable {
 public:
  int64_t size() const { return size_; }

  const Value* find(const Key& key) const {
    if (!seen_[key.hash >> kSeenShift]) return nullptr;
    const uint32_t place = slots_[search(key)].place;
    return place ? &cells_[place].value : nullptr;
  }

  // The key's value, which is `initial` if the key is new.
  Value& add(const Key& key, Value initial = {}) {
    uint32_t place = slots_[search(key)].place;
    if (!place) place = append(key, initial);
    return cells_[place].value;
  }

  // Its room is not used again: a table that has lost many entries should be copied.
  bool erase(const Key& key) {
    const uint32_t place = slots_[search(key)].place;
    if (place) cells_[place].erased = true, --size_;
    return place;
  }

  // Calls visit(text, value) in the order of insertion.
  void for_each(auto visit) const {
    for (size_t place = 1; place < cells_.size(); place += cells_for(cells_[place].size))
      if (!cells_[place].erased) visit(text(place), cells_[place].value);
  }

  // Starts the reads that looking these keys up will need, so that their cache misses overlap.
  // Unless it is inlined, GCC takes it for a function with no effect and drops the call.
  [[gnu::always_inline]] void prefetch(const std::vector<Key>& keys) const {
    if (slots_.size() < kCachedSlots) return;
    for (const Key& key : keys) __builtin_prefetch(&slots_[home(key.hash)]);
    for (const Key& key : keys) {
      const size_t at = home(key.hash);
      const Entry* entry = &cells_[slots_[home(at + (slots_[at].hash != key.hash))].place];
      __builtin_prefetch(entry), __builtin_prefetch(entry + 1);
    }
  }

 private:
  struct Slot {
    uint32_t hash, place;  // of the entry's first cell; 0 if the slot is free
  };
  struct Entry {
    Value value;
    uint32_t size : 31, erased : 1;
  };
  static constexpr size_t kCachedSlots = 1 << 17;

  static size_t cells_for(size_t size) { return 1 + (size + sizeof(Entry) - 1) / sizeof(Entry); }
  std::string_view text(size_t place) const {
    return {reinterpret_cast<const char*>(cells_.data() + place + 1), cells_[place].size};
  }
  size_t home(uint32_t hash) const { return hash & (slots_.size() - 1); }

  // The key's slot, or the free one where it belongs.
  size_t search(const Key& key) const {
    for (size_t at = home(key.hash);; at = home(at + 1)) {
      const auto [hash, place] = slots_[at];
      if (!place || (hash == key.hash && key.is(text(place)) && !cells_[place].erased)) return at;
    }
  }

  uint32_t append(const Key& key, Value value) {
    const size_t place = cells_.size(), end = place + cells_for(key.text.size());
    if (end > UINT32_MAX || key.text.size() > INT32_MAX)
      throw std::length_error("the vocabulary is too large, or one of its words is over 2 GB");
    if (2 * used_slots_ >= slots_.size()) grow();
    cells_.resize(end);
    cells_[place] = {value, uint32_t(key.text.size()), false};
    key.text.copy(reinterpret_cast<char*>(cells_.data() + place + 1), key.text.size());
    occupy({key.hash, uint32_t(place)});
    seen_[key.hash >> kSeenShift] = true;
    ++size_, ++used_slots_;
    return place;
  }

  void occupy(Slot slot) {
    size_t at = home(slot.hash);
    while (slots_[at].place) at = home(at + 1);
    slots_[at] = slot;
  }

  void grow() {
    decltype(slots_) old(2 * slots_.size());
    old.swap(slots_);
    for (const Slot slot : old)
      if (slot.place) occupy(slot);
  }

  std::vector<Slot, HugePages<Slot>> slots_ = decltype(slots_)(16);
  std::vector<Entry, HugePages<Entry>> cells_{Entry{}};  // an entry, its text, an entry, ...
  // The high bits of the hashes. A small table refuses most strings here, with no search.
  static constexpr int kSeenShift = 14;
  std::vector<bool> seen_ = std::vector<bool>(1 << (32 - kSeenShift));
  size_t size_ = 0, used_slots_ = 0;
};

}  // namespace tinydnn::text
