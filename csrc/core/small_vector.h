// A vector of plain values that stays off the heap while it is short.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>

namespace tinydnn {

template <class T, int Inline>
class SmallVector {
 public:
  SmallVector() {}
  SmallVector(std::initializer_list<T> values) { append(values); }
  SmallVector(const T* first, const T* last) {
    for (; first != last; ++first) push_back(*first);
  }
  SmallVector(int count, T value) {
    for (int i = 0; i < count; ++i) push_back(value);
  }
  SmallVector(const SmallVector& other) { *this = other; }
  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    if (!heap_ && !other.heap_) {
      std::memcpy(inline_, other.inline_, sizeof inline_);
      size_ = other.size_;
    } else {
      size_ = 0;
      append(other);
    }
    return *this;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return begin() + size_; }
  const T* end() const { return begin() + size_; }
  T& operator[](int64_t i) { return begin()[i]; }
  const T& operator[](int64_t i) const { return begin()[i]; }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }
  bool operator==(const SmallVector& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

  void clear() { size_ = 0; }
  void push_back(T value) {
    if (size_ == capacity_) grow();
    begin()[size_++] = value;
  }
  template <class Range>
  void append(const Range& values) {
    while (size_ + std::ssize(values) > capacity_) grow();
    T* next = end();
    for (const auto& value : values) *next++ = value;
    size_ += int(std::ssize(values));
  }
  void insert(int64_t position, T value) {
    push_back(value);
    std::rotate(begin() + position, end() - 1, end());
  }
  void erase(int64_t position) {
    std::copy(begin() + position + 1, end(), begin() + position);
    --size_;
  }

 private:
  [[gnu::noinline]] void grow() {
    auto larger = std::make_unique<T[]>(capacity_ *= 2);
    std::copy(begin(), end(), larger.get());
    heap_ = std::move(larger);
    data_ = heap_.get();
  }

  T inline_[Inline];
  T* data_ = inline_;
  int size_ = 0, capacity_ = Inline;
  std::unique_ptr<T[]> heap_;
};

// Sizes, strides or axes.
using Dims = SmallVector<int64_t, 6>;

}  // namespace tinydnn
