// Each row of a batch is a cursor that moves through its own span of text. The rows are far apart,
// so a batch seldom sums many updates to one word, and a row's words are still in cache for the
// next batch.
#include "text/windows.h"

#include <unistd.h>

#include <numeric>
#include <utility>

#include "core/launch.h"
#include "core/threads.h"
#include "loops/generate.h"

namespace tinydnn::text {
namespace {

constexpr int64_t kPiece = 8192, kPiecesInRound = 128;
// How many CBOW windows share their negative samples, as the pairs in a skip-gram window do. The
// samples' vectors are then read from memory once.
constexpr int64_t kSharers = 4;

// Every number of slots is another shape to compile, so there are only a few.
int64_t round_up_slots(int64_t count) {
  const int64_t step = std::max<int64_t>(std::bit_floor(uint64_t(count)) / 2, 2);
  return ceil_div(std::max<int64_t>(count, 1), count <= 12 ? 2 : step) * (count <= 12 ? 2 : step);
}

}  // namespace

AliasSampler::AliasSampler(const std::vector<double>& weights) {
  const double mean = std::accumulate(weights.begin(), weights.end(), 0.) / double(weights.size());
  std::vector<double> heights;
  std::vector<int32_t> low, high;
  for (double weight : weights) {
    (weight < mean ? low : high).push_back(int32_t(columns_.size()));
    columns_.push_back({UINT32_MAX, int32_t(columns_.size())});
    heights.push_back(weight / mean);
  }
  while (!low.empty() && !high.empty()) {
    const int32_t filled = low.back(), giver = high.back();
    low.pop_back();
    columns_[filled] = {uint32_t(std::min(heights[filled] * 0x1p32, 0x1p32 - 1)), giver};
    if ((heights[giver] -= 1 - heights[filled]) >= 1) continue;
    high.pop_back();
    low.push_back(giver);
  }
}

Windows::Windows(Corpus corpus, const std::vector<double>& noise, Options options)
    : corpus_(std::move(corpus)),
      negatives_(noise),
      options_(options),
      rounds_(ceil_div(corpus_.length, kPiece * kPiecesInRound)) {}

void Windows::start_epoch(uint64_t seed) {
  seed_ = seed;
  draws_ = round_ = step_ = steps_ = 0;
}

double Windows::progress() const {
  return (double(round_) - (steps_ ? 1 - double(step_) / double(steps_) : 0)) / double(rounds_);
}

// Whether a word is kept depends only on its place, so pieces agree where their margins overlap.
void Windows::load_piece(int64_t first, int64_t last) {
  const int64_t margin = std::min(corpus_.longest_sentence, 16 * options_.window + 64);
  const int64_t start = std::max<int64_t>(first - margin, 0);
  read_.resize(std::min(last + margin, corpus_.length) - start);
  if (pread(corpus_.file, read_.data(), 4 * read_.size(), 4 * start) != 4 * std::ssize(read_))
    fail("Word2Vec", "the temporary file of the corpus cannot be read");
  const loops::Stream chances{loops::mix(seed_), 0};
  for (int64_t place = start; int32_t number : read_) {
    const int32_t word = number < 0 ? -1 : corpus_.words[number];
    const bool kept =
        word >= 0 && double(int64_t(chances[place] >> 11)) * 0x1p-53 < corpus_.keep[word];
    if (kept && place >= first && place < last) centres_.push_back(int32_t(text_.size()));
    if (kept || number < 0) text_.push_back(word);
    ++place;
  }
  text_.push_back(-1);
}

void Windows::load_round() {
  text_.assign(1, -1);
  centres_.clear();
  for (int64_t first = round_ * kPiece; first < corpus_.length; first += rounds_ * kPiece)
    load_piece(first, std::min(first + kPiece, corpus_.length));
  words_used_ += std::ssize(centres_);
  std::erase_if(centres_, [&](int32_t at) { return text_[at - 1] < 0 && text_[at + 1] < 0; });
  ++round_;
  step_ = 0;
  steps_ = ceil_div(std::ssize(centres_), options_.batch);
}

std::optional<WindowBatch> Windows::next() {
  while (step_ == steps_) {
    if (round_ == rounds_) return std::nullopt;
    load_round();
  }
  const int64_t batch = options_.batch, targets = 1 + options_.negative, step = step_++;
  const loops::Stream random{loops::mix(~seed_), std::exchange(draws_, draws_ + batch * targets)};
  const loops::Stream starts{loops::mix(seed_ + round_), 0};
  // All windows in a batch have the same size, so that few slots are padding. Batches cycle through
  // the sizes instead of drawing them, so every epoch has as many pairs and their losses are
  // comparable.
  const int64_t turn = step + int64_t(starts[batch] >> 33);
  const int64_t window = options_.shrink ? 1 + turn % options_.window : options_.window;
  const int64_t slots = round_up_slots(std::min(2 * window, corpus_.longest_sentence - 1));
  const bool pooled = options_.pooled;
  const int64_t sharers = pooled ? std::clamp<int64_t>(batch / 8, 1, kSharers) : 1;
  WindowBatch out{
      Array::empty({batch, slots}, DType::Int64), Array::empty({batch, targets}, DType::Int64),
      Array::empty(pooled ? Dims{batch, 1, slots} : Dims{batch, slots, targets}, DType::Float32),
      Array::empty({pooled ? batch : 0, 1, targets}, DType::Float32)};
  for (const Array* x : {&out.context, &out.targets, &out.weights, &out.target_weights})
    expose(*x, true);

  parallel_for(batch, threads_for(batch * slots * targets * 16), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      int64_t* context = as<int64_t>(out.context.data()) + row * slots;
      int64_t* words = as<int64_t>(out.targets.data()) + row * targets;
      // Each row starts at a random offset in its span. Otherwise, text that repeats could bring
      // every row to the same word at once.
      const int64_t number = row * steps_ + (step + int64_t(starts[row] >> 32)) % steps_;
      const int32_t* centre = &text_[centres_[number % centres_.size()]];
      int64_t count = 0;
      if (number < std::ssize(centres_)) {
        for (int side : {-1, 1})
          for (int64_t i = 1; i <= window && centre[side * i] >= 0; ++i)
            context[count++] = centre[side * i];
      }
      std::fill(context + count, context + slots, count ? context[0] : *centre);
      words[0] = *centre;
      for (int64_t i = 1; i < targets; ++i)
        words[i] = negatives_(random[row / sharers * targets + i]);

      float* weights = as<float>(out.weights.data()) + row * out.weights.strides[0];
      float* first = pooled ? as<float>(out.target_weights.data()) + row * targets : weights;
      if (pooled)
        for (int64_t i = 0; i < slots; ++i) weights[i] = i < count;
      else
        for (int64_t i = 0; i < slots * targets; ++i) weights[i] = i < count * targets;
      if (pooled) std::fill_n(first, targets, count > 0);
      for (int64_t i = 1; i < targets; ++i)
        for (int64_t slot = 0; words[i] == *centre && slot < (pooled ? 1 : slots); ++slot)
          first[slot * targets + i] = 0;
    }
  });
  return out;
}

}  // namespace tinydnn::text
