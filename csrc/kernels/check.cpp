// The range check.
#include "kernels/check.h"

#include <charconv>

#include "kernels/staging.h"
#include "loops/vectorise.h"

namespace tinydnn::kernels {
namespace {

template <class T>
bool all_within(const T* values, int64_t n, double low, double high) {
  int64_t outside = 0;
  for (int64_t i = 0; i < n; ++i)
    outside |= !(double(values[i]) >= low) | !(double(values[i]) <= high);
  return !outside;
}

template <class T>
[[noreturn]] void complain(ErrorType error, std::string message, T value) {
  char digits[32];  // as few as tell the value from its neighbours, such as the bound
  const std::string text(digits, std::to_chars(digits, std::end(digits), value).ptr);
  if (const size_t at = message.find("{}"); at != std::string::npos)
    message.replace(at, 2, value == value ? text : "nan");
  if (error == ErrorType::Index) throw IndexError(message);
  if (error == ErrorType::Value) throw ValueError(message);
  throw RuntimeError(message);
}

struct Check {
  ErrorType error;
  std::string message;

  void fields(auto field) {
    field("error", error, {"runtime", "index", "value"});
    field("message", message);
  }
};

// Scalars: the bounds.
Plan plan_check(const Problem& problem, const Check& check) {
  const Layout in = packed(problem["input"], compute_type(problem["input"].dtype));
  const int64_t n = in.extent();
  const Plan plan = with_compute_type(in.dtype, [&]<class T>() -> Plan {
    return {"loop:check",
            [=, within = loops::vectorised<all_within<T>>()](Data data, const double* bounds) {
              const T* value = as<T>(data[1]);
              if (within(value, n, bounds[0], bounds[1])) return;
              while (all_within(value, 1, bounds[0], bounds[1])) ++value;
              complain(check.error, check.message, *value);
            }};
  });
  return staged(plan, problem.operands, {problem["unused"], in});
}

const KernelWith<Check> kCheck{
    {.name = "check_range", .outputs = {"unused"}, .inputs = {"input"}, .has_effects = true},
    plan_check};

}  // namespace

void check_range(const Array& x, double low, double high, ErrorType error, std::string message) {
  if (x.numel() == 0) return;
  const Array unused = Array::empty({}, DType::Bool);  // a call without a result would not run
  launch(kCheck, {&unused}, {&x}, {error, std::move(message)}, {low, high});
}

}  // namespace tinydnn::kernels
