// Python's strings as UTF-8, and a corpus as a stream of sentences.
#pragma once

#include "bindings/bindings.h"
#include "text/splitter.h"
#include "text/string_table.h"

namespace tinydnn {

using List = nb::typed<nb::list, nb::any>;
using Report = nb::typed<nb::callable, void(int64_t, int64_t)>;  // sentences, distinct keys

inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

// Lone surrogates pass both ways. PyUnicode_AsUTF8 refuses them, and leaves a copy in each string.
std::string_view encode(nb::handle string, std::string& room);
nb::object decode(std::string_view text);

// A str's text, which lives as long as the str and `room` do.
inline std::string_view utf8(nb::handle string, std::string& room) {
  if (!PyUnicode_IS_COMPACT_ASCII(string.ptr())) return encode(string, room);
  return {static_cast<const char*>(PyUnicode_DATA(string.ptr())),
          size_t(PyUnicode_GET_LENGTH(string.ptr()))};
}

// Decodes words, and gives out a recent word's str again, which saves both time and memory.
class Strings {
 public:
  nb::object operator()(const text::Key& word);

 private:
  struct Recent {
    std::array<uint64_t, 3> ending;
    nb::object string;
  };
  std::vector<Recent> recent_;
  size_t misses_ = 0;
};

// Raises a TypeError that starts with `who`. A negative `number` stands for a lone sentence.
[[noreturn]] void refuse_sentence(const std::string& who, int64_t number, const nb::str& reason);
nb::object words_of(const std::string& who, int64_t number, nb::handle sentence);

// Calls use(word) for each object in a sentence.
void read_words(const std::string& who, int64_t number, nb::handle sentence, auto&& use) {
  const nb::object words = words_of(who, number, sentence);
  for (uint16_t read = 0; nb::object word = nb::steal(PyIter_Next(words.ptr()));) {
    use(std::move(word));
    if (!++read && PyErr_CheckSignals()) break;
  }
  if (PyErr_Occurred()) throw nb::python_error();
}

// Sentences, from an iterable of them or, if `longest` is not 0, of text for a Splitter.
class Sentences {
 public:
  Sentences(std::string who, nb::handle items, int64_t longest)
      : who(std::move(who)), items_(nb::iter(items)), is_text_(longest), splitter_(longest) {}

  // Gives the next sentence's words to one of the two functions. False if there is none.
  // The texts stay valid until the next read, or until it calls `finish_texts`.
  template <class Finish = void (*)()>
  bool read(auto&& use_text, auto&& use_object, Finish finish_texts = [] {}) {
    while (!is_text_ || !splitter_.take(use_text)) {
      finish_texts();
      if (PyErr_CheckSignals()) throw nb::python_error();
      item_ = nb::steal(PyIter_Next(items_.ptr()));
      if (PyErr_Occurred()) throw nb::python_error();
      if (!item_) return false;
      if (!is_text_) {
        read_words(who, number, item_, use_object);
        break;
      }
      splitter_.feed(utf8(nb::cast<nb::str>(item_), room_));
    }
    return ++number, true;
  }

  const std::string who;  // for errors
  int64_t number = 0;     // of the sentence that is being read
  Strings strings;

 private:
  nb::object items_, item_;
  bool is_text_;
  text::Splitter splitter_;
  std::string room_;
};

}  // namespace tinydnn
