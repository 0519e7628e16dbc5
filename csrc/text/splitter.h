// Cutting UTF-8 text into words, at the whitespace that Python's str.split() knows, and sentences.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tinydnn::text {

// A sentence ends at a line feed, or after `longest` words. None is empty.
class Splitter {
 public:
  explicit Splitter(int64_t longest) : longest_(longest) {}

  // The text must end in whitespace, and live until `take` returns false.
  void feed(std::string_view text) { at_ = text.data(), end_ = at_ + text.size(); }

  // Calls use(word) up to the sentence's end. If the text ends first, it returns false, and the
  // sentence goes on in the next text.
  bool take(auto&& use) {
    while (at_ < end_) {
      const char *first = at_, *last = first;
      int space = 0;
      for (; last < end_; ++last)
        if (kMayStartSpace[uint8_t(*last)] && (space = space_size(last))) break;
      at_ = last + space;
      if (last > first) use(std::string_view(first, last)), ++length_;
      if (length_ == longest_ || (length_ && space && *last == '\n')) return length_ = 0, true;
    }
    return false;
  }

 private:
  static constexpr auto kMayStartSpace = [] {
    std::array<bool, 256> table{};
    for (const int byte : {9, 10, 11, 12, 13, 28, 29, 30, 31, 32, 0xc2, 0xe1, 0xe2, 0xe3})
      table[byte] = true;
    return table;
  }();

  // The bytes of the character that starts with one of those, or 0 if it is not whitespace.
  static int space_size(const char* at) {
    const uint8_t lead = at[0];
    if (lead < 0x80) return 1;
    if (lead == 0xc2) return at[1] == '\x85' || at[1] == '\xa0' ? 2 : 0;
    const int code = (lead & 15) << 12 | (at[1] & 63) << 6 | (at[2] & 63);
    const bool is_space = (code >= 0x2000 && code <= 0x200a) || code == 0x1680 || code == 0x2028 ||
                          code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
    return is_space ? 3 : 0;
  }

  int64_t longest_, length_ = 0;
  const char *at_ = nullptr, *end_ = nullptr;
};

}  // namespace tinydnn::text
