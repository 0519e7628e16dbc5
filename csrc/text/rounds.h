// Reading a corpus of word numbers in rounds, each subsampled from pieces all over the file.
#pragma once

#include <span>
#include <vector>

#include "core/array.h"

namespace tinydnn::text {

// A round's text holds the centres of windows as they are, and a break around each sentence. Where
// a sentence crosses into another piece, the words there are context only, and are stored negative.
constexpr int32_t kBreak = -1;
constexpr int32_t as_context(int32_t word) { return -2 - word; }
constexpr int32_t word_of(int32_t token) { return token < 0 ? as_context(token) : token; }

// Memory does not grow with the corpus, and the text does not depend on the number of threads.
class Rounds {
 public:
  // The file holds `length` int32s, with -1 after each sentence. For each number in it, `words` is
  // its word or -1, and `keep` the chance that an occurrence is used.
  Rounds(int file, int64_t length, int64_t longest_sentence, std::span<const int64_t> words,
         std::span<const double> keep);

  int64_t count() const { return count_; }
  int64_t longest_sentence() const { return longest_sentence_; }
  int64_t words_used() const { return words_used_; }

  // Replaces `text` with a round, for windows of up to `window` words on each side.
  void load(std::vector<int32_t>& text, int64_t round, uint64_t seed, int64_t window);

 private:
  struct Entry {
    int32_t word;
    uint32_t keep;  // out of 2^31
  };
  struct Piece {
    std::vector<int32_t> tokens;
    int64_t words_used;
  };
  void load_piece(Piece& piece, int64_t first, uint64_t seed, int64_t window) const;

  int file_;
  int64_t length_, longest_sentence_, count_, words_used_ = 0;
  std::vector<Entry> entries_;  // from the number -1 on
  std::vector<Piece> pieces_;
};

}  // namespace tinydnn::text
