// A kernel's attributes: a typed struct for its planner, and a row of words for the plan cache.
//
// The struct names its members once, in `fields`, and everything else is derived from that:
//
//   struct Sort {
//     int axis;
//     bool descending;
//     void fields(auto field) { field("axis", axis), field("descending", descending); }
//   };
//
// A member is an integer, a double, a bool, a DType, a formula, a string, an enum (whose field also
// lists the names of its values), another such struct, or an array or a vector of these.
#pragma once

#include <array>
#include <bit>
#include <string>
#include <vector>

#include "core/formula.h"
#include "core/small_vector.h"

namespace tinydnn {

using Choices = std::initializer_list<const char*>;

struct NoAttributes {
  void fields(auto) {}
};

// The name and type of an attribute, with which the bindings translate between words and Python.
struct Field {
  // A scalar takes one word. A text or a list takes one for its length, and then its contents:
  // the items of a list, or the bytes of a text, eight to a word.
  enum Kind { Int, Float, Bool, Dtype, Formula, Enum, Text, List, Tuple, Struct };

  const char* name;
  Kind kind;
  std::vector<const char*> choices{};  // of an enum
  std::vector<Field> parts{};          // of a tuple or a struct; a list has one for all its items
};

template <class T>
constexpr Field::Kind kind_of() {
  if (std::is_same_v<T, bool>) return Field::Bool;
  if (std::is_same_v<T, double>) return Field::Float;
  if (std::is_same_v<T, DType>) return Field::Dtype;
  if (std::is_same_v<T, const Formula*>) return Field::Formula;
  if (std::is_same_v<T, std::string>) return Field::Text;
  if (std::is_enum_v<T>) return Field::Enum;
  if (std::is_integral_v<T>) return Field::Int;
  if (requires(T items) { items.clear(); }) return Field::List;
  return requires(T items) { items.size(); } ? Field::Tuple : Field::Struct;
}

template <class T>
Field field_of(const char* name, T value, Choices choices = {}) {
  constexpr Field::Kind kind = kind_of<T>();
  Field result{name, kind, choices};
  auto add = [&](const char* name, auto part, Choices choices = {}) {
    result.parts.push_back(field_of(name, part, choices));
  };
  if constexpr (kind == Field::Struct) value.fields(add);
  if constexpr (kind == Field::List) add(name, typename T::value_type{});
  if constexpr (kind == Field::Tuple)
    for (auto item : value) add(name, item);
  return result;
}

// Calls `visit` on each scalar and string in `value`, in the order of the words. It may change
// them.
template <class T>
void for_each_scalar(T& value, auto& visit) {
  constexpr Field::Kind kind = kind_of<T>();
  if constexpr (kind == Field::Struct) {
    value.fields([&](const char*, auto& part, Choices = {}) { for_each_scalar(part, visit); });
  } else if constexpr (kind == Field::Tuple || kind == Field::List) {
    if constexpr (kind == Field::List) {
      int64_t length = std::ssize(value);
      visit(length);
      value.resize(length);
    }
    for (auto& item : value) for_each_scalar(item, visit);
  } else {
    visit(value);
  }
}

inline void write_text(Dims& words, std::string_view text) {
  words.push_back(std::ssize(text));
  const int start = words.size();
  for (size_t at = 0; at < text.size(); at += 8) words.push_back(0);
  text.copy(reinterpret_cast<char*>(words.begin() + start), text.size());
}

// Moves `word` past the text.
inline std::string read_text(const int64_t*& word) {
  std::string text(reinterpret_cast<const char*>(word + 1), *word);
  word += 1 + (text.size() + 7) / 8;
  return text;
}

template <class Attributes>
Dims encode(Attributes attributes) {
  Dims words;
  auto write = [&]<class T>(T& scalar) {
    if constexpr (kind_of<T>() == Field::Text)
      write_text(words, scalar);
    else if constexpr (sizeof(T) == sizeof(int64_t))
      words.push_back(std::bit_cast<int64_t>(scalar));
    else
      words.push_back(int64_t(scalar));
  };
  for_each_scalar(attributes, write);
  return words;
}

template <class Attributes>
Attributes decode(const Dims& words) {
  Attributes attributes{};
  auto read = [word = words.begin()]<class T>(T& scalar) mutable {
    if constexpr (kind_of<T>() == Field::Text)
      scalar = read_text(word);
    else if constexpr (sizeof(T) == sizeof(int64_t))
      scalar = std::bit_cast<T>(*word++);
    else
      scalar = T(*word++);
  };
  for_each_scalar(attributes, read);
  return attributes;
}

}  // namespace tinydnn
