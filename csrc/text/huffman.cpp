// Inner nodes are made in order of weight, so the lightest node heads one of two sorted queues.
#include "text/huffman.h"

#include <algorithm>
#include <numeric>

namespace tinydnn::text {

HuffmanTree::HuffmanTree(std::span<const double> counts)
    : words_(std::ssize(counts)), links_(2 * (words_ - 1)) {
  std::vector<int32_t> leaves(words_);
  std::iota(leaves.begin(), leaves.end(), 0);
  std::ranges::stable_sort(leaves, {}, [&](int32_t word) { return counts[word]; });
  std::vector<double> weights(words_ - 1);
  std::vector<int32_t> heights(words_ - 1, 1);
  for (int64_t link = 0, leaf = 0, inner = 0; link < std::ssize(links_); ++link) {
    const int64_t parent = link / 2;
    if (leaf < words_ && (inner == parent || counts[leaves[leaf]] <= weights[inner])) {
      weights[parent] += counts[leaves[leaf]];
      links_[leaves[leaf++]] = uint32_t(link);
    } else {
      weights[parent] += weights[inner];
      heights[parent] = std::max(heights[parent], heights[inner] + 1);
      links_[words_ + inner++] = uint32_t(link);
    }
    depth_ = heights[parent];
  }
}

std::vector<double> HuffmanTree::totals(std::span<const double> values) const {
  std::vector<double> sums(words_ - 1);
  for (int64_t at = 0; at < std::ssize(links_); ++at)
    sums[links_[at] / 2] += at < words_ ? values[at] : sums[at - words_];
  return sums;
}

}  // namespace tinydnn::text
