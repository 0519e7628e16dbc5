#include "text/phrases.h"

#include <cmath>

namespace tinydnn::text {

// Mikolov et al., arXiv 1310.4546, equation 6, times the table's size.
Scorer mikolov_scorer(double min_count, double threshold) {
  const auto score = [=](double first, double last, double both, int64_t size) {
    return (both - min_count) / (first * last) * double(size);
  };
  return {score, threshold >= 0 ? min_count : 0};
}

// Normalized pointwise mutual information, from -1 to 1.
Scorer npmi_scorer(double min_count, double total_words) {
  const auto score = [=](double first, double last, double both, int64_t) {
    const double together = both / total_words, apart = first / total_words * (last / total_words);
    return std::log(together / apart) / -std::log(together);
  };
  return {score, min_count};
}

Phraser::Phraser(std::shared_ptr<const Table> table, std::string delimiter,
                 const std::vector<std::string>& connectors, double threshold, Scorer scorer)
    : table_(std::move(table)),
      delimiter_(std::move(delimiter)),
      threshold_(threshold),
      scorer_(std::move(scorer)) {
  for (const std::string_view word : connectors) connectors_.add(word);
}

void Phraser::find_ends(Sentence& sentence) const {
  sentence.ends_.clear();
  for (size_t word = 0; word < sentence.size(); ++word)
    if (!is_connector(sentence[word])) sentence.ends_.push_back(word);
}

void Phraser::count(Sentence& sentence, Table& counts) const {
  find_ends(sentence);
  const auto& ends = sentence.ends_;
  auto& keys = sentence.keys_;
  keys.clear();
  for (size_t i = 0; i < ends.size(); ++i) {
    keys.emplace_back(sentence[ends[i]]);
    if (i) keys.emplace_back(sentence.joined(ends[i - 1], ends[i]));
  }
  counts.prefetch(keys);
  for (const Key& key : keys) ++counts.add(key);
}

void Phraser::find(Sentence& sentence, std::vector<Phrase>& found) const {
  find_ends(sentence);
  const auto& ends = sentence.ends_;
  auto& pairs = sentence.keys_;
  pairs.clear(), found.clear();
  for (size_t i = 1; i < ends.size(); ++i)
    pairs.emplace_back(sentence.joined(ends[i - 1], ends[i]));
  table_->prefetch(pairs);
  for (size_t i = 0; i < pairs.size(); ++i) {
    const size_t first = ends[i], last = ends[i + 1];
    if (sentence[first].empty()) continue;
    if (const auto value = score(sentence[first], sentence[last], pairs[i]))
      found.push_back({first, last, *value}), ++i;  // its last word cannot start another
  }
}

[[gnu::always_inline]] inline std::optional<double> Phraser::score(std::string_view first,
                                                                   std::string_view last,
                                                                   const Key& both) const {
  const double* known = table_->find(both);
  if (!known) return {};
  if (!scorer_.score) return *known > threshold_ ? std::optional(*known) : std::nullopt;
  if (*known < scorer_.least) return {};
  const double *a = table_->find(first), *b = table_->find(last);
  if (!a || !b || *a <= 0 || *b <= 0 || *known <= 0) return {};
  const double value = scorer_.score(*a, *b, *known, table_->size());
  return value <= threshold_ ? std::nullopt : std::optional(value);
}

Table Phraser::scores() const {
  Table phrases;
  std::string copy;  // a user's scorer may add to the table, which moves its texts
  table_->for_each([&](std::string_view text, double) {
    const size_t first_end = text.find(delimiter_);
    if (first_end == text.npos) return;
    size_t last_start = 0;  // from the left, as str.split() goes, since delimiters may overlap
    for (size_t at = first_end; at != text.npos; at = text.find(delimiter_, last_start))
      last_start = at + delimiter_.size();
    text = copy = text;
    if (const auto value = score(text.substr(0, first_end), text.substr(last_start), text))
      phrases.add(text, *value);
  });
  return phrases;
}

Table pruned(const Table& counts, double least) {
  Table kept;
  counts.for_each([&](std::string_view text, double count) {
    if (count >= least) kept.add(text, count);
  });
  return kept;
}

}  // namespace tinydnn::text
