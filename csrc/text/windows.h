// Batches of word windows, with negative samples, from a corpus that is a file of word indices.
#pragma once

#include <optional>
#include <vector>

#include "core/array.h"

namespace tinydnn::text {

// Draws from fixed weights in constant time, by Walker's alias method.
class AliasSampler {
 public:
  explicit AliasSampler(const std::vector<double>& weights);

  int32_t operator()(uint64_t bits) const {
    const auto column = int32_t((bits >> 32) * columns_.size() >> 32);
    return uint32_t(bits) < columns_[column].own_share ? column : columns_[column].other;
  }

 private:
  struct Column {
    uint32_t own_share;
    int32_t other;
  };
  std::vector<Column> columns_;
};

struct WindowBatch {
  Array context;  // int64 [batch, slots]: the words near each centre, then padding
  Array targets;  // int64 [batch, 1 + negative]: the centre, then the negative samples
  // f32 [batch, slots, 1 + negative]: 1, but 0 for padding and for samples equal to the centre.
  // If `pooled`, it is factored into two arrays: [batch, 1, slots] and [batch, 1, 1 + negative].
  Array weights, target_weights;
};

// The same seed gives the same batches at any number of threads. Memory does not grow with the
// corpus: it is read in rounds, each made of pieces from all over the file.
class Windows {
 public:
  struct Corpus {
    int file;  // of int32s, with -1 after each sentence
    int64_t length, longest_sentence;
    std::vector<int32_t> words;  // the word that each number in the file is, or -1
    std::vector<double> keep;    // the chance that an occurrence of each word is used
  };
  struct Options {
    int64_t batch, window, negative;
    bool shrink, pooled;
  };

  Windows(Corpus corpus, const std::vector<double>& noise, Options options);

  void start_epoch(uint64_t seed);
  std::optional<WindowBatch> next();  // nothing at the epoch's end
  double progress() const;            // through the epoch, from 0 to 1
  int64_t words_used() const { return words_used_; }

 private:
  void load_round();
  void load_piece(int64_t first, int64_t last);

  Corpus corpus_;
  AliasSampler negatives_;
  Options options_;
  int64_t rounds_;

  uint64_t seed_ = 0, draws_ = 0;
  int64_t round_ = 0, step_ = 0, steps_ = 0, words_used_ = 0;
  std::vector<int32_t> read_;
  std::vector<int32_t> text_;     // this round's words, with -1 around each sentence
  std::vector<int32_t> centres_;  // places in it
};

}  // namespace tinydnn::text
