// Batches of word windows, with their negative samples, Huffman paths and n-grams.
#pragma once

#include <optional>
#include <vector>

#include "core/array.h"
#include "text/huffman.h"
#include "text/rounds.h"

namespace tinydnn::text {

// Draws from fixed weights in constant time, by Walker's alias method.
class AliasSampler {
 public:
  explicit AliasSampler(std::span<const double> weights);

  int32_t operator()(uint64_t bits) const {
    const auto column = int32_t((bits >> 32) * columns_.size() >> 32);
    const auto [own_share, other] = columns_[column];
    return other + (column - other) * (uint32_t(bits) < own_share);  // a branch would mispredict
  }

 private:
  struct Column {
    uint32_t own_share;
    int32_t other;
  };
  std::vector<Column> columns_;
};

// A batch is a list of arrays, in this order. In CBOW `inputs` is 1, and otherwise it is `slots`.
//
//   context  int64 [batch, slots]          the words near each centre, then padding
// In CBOW:
//   present  f32 [batch, 1, slots]         0 for padding, and otherwise 1
// With n-grams, where `context` holds places in `words`:
//   words    int64 [count]                 the batch's distinct words, then padding
//   sizes    f32 [count, 1]                one more than each word's number of n-grams
//   buckets  int64 [any]                   those n-grams, and padding in the last bag
//   offsets  int64 [count]                 where each word's n-grams start
// With negative samples:
//   targets  int64 [batch, 1 + negative]   the centre, then the samples
//   weights  f32 [batch, inputs, 1 + negative]  0 for padding and for samples equal to the centre
// With a tree:
//   nodes    int64 [batch, depth]          the inner nodes above the centre, then padding
//   turns    f32 [batch, inputs, depth]    -1 for a node's first branch, 1 for its second, or 0
//
// The same seed gives the same batches at any number of threads.
class Windows {
 public:
  struct Options {
    // A batch has `span` successive windows from each of `cursors` places. That is a multiple of
    // `sharers`, the number of windows that have the same negative samples.
    int64_t cursors, span, sharers;
    int64_t window, negative;
    bool shrink, cbow;
  };
  struct Ngrams {
    Array offsets, buckets;  // int64 [words + 1] and int32, as `ngram_buckets` makes them
  };

  // The tree, if there is one, must outlive this.
  Windows(Rounds rounds, Options options, std::span<const double> noise, const HuffmanTree* tree,
          std::optional<Ngrams> ngrams);

  void start_epoch(uint64_t seed);
  std::vector<Array> next();  // none at the epoch's end
  double progress() const;    // through the epoch, from 0 to 1
  int64_t words_used() const { return rounds_.words_used(); }

 private:
  class Batch;

  Rounds rounds_;
  Options options_;
  AliasSampler negatives_;
  const HuffmanTree* tree_;
  std::optional<Ngrams> ngrams_;

  uint64_t seed_ = 0, draws_ = 0;
  int64_t round_ = 0, step_ = 0, steps_ = 0;
  std::vector<int32_t> text_;  // this round's
};

}  // namespace tinydnn::text
