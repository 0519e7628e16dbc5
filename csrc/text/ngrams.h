// fastText's hashed character n-grams.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tinydnn::text {

// Word i has the buckets from `offsets[i]` up to `offsets[i + 1]`.
struct NgramBuckets {
  std::vector<int64_t> offsets;
  std::vector<int32_t> buckets;
};

// `text` is the words in UTF-8, with nothing between them, and `lengths` counts their code points.
// A word's n-grams are those of "<word>", ordered by their start and then by their length.
NgramBuckets ngram_buckets(std::string_view text, std::span<const int64_t> lengths, int64_t min_n,
                           int64_t max_n, int32_t bucket);

}  // namespace tinydnn::text
