// What kernels and formulas declare about themselves, and attributes as Python values.
#include <unordered_map>

#include "bindings/bindings.h"

namespace tinydnn {
namespace {

// The field's name as a dict's key. The strings are made once, and never released.
nb::handle key_of(const Field& field) {
  static auto& keys = *new std::unordered_map<const char*, PyObject*>;
  PyObject*& key = keys[field.name];
  return key ? key : key = PyUnicode_InternFromString(field.name);
}

void write(const char* op, const Field& field, nb::handle value, Dims& words) {
  auto check_length = [&] {
    if (nb::len(value) != field.parts.size())
      fail<ValueError>(op, "expected ", field.parts.size(), " values for ", field.name, ", got ",
                       nb::repr(value).c_str());
  };
  switch (field.kind) {
    case Field::Int:
      return words.push_back(nb::cast<int64_t>(value));
    case Field::Float:
      return words.push_back(std::bit_cast<int64_t>(nb::cast<double>(value)));
    case Field::Bool:
      return words.push_back(bool(nb::bool_(value)));
    case Field::Dtype:
      return words.push_back(int64_t(nb::cast<DType>(value)));
    case Field::Formula:
      return words.push_back(
          value.is_none() ? 0 : std::bit_cast<int64_t>(nb::cast<const Formula*>(value)));
    case Field::Text:
      return write_text(words, nb::cast<std::string>(value));
    case Field::Enum: {
      const std::string name = nb::cast<std::string>(value);
      const auto found = std::find(field.choices.begin(), field.choices.end(), name);
      if (found == field.choices.end()) fail<ValueError>(op, field.name, " cannot be '", name, "'");
      return words.push_back(found - field.choices.begin());
    }
    case Field::List:
      words.push_back(nb::len(value));
      for (nb::handle item : value) write(op, field.parts[0], item, words);
      return;
    case Field::Tuple:
      check_length();
      for (size_t i = 0; i < field.parts.size(); ++i) write(op, field.parts[i], value[i], words);
      return;
    case Field::Struct:
      check_length();
      for (const Field& part : field.parts) write(op, part, value[key_of(part)], words);
  }
}

// Moves `word` past the value.
nb::object read(const Field& field, const int64_t*& word) {
  nb::list items;
  switch (field.kind) {
    case Field::Int:
      return nb::cast(*word++);
    case Field::Float:
      return nb::cast(std::bit_cast<double>(*word++));
    case Field::Bool:
      return nb::cast(bool(*word++));
    case Field::Dtype:
      return nb::cast(DType(*word++));
    case Field::Formula:
      return nb::cast(std::bit_cast<const Formula*>(*word++), nb::rv_policy::reference);
    case Field::Text:
      return nb::cast(read_text(word));
    case Field::Enum:
      return nb::str(field.choices[*word++]);
    case Field::List:
      for (int64_t left = *word++; left > 0; --left) items.append(read(field.parts[0], word));
      return items;
    case Field::Tuple:
      for (const Field& part : field.parts) items.append(read(part, word));
      return nb::tuple(items);
    case Field::Struct:
      break;
  }
  nb::dict members;
  for (const Field& part : field.parts) members[key_of(part)] = read(part, word);
  return members;
}

void bind_formula_traits(nb::module_& module) {
  nb::class_<Formula>(module, "Formula")
      .def_ro("name", &Formula::name)
      .def_ro("parameter_count", &Formula::parameters)
      .def_prop_ro("is_activation", [](const Formula& f) { return f.activation.has_value(); })
      .def_prop_ro(
          "gradient",
          [](const Formula& f) { return f.gradient ? std::optional(f.gradient) : std::nullopt; },
          nb::rv_policy::reference)
      .def_prop_ro("gradient_takes_input",
                   [](const Formula& f) {
                     return f.gradient && f.activation->gradient_takes != GradientTakes::Result;
                   })
      .def_prop_ro("gradient_takes_result",
                   [](const Formula& f) {
                     return f.gradient && f.activation->gradient_takes != GradientTakes::Input;
                   })
      .def_prop_ro(
          "gated",
          [](const Formula& f) -> std::optional<std::string> {
            if (!f.activation || !f.activation->gated) return std::nullopt;
            return f.activation->gated;
          },
          "The name of the formula that computes ``x * f(x)``.");
  module.def(
      "formulas",
      [] {
        std::vector<const Formula*> all;
        for (const Formula& formula : loops::formulas()) all.push_back(&formula);
        return all;
      },
      nb::rv_policy::reference);
}

}  // namespace

Dims encode_attributes(const Kernel& kernel, nb::handle values) {
  Dims words;
  write(kernel.name, kernel.attributes, values, words);
  return words;
}

nb::object decode_attributes(const Kernel& kernel, const Dims& words) {
  const int64_t* word = words.begin();
  return read(kernel.attributes, word);
}

void bind_declarations(nb::module_& module) {
  bind_formula_traits(module);
  nb::class_<Slot>(module, "Slot")
      .def_ro("name", &Slot::name)
      .def_ro("optional", &Slot::optional)
      .def_ro("variadic", &Slot::variadic);
  nb::class_<Kernel>(module, "Kernel")
      .def_ro("name", &Kernel::name)
      .def_ro("outputs", &Kernel::outputs)
      .def_ro("inputs", &Kernel::inputs)
      .def_ro("reads_outputs", &Kernel::reads_outputs)
      .def("must_run",
           [](const Kernel& kernel, Attributes values) {
             return kernel.must_run(encode_attributes(kernel, values));
           })
      .def_prop_ro("keeps",
                   [](const Kernel& kernel) {
                     return kernel.keeps ? std::optional<std::string>(kernel.keeps) : std::nullopt;
                   })
      .def(
          "encode",
          [](const Kernel& kernel, Attributes values) { return encode_attributes(kernel, values); },
          "The attributes as integers, which are equal if the attributes have the same bits.");
  module.def("kernels", &Kernel::all, nb::rv_policy::reference);
}

}  // namespace tinydnn
