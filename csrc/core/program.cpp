// Running a program.
#include "core/program.h"

#include <utility>

#include "core/timeline.h"

namespace tinydnn {

Stamp Stamp::of(const Storage& memory, int64_t start) {
  if (!memory.is_number) return {memory.id, memory.writes, start};
  Stamp stamp{-1 - memory.bytes};  // each use of a Python number has a storage of its own
  std::memcpy(&stamp.writes, memory.data, memory.bytes);
  return stamp;
}

int Program::add_own(const Array& array) {
  own_.push_back(array);
  return given_ + int(own_.size());
}

void Program::add_step(Step step) {
  Call call;
  OperandLayouts layouts;
  for (const auto& place : step.operands) {
    layouts.push_back(place ? &place->layout : nullptr);
    call.addresses.emplace_back(place ? place->block : -1,
                                place ? place->offset * size_of(place->layout.dtype) : 0);
  }
  call.planned = plan_for(*step.kernel, layouts, step.outputs, step.attributes);
  if (!call.planned->plan.run) fail("compile", step.kernel->name, " declined its operands");
  if (step.keeps) {
    const int operand = call.kept->operand = step.kernel->index(step.kernel->keeps);
    // A layer that runs many times packs its weight once.
    for (const Call& other : calls_)
      if (other.planned == call.planned && other.kept->operand == operand &&
          other.addresses[operand] == call.addresses[operand] &&
          call.addresses[operand].first != given_)
        call.kept = other.kept;
  }
  elements_ += call.planned->elements;
  step.operands = {};
  call.step = std::move(step);
  calls_.push_back(std::move(call));
}

void Program::execute(const double* numbers, bool setup) {
  SmallVector<std::byte*, 24> data;
  if (setup)
    for (Call& call : calls_) call.kept->valid = false;
  for (Call& call : calls_) {
    const Step& step = call.step;
    if (step.setup && !setup) continue;
    data.clear();
    for (const auto& [block, bytes] : call.addresses)
      data.push_back(block < 0 ? nullptr : starts_[block] + bytes);
    const Plan& plan = call.planned->plan;
    const Span span(Activity::Kernel, step.name.c_str(), plan.name, step.fused.c_str());
    plan.run(data.begin(), {numbers + step.first_scalar, call.kept.get()});
  }
}

void Program::run(std::span<std::byte* const> addresses, const double* numbers,
                  std::span<const Stamp> stamps) {
  static const std::string implementation = "program";
  const Span span(Activity::Replay, "replay", implementation);
  const Buffer arena(arena_bytes_);
  starts_.assign(addresses.begin(), addresses.end());
  starts_.push_back(arena.data());
  for (const Array& array : own_) starts_.push_back(array.storage->data);

  bool setup = !std::exchange(set_up_, false);  // it stays false if this run fails
  for (auto& [block, stamp] : watched_)
    setup |= std::exchange(stamp, stamps[block]) != stamps[block];
  setups_in_a_row_ = setup ? setups_in_a_row_ + 1 : 0;

  struct Busy {
    bool& flag;
    ~Busy() { flag = false; }
  } busy{busy_ = true};
  auto all = [&] { execute(numbers, setup); };
  elements_ < kLongRun ? all() : run_long(all);
  set_up_ = true;
}

}  // namespace tinydnn
