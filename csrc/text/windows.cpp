// Each cursor moves through its own part of the text. The cursors are far apart, so a batch seldom
// sums many updates to one word. The windows of a span overlap, so they need few distinct rows.
#include "text/windows.h"

#include <numeric>

#include "core/launch.h"
#include "core/threads.h"
#include "loops/generate.h"

namespace tinydnn::text {
namespace {

// Every size is another shape to compile, so only `Steps` sizes lie between powers of two.
template <int Steps>
int64_t round_up(int64_t count, int64_t least_step) {
  const int64_t step = std::max<int64_t>(std::bit_floor(uint64_t(count)) / Steps, least_step);
  return ceil_div(std::max<int64_t>(count, 1), step) * step;
}

int64_t round_up_slots(int64_t count) {
  return count <= 12 ? round_up<4>(count, 2) : round_up<2>(count, 2);
}

}  // namespace

AliasSampler::AliasSampler(std::span<const double> weights) {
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

class Windows::Batch {
 public:
  explicit Batch(const Windows& windows)
      : from_(windows),
        options_(windows.options_),
        size_(options_.cursors * options_.span),
        starts_{loops::mix(from_.seed_ + from_.round_), 0},
        // All windows in a batch have the same size, so that few slots are padding. Batches cycle
        // through the sizes instead of drawing them, so every epoch has about as many pairs.
        window_(options_.shrink
                    ? 1 + (from_.step_ + int64_t(starts_[size_] >> 33)) % options_.window
                    : options_.window),
        reach_(std::min(window_, from_.rounds_.longest_sentence() - 1)),
        slots_(round_up_slots(std::min(2 * window_, from_.rounds_.longest_sentence() - 1))),
        inputs_(options_.cbow ? 1 : slots_),
        stretch_(options_.span + round_up_slots(2 * reach_)),
        targets_per_window_(options_.negative ? 1 + options_.negative : 0),
        depth_(from_.tree_ ? std::max<int64_t>(from_.tree_->depth(), 1) : 0) {}

  std::vector<Array> make() && {
    for (int64_t cursor = 0; cursor < options_.cursors; ++cursor) spans_.push_back(span_of(cursor));
    context_ = add<int64_t>({size_, slots_});
    if (options_.cbow) present_ = add<float>({size_, 1, slots_});
    if (from_.ngrams_) add_ngrams();
    if (targets_per_window_) {
      targets_ = add<int64_t>({size_, targets_per_window_});
      weights_ = add<float>({size_, inputs_, targets_per_window_});
    }
    if (depth_)
      nodes_ = add<int64_t>({size_, depth_}), turns_ = add<float>({size_, inputs_, depth_});
    const int64_t work = size_ * (slots_ + targets_per_window_ + depth_) * 32;
    const int64_t groups = size_ / options_.sharers;
    parallel_for(groups, threads_for(work), [&](int64_t begin, int64_t end) {
      if (targets_) draw_negatives(begin, end);
      for (int64_t group = begin; group < end; ++group) fill_group(group);
    });
    return std::move(arrays_);
  }

 private:
  template <class T>
  T* add(const Dims& shape) {
    arrays_.push_back(Array::empty(shape, sizeof(T) == 8 ? DType::Int64 : DType::Float32));
    expose(arrays_.back(), true);
    return as<T>(arrays_.back().data());
  }

  // Each cursor starts at a random place in its part. Otherwise, text that repeats could bring
  // every cursor to the same word at once.
  const int32_t* span_of(int64_t cursor) const {
    const int64_t step = (from_.step_ + int64_t(starts_[cursor] >> 32)) % from_.steps_;
    return &from_.text_[1 + (cursor * from_.steps_ + step) * options_.span];
  }

  // In a loop of its own, since the draws miss the cache.
  void draw_negatives(int64_t begin, int64_t end) const {
    const int64_t n = targets_per_window_, step = options_.sharers * n;
    const loops::Stream random{loops::mix(~from_.seed_), from_.draws_};
    for (int64_t group = begin; group < end; ++group)
      for (int64_t i = 1; i < n; ++i)
        targets_[group * step + i] = from_.negatives_(random[group * n + i]);
  }

  // The windows that share negative samples are adjacent, and come from different cursors.
  void fill_group(int64_t group) const {
    const int64_t sharers = options_.sharers, slots = slots_, window = window_;
    const int64_t first_cursor = group / options_.span * sharers, at = group % options_.span;
    const bool by_place = from_.ngrams_.has_value();
    for (int64_t row = group * sharers, cursor = first_cursor; cursor < first_cursor + sharers;
         ++row, ++cursor) {
      const int32_t* centre = spans_[cursor] + at;
      const int64_t place = cursor * stretch_ + reach_ + at;
      int64_t *context = context_ + row * slots, count = 0;
      auto take = [&](int64_t i) {
        context[count++] = by_place ? entries_[place + i] : word_of(centre[i]);
      };
      if (*centre >= 0) {
        for (int64_t i = -1; i >= -window && centre[i] != kBreak; --i) take(i);
        for (int64_t i = 1; i <= window && centre[i] != kBreak; ++i) take(i);
      }
      // Padding repeats a word that is in the cache anyway.
      const int64_t word = std::max(word_of(*centre == kBreak ? centre[-1] : *centre), 0);
      std::fill(context + count, context + slots, by_place ? entries_[place] : word);
      if (present_) fill_ones(present_ + row * slots, count, slots);
      const int64_t inputs = std::min(count, inputs_);
      if (targets_) fill_targets(row, group * sharers, word, inputs);
      if (nodes_) fill_path(row, word, inputs);
    }
  }

  static void fill_ones(float* out, int64_t ones, int64_t size) {
    std::fill_n(out, size, 1.f);
    if (ones < size) std::fill(out + ones, out + size, 0.f);
  }

  void fill_targets(int64_t row, int64_t drawn_row, int64_t centre, int64_t inputs) const {
    const int64_t n = targets_per_window_, *drawn = targets_ + drawn_row * n;
    int64_t* words = targets_ + row * n;
    float* weights = weights_ + row * inputs_ * n;
    fill_ones(weights, inputs * n, inputs_ * n);
    words[0] = centre;
    for (int64_t i = 1; i < n; ++i)
      if ((words[i] = drawn[i]) == centre) [[unlikely]]
        for (int64_t input = 0; input < inputs; ++input) weights[input * n + i] = 0;
  }

  void fill_path(int64_t row, int64_t centre, int64_t inputs) const {
    int64_t *nodes = nodes_ + row * depth_, length = 0;
    float* turns = turns_ + row * inputs_ * depth_;
    std::fill_n(turns, inputs_ * depth_, 0.f);
    from_.tree_->climb(centre, [&](int64_t node, bool second) {
      turns[length] = inputs ? 2 * second - 1 : 0;
      nodes[length++] = node;
    });
    std::fill(nodes + length, nodes + depth_, length ? nodes[0] : 0);
    for (int64_t input = 1; input < inputs; ++input)
      std::copy_n(turns, length, turns + input * depth_);
  }

  // A cursor's stretch is its span, with the words on either side that its windows can reach.
  // Lists the stretches' distinct words, and returns how many they are.
  int64_t list_words(int64_t* words) {
    const int bits = std::bit_width(uint64_t(options_.cursors * stretch_)) + 1;
    std::vector<int32_t> table(size_t(1) << bits, -1);
    entries_.resize(options_.cursors * stretch_);
    int32_t count = 0;
    for (int64_t cursor = 0; cursor < options_.cursors; ++cursor) {
      const int32_t *span = spans_[cursor], *last = span + options_.span - 1;
      int64_t low = 0, high = 0;
      while (low > -reach_ && span[low] != kBreak) --low;
      while (high < reach_ && last[high] != kBreak) ++high;
      for (int64_t i = low; i < options_.span + high; ++i) {
        if (span[i] == kBreak) continue;
        const int64_t word = word_of(span[i]);
        size_t slot = uint64_t(word) * 0x9e3779b97f4a7c15 >> (64 - bits);
        while (table[slot] >= 0 && words[table[slot]] != word)
          slot = (slot + 1) & (table.size() - 1);
        if (table[slot] < 0) words[table[slot] = count++] = word;
        entries_[cursor * stretch_ + reach_ + i] = table[slot];
      }
    }
    return count;
  }

  void add_ngrams() {
    const int64_t count = options_.cursors * stretch_ + 1;
    const int64_t* starts = as<int64_t>(from_.ngrams_->offsets.data());
    const int32_t* all = as<int32_t>(from_.ngrams_->buckets.data());
    int64_t* words = add<int64_t>({count});
    float* sizes = add<float>({count, 1});
    const int64_t distinct = list_words(words);
    std::vector<int64_t> edges(count + 1);
    for (int64_t i = 0; i < count; ++i) {
      if (i >= distinct) words[i] = distinct ? words[i % distinct] : 0;
      const int64_t length = i < distinct ? starts[words[i] + 1] - starts[words[i]] : 0;
      edges[i + 1] = edges[i] + length;
      sizes[i] = float(1 + length);
    }
    const int64_t used = edges[count], padded = round_up<4>(used, 256);
    int64_t* buckets = add<int64_t>({padded});
    std::copy_n(edges.begin(), count, add<int64_t>({count}));
    parallel_for(distinct, threads_for(count * 256), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        std::copy_n(all + starts[words[i]], edges[i + 1] - edges[i], buckets + edges[i]);
    });
    for (int64_t i = used; i < padded; ++i)
      buckets[i] = used ? buckets[std::max(2 * used - 1 - i, {})] : 0;
  }

  const Windows& from_;
  const Options options_;
  const int64_t size_;
  const loops::Stream starts_;
  const int64_t window_, reach_, slots_, inputs_, stretch_, targets_per_window_, depth_;
  std::vector<const int32_t*> spans_;
  std::vector<int32_t> entries_;  // for each place in a stretch, its word's place in `words`
  std::vector<Array> arrays_;
  int64_t *context_ = nullptr, *targets_ = nullptr, *nodes_ = nullptr;
  float *present_ = nullptr, *weights_ = nullptr, *turns_ = nullptr;
};

Windows::Windows(Rounds rounds, Options options, std::span<const double> noise,
                 const HuffmanTree* tree, std::optional<Ngrams> ngrams)
    : rounds_(std::move(rounds)),
      options_(options),
      negatives_(noise),
      tree_(tree),
      ngrams_(std::move(ngrams)) {}

void Windows::start_epoch(uint64_t seed) {
  seed_ = seed;
  draws_ = round_ = step_ = steps_ = 0;
}

double Windows::progress() const {
  const double left = steps_ ? 1 - double(step_) / double(steps_) : 0;
  return (double(round_) - left) / double(rounds_.count());
}

std::vector<Array> Windows::next() {
  const int64_t size = options_.cursors * options_.span;
  while (step_ == steps_) {
    if (round_ == rounds_.count()) return {};
    rounds_.load(text_, round_++, seed_, options_.window);
    step_ = 0;
    steps_ = ceil_div(std::ssize(text_) - 1, size);
    text_.resize(steps_ * size + 2, kBreak);
  }
  std::vector<Array> arrays = Batch(*this).make();
  ++step_;
  draws_ += size * (1 + options_.negative);
  return arrays;
}

}  // namespace tinydnn::text
