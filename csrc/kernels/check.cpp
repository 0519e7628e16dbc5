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
[[noreturn]] void complain(int64_t error, std::string message, T value) {
  char digits[32];  // as few as tell the value from its neighbours, such as the bound
  const std::string text(digits, std::to_chars(digits, std::end(digits), value).ptr);
  if (const size_t at = message.find("{}"); at != std::string::npos)
    message.replace(at, 2, value == value ? text : "nan");
  if (error == 1) throw IndexError(message);
  if (error == 2) throw ValueError(message);
  throw RuntimeError(message);
}

// Attributes: the error, then the bytes of the message. Scalars: the bounds.
Plan plan_check(const Problem& problem) {
  const Layout& in = problem.operands[1];
  const int64_t error = problem.attributes[0], n = in.numel();
  const std::string message = reinterpret_cast<const char*>(problem.attributes.begin() + 1);
  const Plan plan = with_compute_type(in.dtype, [&]<class T>() -> Plan {
    return {"loop:check",
            [=, within = loops::vectorised<all_within<T>>()](Data data, const double* bounds) {
              const T* value = as<T>(data[1]);
              if (within(value, n, bounds[0], bounds[1])) return;
              while (all_within(value, 1, bounds[0], bounds[1])) ++value;
              complain(error, message, *value);
            }};
  });
  return staged(plan, problem.operands, {problem.operands[0], in.dense_as(compute_type(in.dtype))});
}

const Kernel kCheck{"check_range", plan_check};

}  // namespace

void check_range(const Array& x, double low, double high, int error, const std::string& message) {
  if (x.numel() == 0) return;
  Dims attributes(2 + int(message.size()) / 8, 0);
  attributes[0] = error;
  std::memcpy(attributes.begin() + 1, message.data(), message.size());
  const Array unused = Array::empty({}, DType::Bool);  // a call without a result would not run
  launch(kCheck, {&unused}, {&x}, attributes, {low, high});
}

}  // namespace tinydnn::kernels
