// Running a segment: call by call, as a program, or in both ways to compare them.
#include "core/segment.h"

#include "core/comparison.h"
#include "core/threads.h"

namespace tinydnn {
namespace {

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& failure) {
    return failure.what();
  }
}

}  // namespace

void Segment::run(SegmentCache& cache) {
  num_threads();  // which keeps the team on its cores
  describe();
  // From here on other threads may run, and wait for these marks to go.
  for (Block& block : blocks) {
    block.memory->block = -1;
    block.written ? void(block.memory->being_written = true) : void(++block.memory->readers);
  }
  std::shared_ptr<Program> program;
  try {
    program = cache.find(*this, key_);
    if (program && program->is_running()) program = nullptr;
    for (Block& block : blocks)
      if (program && block.wanted) block.memory->acquire();
  } catch (const std::exception&) {
    program = nullptr;  // memory is short, and the plain calls need less of it at once
  }
  if (!program) return run_calls();
  cache.check ? run_both_and_compare(*program) : run_program(*program);
}

void Segment::clear() {
  calls.clear();
  operands.clear();
  scalars.clear();
  blocks.clear();
}

// Makes the key. Where an input lies in its storage is left out of it, so that all the slices of a
// dataset are alike.
void Segment::describe() {
  for (Block& block : blocks) block.wanted = block.fresh && block.memory.use_count() > 1;
  for (const Operand& operand : operands)
    if (operand.block >= 0 && blocks[operand.block].written)
      blocks[operand.block].start = std::min(blocks[operand.block].start, operand.offset);

  key_.clear();
  for (int number = 0; number < std::ssize(calls); ++number) {
    const Call& call = calls[number];
    key_.push_back(call.planned->id);
    for (Operand& operand : std::span(&operands[call.first_operand], operands_of(call).size())) {
      if (operand.block < 0) continue;
      if (const Block& first = blocks[operand.block];
          !first.written && first.start != operand.offset) {
        blocks.push_back({.memory = first.memory, .start = operand.offset});
        operand.block = std::ssize(blocks) - 1;
      }
      Block& block = blocks[operand.block];
      block.last_call = number;
      operand.offset -= block.start;
      key_.push_back(operand.block);
      key_.push_back(operand.offset);
    }
  }
  for (const Block& block : blocks)
    key_.push_back(block.fresh ? 2 * block.memory->bytes + block.wanted : -1);
}

void Segment::stamp(std::vector<Stamp>& stamps) const {
  stamps.resize(blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i)
    if (!blocks[i].written) stamps[i] = Stamp::of(*blocks[i].memory, blocks[i].start);
}

// Hands a block back. `error` is set if the values that it should have are missing.
void Segment::finish(Block& block, const std::exception_ptr& error) {
  const auto memory = std::move(block.memory);
  if (!memory) return;
  block.written ? void(memory->being_written = false) : void(--memory->readers);
  if (!error || !block.wanted) return;
  memory->failure = std::make_unique<std::string>(message_of(error));
  try {
    memory->acquire();
  } catch (const std::exception&) {
    memory->read_only = true;  // so that nothing overwrites it, which would end the failure
  }
}

// With an `error`, a program has failed on the way, and this rescues what it can.
void Segment::run_calls(std::exception_ptr error) {
  std::vector<bool> wrong(blocks.size());
  for (size_t i = 0; error && i < blocks.size(); ++i)
    wrong[i] = blocks[i].written && !blocks[i].fresh;

  SmallVector<std::byte*, 16> data;
  for (int number = 0; number < std::ssize(calls); ++number) {
    const Planned& planned = *calls[number].planned;
    const auto all = operands_of(calls[number]), outputs = all.first(planned.outputs);
    auto is_wrong = [&](const Operand& x) { return x.block >= 0 && wrong[x.block]; };
    auto is_old = [&](const Operand& x) { return x.block >= 0 && !blocks[x.block].fresh; };
    bool skip =
        error && (std::ranges::any_of(all, is_wrong) || std::ranges::any_of(outputs, is_old));
    try {
      data.clear();
      for (const auto& [block, offset] : skip ? all.first(0) : all)
        data.push_back(block < 0 ? nullptr
                                 : blocks[block].memory->acquire() + blocks[block].start + offset);
      if (!skip) planned.run(data.begin(), scalars_of(calls[number]).data());
    } catch (const std::exception&) {
      if (!error) error = std::current_exception();
      skip = true;
    }
    for (const Operand& output : outputs)
      if (skip && output.block >= 0) wrong[output.block] = true;
    for (const Operand& x : all)
      if (x.block >= 0 && blocks[x.block].last_call == number)
        finish(blocks[x.block], wrong[x.block] ? error : nullptr);
  }
  if (error) std::rethrow_exception(error);
}

void Segment::run_program(Program& program) {
  try {
    addresses_.clear();
    for (const Block& block : blocks) addresses_.push_back(block.memory->data + block.start);
    stamp(stamps_);
    program.run(addresses_, scalars.data(), stamps_);
  } catch (const std::exception&) {
    return run_calls(std::current_exception());
  }
  for (Block& block : blocks) finish(block, nullptr);
}

void Segment::run_both_and_compare(Program& program) {
  std::vector<Comparison> comparisons;
  try {
    // The program writes to copies. Bytes that no call writes are then equal on both sides.
    addresses_.clear();
    for (const Block& block : blocks) addresses_.push_back(block.memory->data + block.start);
    std::vector<int> comparison_of(blocks.size(), -1);
    for (const Call& call : calls)
      for (int i = 0; i < call.planned->outputs; ++i) {
        const int64_t number = operands_of(call)[i].block;
        if (number < 0 || (blocks[number].fresh && !blocks[number].wanted)) continue;
        const Block& block = blocks[number];
        if (comparison_of[number] < 0) {
          comparison_of[number] = int(comparisons.size());
          const auto copy = Storage::allocate(block.memory->bytes);
          std::memcpy(copy->data, block.memory->data, copy->bytes);
          addresses_[number] = copy->data + block.start;
          comparisons.push_back({copy, block.memory, block.gradient, nullptr, 0});
        }
        comparisons[comparison_of[number]].writer = call.planned;
        comparisons[comparison_of[number]].output = i;
      }
    stamp(stamps_);
    program.run(addresses_, scalars.data(), stamps_);
  } catch (const std::exception&) {
    const auto error = std::current_exception();
    run_calls();  // which raises the same error, if it is the user's
    std::rethrow_exception(error);
  }
  const bool rounds_to_16_bits = std::ranges::any_of(
      calls, [](const Call& call) { return is_half(call.planned->operands[0]->dtype); });
  run_calls();
  compare(comparisons, rounds_to_16_bits);
}

}  // namespace tinydnn
