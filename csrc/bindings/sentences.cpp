// Reading sentences: as lists of words, or into word numbers and counts.
#include "bindings/sentences.h"

#include <nanobind/stl/tuple.h>

#include <bit>
#include <utility>

namespace tinydnn {

std::string_view encode(nb::handle string, std::string& room) {
  const Py_ssize_t length = PyUnicode_GetLength(string.ptr());
  if (length < 0) throw nb::python_error();
  const int kind = PyUnicode_KIND(string.ptr());
  const void* data = PyUnicode_DATA(string.ptr());
  if (room.size() < size_t(4 * length)) room.resize(4 * length);
  char* out = room.data();
  for (Py_ssize_t i = 0; i < length; ++i) {
    const Py_UCS4 code = PyUnicode_READ(kind, data, i);
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = char(more ? 0xff80 >> more | code >> 6 * more : code);
    while (more--) *out++ = char(0x80 | (code >> 6 * more & 63));
  }
  return {room.data(), out};
}

nb::object decode(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogatepass"));
}

nb::object Strings::operator()(const text::Key& word) {
  if (word.text.size() > 16) return decode(word.text);
  constexpr size_t kMost = 1 << 13;  // so that they stay in the processor's cache
  // It starts small, so that reading a few lines stays cheap.
  if (misses_ >= recent_.size() && recent_.size() < kMost)
    recent_.resize(std::min(std::bit_ceil(4 * misses_ + 64), kMost));
  auto& [old, string] = recent_[word.hash & (recent_.size() - 1)];
  const auto now = word.ending();
  if ((old[0] ^ now[0]) | (old[1] ^ now[1]) | (old[2] ^ now[2]) || !string)
    string = decode(word.text), old = now, ++misses_;
  return string;
}

void refuse_sentence(const std::string& who, int64_t number, const nb::str& reason) {
  const std::string which = number < 0 ? "the sentence" : "sentence " + std::to_string(number);
  PyErr_Format(PyExc_TypeError, "%s: %s %U", who.c_str(), which.c_str(), reason.ptr());
  throw nb::python_error();
}

nb::object words_of(const std::string& who, int64_t number, nb::handle sentence) {
  if (PyUnicode_Check(sentence.ptr()) || PyBytes_Check(sentence.ptr()))
    refuse_sentence(who, number,
                    nb::str("is the string {!r}, not a list of words (tokens); split() it")
                        .format(sentence[nb::slice(40)]));
  try {
    return nb::iter(sentence);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    refuse_sentence(who, number, nb::str("is not a list of words: {}").format(error.value()));
  }
}

namespace {

using Write = nb::typed<nb::callable, nb::object(nb::bytes)>;

// Gives each word a number when it first appears, and counts it.
struct Numbering {
  List words;
  std::vector<int64_t> counts;
  int64_t sentences = 0, longest = 0;

  // Passes the numbers to `write` as bytes of int32, with -1 after each sentence that has words.
  void read(Sentences& source, Write write, Report report, int64_t report_every) {
    std::vector<int32_t> pending;
    int64_t length = 0;
    const auto flush = [&] {
      write(nb::bytes(pending.data(), pending.size() * sizeof(int32_t)));
      pending.clear();
    };
    const auto put = [&](int32_t number) {
      pending.push_back(number);
      if (pending.size() == 1 << 16) flush();
    };
    const auto use = [&](int32_t number) { ++counts[number], ++length, put(number); };
    std::vector<text::Key> texts;  // looked up together, so that their cache misses overlap
    const auto use_texts = [&] {
      strings_.prefetch(texts);
      for (const text::Key& word : texts) use(number_of(word, {}));
      texts.clear();
    };
    while (source.read([&](std::string_view word) { texts.emplace_back(word); },
                       [&](nb::object word) { use(number_of(word, source)); }, use_texts)) {
      use_texts();
      if (!length) continue;
      put(-1);
      longest = std::max(longest, std::exchange(length, 0));
      if (++sentences % report_every == 0) report(sentences, counts.size());
    }
    flush();
  }

 private:
  int32_t add(nb::handle word) {
    if (counts.size() == INT32_MAX)
      throw std::length_error("the corpus has too many distinct words");
    words.append(word), counts.push_back(0);
    return counts.size() - 1;
  }

  int32_t number_of(const text::Key& key, nb::handle word) {
    if (const int32_t* known = strings_.find(key)) return *known;
    return strings_.add(key, word ? add(word) : add(decode(key.text)));
  }

  int32_t number_of(nb::handle word, const Sentences& source) {
    if (PyUnicode_Check(word.ptr())) return number_of(utf8(word, room_), word);
    if (PyObject* known = PyDict_GetItemWithError(others_.ptr(), word.ptr()))
      return PyLong_AsLong(known);
    if (PyErr_Occurred()) {
      nb::python_error error;
      if (!error.matches(PyExc_TypeError)) throw error;
      refuse_sentence(source.who, source.number,
                      nb::str("is not a list of words: {}").format(error.value()));
    }
    others_[word] = counts.size();
    return add(word);
  }

  text::StringTable<int32_t> strings_;
  nb::dict others_;
  std::string room_;
};

}  // namespace

void bind_sentences(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Sentences>(module, "Sentences")
      .def(nb::init<std::string, nb::handle, int64_t>(), "who"_a, "items"_a.none(), "longest"_a = 0)
      .def("next", [](Sentences& self) -> std::optional<List> {
        nb::list words;
        if (!self.read([&](std::string_view word) { words.append(self.strings(word)); },
                       [&](nb::object word) { words.append(word); }))
          return {};
        return words;
      });
  module.def(
      "number_words",
      [](Sentences& source, Write write, Report report, int64_t report_every) {
        Numbering found;
        found.read(source, write, report, std::max<int64_t>(report_every, 1));
        const nb::bytearray counts(found.counts.data(), found.counts.size() * sizeof(int64_t));
        return std::tuple(found.words, counts, found.sentences, found.longest);
      },
      "The words, their counts as int64, the number of sentences and the longest one's length.");
}

}  // namespace tinydnn
