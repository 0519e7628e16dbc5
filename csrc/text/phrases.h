// Counting pairs of words, scoring them, and joining those that are phrases.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "text/string_table.h"

namespace tinydnn::text {

// Counts or scores. A phrase's key is its joined text, so the word "a_b" shares the pair's count.
using Table = StringTable<double>;

// Words with the delimiter after each, so that every possible phrase is a piece of one string.
class Sentence {
 public:
  void clear(std::string_view delimiter) { delimiter_ = delimiter, starts_.assign(1, 0); }

  void add(std::string_view word) {
    const size_t start = starts_.back(), end = start + word.size() + delimiter_.size();
    if (end + 8 > text_.size()) text_.resize(2 * end + 8);  // Phraser reads 8 bytes of any word
    char* out = text_.data() + start;
    out += word.copy(out, word.size());
    for (const char byte : delimiter_) *out++ = byte;
    starts_.push_back(end);
  }

  size_t size() const { return starts_.size() - 1; }
  std::string_view joined(size_t first, size_t last) const {
    return {text_.data() + starts_[first], starts_[last + 1] - delimiter_.size() - starts_[first]};
  }
  std::string_view operator[](size_t word) const { return joined(word, word); }

 private:
  friend class Phraser;
  std::string_view delimiter_;
  std::string text_;
  std::vector<size_t> starts_;
  // Room for Phraser's work, which is here so that threads can share a Phraser.
  std::vector<size_t> ends_;  // the words that may start or end a phrase: all but connectors
  std::vector<Key> keys_;
};

// A pair's score, from the counts of its first word, of its last and of both, and the table's size.
struct Scorer {
  std::function<double(double, double, double, int64_t)> score;
  double least = 0;  // a rarer pair is no phrase, so its words need not be looked up
};
Scorer mikolov_scorer(double min_count, double threshold);
Scorer npmi_scorer(double min_count, double total_words);

struct Phrase {
  size_t first, last;  // words of the sentence
  double score;
};

class Phraser {
 public:
  // `table` holds counts or, if there is no scorer, the scores of phrases.
  Phraser(std::shared_ptr<const Table> table, std::string delimiter,
          const std::vector<std::string>& connectors, double threshold, Scorer scorer);

  const std::string& delimiter() const { return delimiter_; }
  bool is_connector(std::string_view word) const {
    return connectors_.size() && connectors_.find(word);
  }

  // Adds the sentence's words and pairs to `counts`.
  void count(Sentence& sentence, Table& counts) const;
  // Replaces `found` with the sentence's phrases, taken greedily from the left.
  void find(Sentence& sentence, std::vector<Phrase>& found) const;
  // The score of each key of the table that is a phrase, judged by its first and last parts.
  Table scores() const;

 private:
  void find_ends(Sentence& sentence) const;
  std::optional<double> score(std::string_view first, std::string_view last, const Key& both) const;

  std::shared_ptr<const Table> table_;
  std::string delimiter_;
  StringTable<bool> connectors_;
  std::vector<uint64_t> signatures_;  // of the connectors, each at its hash
  double threshold_;
  Scorer scorer_;
};

// A copy without the entries whose count is below `least`.
Table pruned(const Table& counts, double least);

}  // namespace tinydnn::text
