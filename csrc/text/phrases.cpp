#include "text/phrases.h"

#include <cmath>
#include <numeric>

namespace tinydnn::text {
namespace {

constexpr int kSignatureBits = 10;
constexpr uint64_t kNone = -1, kUnsure = -2;  // no word has these signatures

// A word's first 7 bytes and its size up to 8, which identify a short word. It reads 8 bytes.
uint64_t signature(const char* word, size_t size) {
  uint64_t bytes;
  std::memcpy(&bytes, word, 8);
  const uint64_t mask = (uint64_t(1) << 8 * std::min<size_t>(size, 7)) - 1;
  return (bytes & mask) | std::min<uint64_t>(size, 8) << 56;
}

size_t slot_of(uint64_t signature) {
  return signature * 0x9e3779b97f4a7c15 >> (64 - kSignatureBits);
}

}  // namespace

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
  for (const std::string& word : connectors) {
    connectors_.add({word});
    const uint64_t bits = signature((word + std::string(8, 0)).data(), word.size());
    signatures_.resize(1 << kSignatureBits, kNone);
    uint64_t& slot = signatures_[slot_of(bits)];
    slot = slot == kNone && word.size() < 8 ? bits : kUnsure;
  }
}

// Connectors are common and unpredictable, so most are recognised with no branch.
void Phraser::find_ends(Sentence& sentence) const {
  auto& ends = sentence.ends_;
  ends.resize(sentence.size());
  if (signatures_.empty()) return std::iota(ends.begin(), ends.end(), 0);
  size_t found = 0;
  for (size_t i = 0; i < sentence.size(); ++i) {
    const std::string_view word = sentence[i];
    const uint64_t bits = signature(word.data(), word.size()), known = signatures_[slot_of(bits)];
    ends[found] = i;
    found += known == kUnsure ? !is_connector(word) : known != bits;
  }
  ends.resize(found);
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
