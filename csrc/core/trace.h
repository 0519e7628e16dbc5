// Trace: kernel calls on numbered blocks of memory, written down so that they can run later.
#pragma once

#include "core/launch.h"

namespace tinydnn {

struct Trace {
  struct Operand {
    int64_t block;   // -1 if the operand is absent
    int64_t offset;  // in bytes
  };
  struct Call {
    std::shared_ptr<const Planned> planned;
    int first_operand, first_scalar, scalar_count;
  };

  std::vector<Call> calls;
  std::vector<Operand> operands;
  std::vector<double> scalars;

  // The caller then appends the call's operands.
  void begin_call(const std::shared_ptr<const Planned>& planned, std::span<const double> numbers) {
    calls.push_back({planned, int(operands.size()), int(scalars.size()), int(numbers.size())});
    scalars.insert(scalars.end(), numbers.begin(), numbers.end());
  }
  std::span<const Operand> operands_of(const Call& call) const {
    return {operands.data() + call.first_operand, call.planned->operands.size()};
  }
  std::span<const double> scalars_of(const Call& call) const {
    return {scalars.data() + call.first_scalar, size_t(call.scalar_count)};
  }
};

inline uint64_t hash_of(std::span<const int64_t> words) {
  auto mix = [](uint64_t hash, uint64_t word) {
    return (std::rotl(hash, 23) ^ word) * 0x9e3779b97f4a7c15;
  };
  uint64_t lanes[2] = {words.size(), words.size() % 2 ? uint64_t(words.back()) : 0};
  for (size_t i = 0; i + 1 < words.size(); i += 2)
    for (int lane : {0, 1}) lanes[lane] = mix(lanes[lane], words[i + lane]);
  const uint64_t hash = mix(lanes[0], mix(lanes[1], 1));
  return hash ^ hash >> 32;
}

}  // namespace tinydnn
