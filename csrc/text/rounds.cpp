// The threads share out a round's pieces, and each subsamples its own in place.
#include "text/rounds.h"

#include <unistd.h>

#include "core/threads.h"
#include "loops/generate.h"

namespace tinydnn::text {
namespace {

constexpr int64_t kPiece = 8192, kPiecesInRound = 128;
constexpr uint32_t kAlways = 1u << 31;

}  // namespace

Rounds::Rounds(int file, int64_t length, int64_t longest_sentence, std::span<const int64_t> words,
               std::span<const double> keep)
    : file_(file),
      length_(length),
      longest_sentence_(longest_sentence),
      count_(ceil_div(length, kPiece * kPiecesInRound)),
      entries_{{kBreak, kAlways}} {
  for (size_t i = 0; i < words.size(); ++i)
    entries_.push_back({int32_t(words[i]), words[i] < 0 ? 0 : uint32_t(keep[i] * kAlways)});
}

// Whether a word is kept depends only on its place, so pieces agree where their margins overlap.
void Rounds::load_piece(Piece& piece, int64_t first, uint64_t seed, int64_t window) const {
  const int64_t margin = std::min(longest_sentence_, 16 * window + 64);
  const int64_t start = std::max<int64_t>(first - margin, 0);
  const int64_t last = std::min(first + kPiece, length_), end = std::min(last + margin, length_);
  std::vector<int32_t>& tokens = piece.tokens;
  tokens.resize(end - start + 2);
  int32_t *read = tokens.data() + 1, *kept = read;
  if (pread(file_, read, 4 * (end - start), 4 * start) != 4 * (end - start))
    fail("Word2Vec", "the temporary file of the corpus cannot be read");
  const loops::Stream chances{loops::mix(seed), 0};
  auto subsample = [&](int64_t from, int64_t to) {
    for (int64_t place = from; place < to; ++place) {
      const Entry entry = entries_[read[place - start] + 1];
      *kept = entry.word;
      kept += chances[place] >> 33 < entry.keep;
    }
    return kept;
  };
  int32_t *centres = subsample(start, first), *after = subsample(first, last), *stop = after;
  subsample(last, end);
  piece.words_used = after - centres - std::count(centres, after, kBreak);

  int32_t* before = centres;
  for (; before > read && centres - before < window && before[-1] != kBreak; --before)
    before[-1] = as_context(before[-1]);
  for (; stop < kept && stop - after < window && *stop != kBreak; ++stop) *stop = as_context(*stop);
  *stop++ = kBreak;
  // A sentence that is left with fewer than two words has no windows.
  int32_t *out = tokens.data(), *sentence = out;
  for (const int32_t token : std::span(before, stop)) {
    *out++ = token;
    if (token == kBreak) sentence = out = out - sentence > 2 ? out : sentence;
  }
  tokens.resize(out - tokens.data());
}

void Rounds::load(std::vector<int32_t>& text, int64_t round, uint64_t seed, int64_t window) {
  const int64_t stride = count_ * kPiece, count = ceil_div(length_ - round * kPiece, stride);
  pieces_.resize(count);
  parallel_for(count, threads_for(count * kPiece * 16), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      load_piece(pieces_[i], round * kPiece + i * stride, seed, window);
  });
  text.assign(1, kBreak);
  for (const Piece& piece : pieces_) {
    text.insert(text.end(), piece.tokens.begin(), piece.tokens.end());
    words_used_ += piece.words_used;
  }
}

}  // namespace tinydnn::text
