// Element types: their C++ forms, conversions and promotion.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <ostream>
#include <type_traits>

namespace tinydnn {

// Pickles may hold these numbers, so new types go at the end.
enum class DType : uint8_t {
  Bool,
  UInt8,
  Int32,
  Int64,
  BFloat16,
  Float32,
  Float64,
  Int8,
  Int16,
  Float16
};
constexpr int kDTypes = int(DType::Float16) + 1;

// Enums, because compilers vectorise them like the integers they are. `boolean` is not `bool`
// because NumPy may hand over bytes other than 0 and 1.
enum class bf16 : uint16_t {};
enum class f16 : uint16_t {};
enum class boolean : uint8_t {};

inline const char* name_of(DType dtype) {
  constexpr const char* names[] = {"bool",    "uint8",   "int32", "int64", "bfloat16",
                                   "float32", "float64", "int8",  "int16", "float16"};
  return names[int(dtype)];
}
inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

constexpr int64_t size_of(DType dtype) {
  constexpr int sizes[] = {1, 1, 4, 8, 2, 4, 8, 1, 2, 2};
  return sizes[int(dtype)];
}
constexpr bool is_half(DType dtype) { return dtype == DType::BFloat16 || dtype == DType::Float16; }
constexpr bool is_float(DType dtype) {
  return is_half(dtype) || dtype == DType::Float32 || dtype == DType::Float64;
}
// 0 for bool, 1 for integers, 2 for floats.
constexpr int category(DType dtype) { return is_float(dtype) ? 2 : dtype != DType::Bool; }

// The higher category wins, and then the larger size. Two types that tie need a wider one.
constexpr DType promote(DType a, DType b) {
  if (a == b) return a;
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  return is_float(a) ? DType::Float32 : DType::Int16;
}

// The type that arithmetic on `dtype` is done in.
constexpr DType compute_type(DType dtype) {
  return is_half(dtype) ? DType::Float32 : is_float(dtype) ? dtype : DType::Int64;
}
template <class T>
constexpr bool kIsHalf = std::is_same_v<T, bf16> || std::is_same_v<T, f16>;
template <class T>
using Compute = std::conditional_t<std::is_floating_point_v<T>, T,
                                   std::conditional_t<kIsHalf<T>, float, int64_t>>;

// The type of a result that must be a float when its operands are not.
inline DType default_float = DType::Float32;

// Rounds the bits of a float, or of a vector of floats, to the nearest bfloat16, with ties to even.
// The result is in the high 16 bits. The caller must handle NaN.
template <class Bits>
inline Bits round_to_bf16(Bits bits) {
  return bits + 0x7fff + ((bits >> 16) & 1);
}

// The float16 conversions use selects, not branches, so that loops over them vectorise. The two
// formats' exponent biases differ by 112.
inline float from_f16(f16 value) {
  const int32_t bits = uint16_t(value), size = bits & 0x7fff;
  const int32_t normal = (size << 13) + (size < 0x7c00 ? 112 << 23 : 224 << 23);
  const int32_t subnormal = std::bit_cast<int32_t>(float(size) * 0x1p-24f);
  return std::bit_cast<float>((size < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

// To the nearest, with ties to even.
inline f16 to_f16(float value) {
  const int32_t bits = std::bit_cast<int32_t>(value), size = bits & 0x7fffffff;
  const int32_t normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  // Floats just above 0.5 are as far apart as subnormal float16s, so the sum does the rounding.
  const int32_t subnormal = std::bit_cast<int32_t>(std::bit_cast<float>(size) + 0.5f) - (126 << 23);
  const int32_t number = size < 113 << 23 ? subnormal : std::min(normal, 0x7c00);
  return f16((size > 0x7f800000 ? 0x7e00 : number) | (bits >> 16 & 0x8000));
}

template <class To, class From>
inline To cast(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, bf16>) {
    return cast<To>(std::bit_cast<float>(uint32_t(value) << 16));
  } else if constexpr (std::is_same_v<From, f16>) {
    return cast<To>(from_f16(value));
  } else if constexpr (std::is_same_v<From, boolean>) {
    // GCC does not vectorise the conversion of a comparison to a float.
    return cast<To>(std::min(uint8_t(value), uint8_t(1)));
  } else if constexpr (std::is_same_v<To, bf16>) {
    const float x = float(value);
    const uint32_t nearest_even = round_to_bf16(std::bit_cast<uint32_t>(x)) >> 16;
    return bf16(x != x ? 0x7fc0u : nearest_even);
  } else if constexpr (std::is_same_v<To, f16>) {
    return to_f16(float(value));
  } else if constexpr (std::is_same_v<To, boolean>) {
    return boolean(value != 0);
  } else if constexpr (sizeof(To) < 4 && std::is_floating_point_v<From>) {
    return To(int64_t(value));
  } else {
    return To(value);
  }
}

// Calls `f.operator()<T>()` with the C++ type of a float dtype.
template <class F>
auto with_float_type(DType dtype, F&& f) {
  if (dtype == DType::BFloat16) return f.template operator()<bf16>();
  if (dtype == DType::Float16) return f.template operator()<f16>();
  if (dtype == DType::Float32) return f.template operator()<float>();
  return f.template operator()<double>();
}

// The same for `compute_type(dtype)`.
template <class F>
auto with_compute_type(DType dtype, F&& f) {
  if (!is_float(dtype)) return f.template operator()<int64_t>();
  if (dtype == DType::Float64) return f.template operator()<double>();
  return f.template operator()<float>();
}

// The same for any dtype.
template <class F>
auto with_type(DType dtype, F&& f) {
  if (dtype == DType::Bool) return f.template operator()<boolean>();
  if (dtype == DType::UInt8) return f.template operator()<uint8_t>();
  if (dtype == DType::Int8) return f.template operator()<int8_t>();
  if (dtype == DType::Int16) return f.template operator()<int16_t>();
  if (dtype == DType::Int32) return f.template operator()<int32_t>();
  if (dtype == DType::Int64) return f.template operator()<int64_t>();
  return with_float_type(dtype, f);
}

}  // namespace tinydnn
