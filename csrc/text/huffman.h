// The Huffman tree of hierarchical softmax.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tinydnn::text {

// Inner nodes are numbered as they are made, so the root is the last. The lighter child is first.
class HuffmanTree {
 public:
  explicit HuffmanTree(std::span<const double> counts);

  int64_t depth() const { return depth_; }  // of the deepest word
  // For each inner node, the sum of the values of the words below it.
  std::vector<double> totals(std::span<const double> values) const;

  // Calls `visit(inner node, whether the path takes its second branch)` from a word up to the root.
  template <class Visit>
  void climb(int64_t word, const Visit& visit) const {
    for (int64_t at = word; at < std::ssize(links_); at = words_ + links_[at] / 2)
      visit(links_[at] / 2, links_[at] % 2);
  }

 private:
  int64_t words_, depth_ = 0;
  // For each word, then each inner node but the root: twice its parent, plus its branch.
  std::vector<uint32_t> links_;
};

}  // namespace tinydnn::text
