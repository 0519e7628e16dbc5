// An interpreter over the formulas' vector loops. It runs every link on one tile before it moves to
// the next, so what lies between the links never leaves L1.
#include "loops/chain.h"

#include <utility>

#include "loops/tiling.h"

namespace tinydnn::loops {
namespace {

using Cut = Tiling<kMostChainOperands>;

struct Chain {
  struct Operand {
    Transfer load = nullptr, store = nullptr;  // neither, if the links use its memory as it is
  };
  std::vector<Link> links;
  std::vector<Operand> operands;
  Cut tiling;

  Chain(const std::vector<Link>& links, const Layouts& layouts)
      : links(links), operands(layouts.size()), tiling(layouts, DType::Float32) {
    auto staged = [&](int i) {
      return i < std::ssize(layouts) && !(layouts[i].dtype == DType::Float32 && tiling.is_dense(i));
    };
    for (const Link& link : links) {
      for (int i : std::span(link.inputs.begin(), link.formula->inputs))
        if (staged(i) && !operands[i].store)
          operands[i].load = transfer_between(DType::Float32, layouts[i].dtype);
      if (staged(link.result))
        operands[link.result].store = transfer_between(layouts[link.result].dtype, DType::Float32);
    }
  }

  void run(Data data, int64_t begin, int64_t end) const {
    // Rows of exactly 4 KiB would all fall in the same cache sets.
    alignas(64) float tiles[kMostChainRegisters][kTile + 16];
    void* registers[kMostChainRegisters];
    std::copy(std::begin(tiles), std::end(tiles), registers);
    std::array<const std::byte*, kMostChainOperands> loaded{};  // a broadcast is loaded once
    std::pair<int64_t, int64_t> size;
    tiling.walk(data, begin, end, [&](const auto& at, int64_t rows, int64_t columns) {
      if (std::exchange(size, {rows, columns}) != std::pair(rows, columns)) loaded = {};
      for (size_t i = 0; i < operands.size(); ++i) {
        if (!operands[i].load && !operands[i].store) registers[i] = at[i];
        if (operands[i].load && std::exchange(loaded[i], at[i]) != at[i])
          operands[i].load(tiles[i], {columns, 1}, at[i], tiling.steps[i], rows, columns);
      }
      for (const auto& [formula, parameters, result, in] : links) {
        const void* inputs[] = {registers[in[0]], registers[in[1]], registers[in[2]]};
        formula->f32(rows * columns, registers[result], inputs, parameters);
      }
      for (size_t i = 0; i < operands.size(); ++i)
        if (operands[i].store)
          operands[i].store(at[i], tiling.steps[i], tiles[i], {columns, 1}, rows, columns);
    });
  }
};

}  // namespace

Plan chain(const std::vector<Link>& links, const Layouts& operands) {
  const int threads = threads_for(operands[0].numel() * std::min<int64_t>(links.size(), 4));
  return {"loop:chain", [chain = Chain(links, operands), threads](Data data, const double*) {
            parallel_for(chain.tiling.count(), threads,
                         [&](int64_t begin, int64_t end) { chain.run(data, begin, end); });
          }};
}

}  // namespace tinydnn::loops
