#include "text/ngrams.h"

#include <string>

namespace tinydnn::text {
namespace {

// The position of the code point that follows the one at `at`.
size_t after(std::string_view text, size_t at) {
  if (at < text.size()) ++at;
  while (at < text.size() && (text[at] & 0xc0) == 0x80) ++at;
  return at;
}

// Calls `visit` with the FNV-1a hash of each n-gram. A bracket alone is not an n-gram.
void for_each_hash(std::string_view word, int64_t min_n, int64_t max_n, const auto& visit) {
  for (size_t start = 0; start < word.size(); start = after(word, start)) {
    uint32_t hash = 2166136261;
    size_t at = start;
    for (int64_t n = 1; n <= max_n && at < word.size(); ++n) {
      // fastText extends the sign of each byte, and its files depend on that.
      for (const size_t end = after(word, at); at < end; ++at)
        hash = (hash ^ uint32_t(int8_t(word[at]))) * 16777619;
      if (n >= min_n && (n > 1 || (start > 0 && at < word.size()))) visit(hash);
    }
  }
}

void for_each_word(std::string_view text, std::span<const int64_t> lengths, const auto& visit) {
  std::string word;
  size_t at = 0;
  for (const int64_t length : lengths) {
    const size_t start = at;
    for (int64_t i = 0; i < length; ++i) at = after(text, at);
    visit(word.assign("<").append(text, start, at - start).append(">"));
  }
}

}  // namespace

NgramBuckets ngram_buckets(std::string_view text, std::span<const int64_t> lengths, int64_t min_n,
                           int64_t max_n, int32_t bucket) {
  if (bucket <= 0) max_n = 0;
  NgramBuckets found{{0}, {}};
  // The n-grams are counted first, because a vector that grows needs up to three times its size.
  int64_t count = 0;
  for_each_word(text, lengths, [&](std::string_view word) {
    for_each_hash(word, min_n, max_n, [&](uint32_t) { ++count; });
    found.offsets.push_back(count);
  });
  found.buckets.reserve(count);
  for_each_word(text, lengths, [&](std::string_view word) {
    for_each_hash(word, min_n, max_n,
                  [&](uint32_t hash) { found.buckets.push_back(hash % uint32_t(bucket)); });
  });
  return found;
}

}  // namespace tinydnn::text
