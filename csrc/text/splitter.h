// Cutting UTF-8 text into words, at the whitespace that Python's str.split() knows, and sentences.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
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
      while ((last = skip_letters(last)) < end_ && !(space = space_size(last))) ++last;
      at_ = last + space;
      if (last > first) use(std::string_view(first, last)), ++length_;
      if (length_ == longest_ || (length_ && space && *last == '\n')) return length_ = 0, true;
    }
    return false;
  }

 private:
  // The first byte that may start whitespace: up to 32, or a lead byte that such characters have.
  // Near the text's end it skips nothing.
  const char* skip_letters(const char* at) const {
    using Bytes = uint8_t __attribute__((vector_size(16)));
    for (Bytes bytes; end_ - at >= 16; at += 16) {
      std::memcpy(&bytes, at, 16);
      const auto found = (bytes <= 32) | (bytes == 0xc2) | (bytes - 0xe1 <= 2);
      const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(found);
      if (low | high) return at + (std::countr_zero(low) + (low ? 0 : std::countr_zero(high))) / 8;
    }
    return at;
  }

  // How many bytes the whitespace character at `at` has, or 0 if none starts there.
  static int space_size(const char* at) {
    const uint8_t lead = at[0];
    if (lead < 0x80) return (lead >= 28 && lead <= 32) || (lead >= 9 && lead <= 13);
    if (lead == 0xc2) return at[1] == '\x85' || at[1] == '\xa0' ? 2 : 0;
    if (lead >> 4 != 0xe) return 0;
    const int code = (lead & 15) << 12 | (at[1] & 63) << 6 | (at[2] & 63);
    const bool is_space = (code >= 0x2000 && code <= 0x200a) || code == 0x1680 || code == 0x2028 ||
                          code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
    return is_space ? 3 : 0;
  }

  int64_t longest_, length_ = 0;
  const char *at_ = nullptr, *end_ = nullptr;
};

}  // namespace tinydnn::text
