// Bindings of phrases: their table, and counting and joining Python's sentences.
#include "text/phrases.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>

#include "bindings/sentences.h"

namespace tinydnn {
namespace {

using text::Phraser, text::Table;

std::string copied(const nb::str& string) {
  std::string room;
  return std::string(utf8(string, room));
}

// A sentence that is being counted or joined.
class Work {
 public:
  text::Sentence sentence;

  bool read(const Phraser& phraser, Sentences& source) {
    sentence.clear(phraser.delimiter()), objects_.clear();
    return source.read([&](std::string_view word) { sentence.add(word); },
                       [&](nb::object word) { add(source.who, source.number, std::move(word)); });
  }

  void read(const Phraser& phraser, nb::handle words) {
    static const std::string who = "Phrases";
    sentence.clear(phraser.delimiter()), objects_.clear();
    read_words(who, -1, words, [&](nb::object word) { add(who, -1, std::move(word)); });
  }

  // Its words and phrases or, if `scored`, each of them in a pair with its score or None.
  nb::list joined(const Phraser& phraser, bool scored) {
    phraser.find(sentence, phrases_);
    tokens_.clear();
    auto phrase = phrases_.begin();
    for (size_t word = 0; word < sentence.size(); ++word) {
      if (phrase != phrases_.end() && phrase->first == word) {
        nb::object token = strings_(sentence.joined(word, phrase->last));
        tokens_.push_back(scored ? nb::make_tuple(token, phrase->score) : std::move(token));
        word = phrase++->last;
      } else if (!sentence[word].empty() || phraser.is_connector("")) {  // gensim drops the others
        nb::object token = objects_.empty() ? strings_(sentence[word]) : std::move(objects_[word]);
        tokens_.push_back(scored ? nb::make_tuple(token, nb::none()) : std::move(token));
      }
    }
    nb::object list = checked(PyList_New(tokens_.size()));
    for (size_t i = 0; i < tokens_.size(); ++i)
      PyList_SET_ITEM(list.ptr(), i, tokens_[i].release().ptr());
    return nb::steal<nb::list>(list.release());
  }

  void add_phrases(const Phraser& phraser, nb::dict& scores) {
    phraser.find(sentence, phrases_);
    for (const auto [first, last, score] : phrases_)
      scores[strings_(sentence.joined(first, last))] = score;
  }

 private:
  void add(const std::string& who, int64_t number, nb::object word) {
    if (!PyUnicode_Check(word.ptr()))
      refuse_sentence(who, number, nb::str("holds {!r:.40}, which is not a str").format(word));
    sentence.add(utf8(word, room_));
    objects_.push_back(std::move(word));
  }

  std::vector<nb::object> objects_, tokens_;  // the former is empty if the words come from text
  std::vector<text::Phrase> phrases_;
  Strings strings_;
  std::string room_;
};

// A Phraser, with room for one call. A call that starts during another makes its own.
struct Joiner : Phraser {
  using Phraser::Phraser;

  List join(nb::handle words, bool scored) {
    auto work = borrow();
    work->read(*this, words);
    return finish(std::move(work), scored);
  }

  std::optional<List> join_next(Sentences& source) {
    auto work = borrow();
    if (!work->read(*this, source)) return {};
    return finish(std::move(work), false);
  }

 private:
  std::shared_ptr<Work> borrow() { return spare_ ? std::move(spare_) : std::make_shared<Work>(); }

  List finish(std::shared_ptr<Work> work, bool scored) {
    nb::list tokens = work->joined(*this, scored);
    spare_ = std::move(work);
    return tokens;
  }

  std::shared_ptr<Work> spare_;
};

std::tuple<Table, int64_t, int64_t> count(const Joiner& phraser, Sentences& source, double most,
                                          Report report, int64_t report_every) {
  Table counts;
  int64_t words = 0, least = 1;
  for (Work work; work.read(phraser, source);) {
    phraser.count(work.sentence, counts);
    words += work.sentence.size();
    if (counts.size() > most) counts = text::pruned(counts, least++);
    if (source.number % std::max<int64_t>(report_every, 1) == 0)
      report(source.number, counts.size());
  }
  return {std::move(counts), words, least};
}

// `scoring` is a scorer's name, a function of three counts and the table's size, or None.
text::Scorer scorer(nb::object scoring, double min_count, double threshold, double total_words) {
  if (scoring.is_none()) return {};
  if (nb::isinstance<nb::str>(scoring))
    return scoring.equal(nb::str("npmi")) ? text::npmi_scorer(min_count, total_words)
                                          : text::mikolov_scorer(min_count, threshold);
  return {[scoring](double first, double last, double both, int64_t size) {
    return nb::cast<double>(scoring(int64_t(first), int64_t(last), int64_t(both), size));
  }};
}

void bind_table(nb::module_& module) {
  nb::class_<Table>(module, "PhraseTable")
      .def(nb::init<>())
      .def("__len__", &Table::size)
      .def("get",
           [](const Table& table, nb::str key) {
             const double* value = table.find({copied(key)});
             return value ? std::optional(*value) : std::nullopt;
           })
      .def("set", [](Table& table, nb::str key, double value) { table.add({copied(key)}) = value; })
      .def("erase", [](Table& table, nb::str key) { return table.erase({copied(key)}); })
      .def("keys",
           [](const Table& table) {
             nb::typed<nb::list, nb::str> keys;
             table.for_each([&](std::string_view key, double) { keys.append(decode(key)); });
             return keys;
           })
      .def(
          "values",
          [](const Table& table) {
            std::vector<double> values;
            table.for_each([&](std::string_view, double value) { values.push_back(value); });
            return nb::bytearray(values.data(), values.size() * sizeof(double));
          },
          "As float64.")
      .def("add",
           [](Table& table, const Table& other) {
             other.for_each([&](std::string_view key, double value) { table.add(key) += value; });
           })
      .def("pruned", &text::pruned);
}

}  // namespace

void bind_phrases(nb::module_& module) {
  using namespace nb::literals;
  bind_table(module);
  nb::class_<Joiner>(module, "Joiner")
      .def(
          "__init__",
          [](Joiner* self, std::shared_ptr<Table> table, nb::str delimiter,
             const std::vector<nb::str>& connectors, double threshold, nb::object scoring,
             double min_count, double total_words) {
            std::vector<std::string> words;
            for (const nb::str& word : connectors) words.push_back(copied(word));
            new (self) Joiner(table, copied(delimiter), words, threshold,
                              scorer(scoring, min_count, threshold, total_words));
          },
          "table"_a, "delimiter"_a, "connectors"_a, "threshold"_a, "scoring"_a = nb::none(),
          "min_count"_a = 0, "total_words"_a = 0)
      .def("count", &count, "The counts, the number of words, and the next pruning's least count.")
      .def("scores", [](const Joiner& self) { return self.scores(); })
      .def("join", &Joiner::join, "words"_a.none(), "scored"_a)
      .def("join_next", &Joiner::join_next)
      .def("find", [](const Joiner& self, Sentences& source) {
        nb::typed<nb::dict, nb::str, double> scores;
        for (Work work; work.read(self, source);) work.add_phrases(self, scores);
        return scores;
      });
}

}  // namespace tinydnn
