// Tiles: pieces of strided arrays that fit in L1.
#pragma once

#include "core/plan.h"
#include "core/threads.h"
#include "loops/odometer.h"
#include "loops/prefetch.h"

namespace tinydnn::loops {

constexpr int64_t kTile = 1024;  // elements

struct Steps {
  int64_t row, column;  // in elements
};

// Copies and converts rows x columns elements: (to, its steps, from, its steps, rows, columns).
using Transfer = void (*)(void*, Steps, const void*, Steps, int64_t, int64_t);
Transfer transfer_between(DType to, DType from);

// Cuts operands of one shape into tiles over their two innermost axes.
template <int MostOperands>
class Tiling {
 public:
  Tiling(const Layouts& operands, DType compute, int64_t tile = kTile)
      : count_(int(operands.size())) {
    Layouts layouts = simplified(operands);
    if (layouts[0].rank() == 1)
      for (Layout& layout : layouts) layout = layout.broadcast_to({1, layout.shape[0]});
    const bool transposed = pair_with_transposed_axis(layouts);
    const int row_axis = layouts[0].rank() - 2;
    rows_ = layouts[0].shape[row_axis];
    columns_ = layouts[0].shape.back();
    const bool rows_are_ready = std::ranges::all_of(layouts, [&](const Layout& layout) {
      return layout.dtype == compute && layout.strides.back() == 1;
    });
    tile_columns = std::min(columns_, transposed ? std::max(kTransposeSide, tile / rows_) : tile);
    tile_rows = rows_are_ready && columns_ >= kLongRow ? 1 : std::min(rows_, tile / tile_columns);

    tiles_.shape = layouts[0].shape;
    tiles_.shape[row_axis] = ceil_div(rows_, tile_rows);
    tiles_.shape.back() = ceil_div(columns_, tile_columns);
    for (int i = 0; i < MostOperands; ++i) {
      Dims& strides = tiles_.strides[i] = Dims(row_axis + 2, 0);
      if (i >= count_) continue;
      steps[i] = {layouts[i].strides[row_axis], layouts[i].strides.back()};
      const int64_t size = size_of(layouts[i].dtype);
      if (steps[i].column == 1 && steps[i].row > columns_ && rows_ * steps[i].row * size > kCached)
        gaps_[i] = {steps[i].row * size, tile_columns * size};
      for (int axis = 0; axis < strides.size(); ++axis)
        strides[axis] = layouts[i].strides[axis] * size_of(layouts[i].dtype);
      strides[row_axis] *= tile_rows;
      strides.back() *= tile_columns;
    }
  }

  int64_t count() const { return tiles_.count(); }
  // Whether each tile of operand `i` is one run of adjacent elements.
  bool is_dense(int i) const {
    return steps[i].column == 1 && (tile_rows == 1 || steps[i].row == tile_columns);
  }

  // Calls `visit(addresses, rows, columns)` for the tiles numbered `begin` to `end`.
  template <class Visit>
  void walk(Data data, int64_t begin, int64_t end, const Visit& visit) const {
    tiles_.walk(begin, end, [&](const auto& offsets, const Dims& index) {
      std::array<std::byte*, MostOperands> addresses;
      for (int i = 0; i < count_; ++i) addresses[i] = data[i] + offsets[i];
      const int64_t rows = std::min(tile_rows, rows_ - index[index.size() - 2] * tile_rows);
      const int64_t ahead = std::max(tile_rows, kRowsAhead);
      for (int i = 0; i < count_; ++i)
        for (int64_t row = 0; gaps_[i].run && row < rows; ++row)
          prefetch_row(addresses[i] + (row + ahead) * gaps_[i].step, gaps_[i].run);
      visit(addresses, rows, std::min(tile_columns, columns_ - index.back() * tile_columns));
    });
  }

  int64_t tile_rows, tile_columns;
  std::array<Steps, MostOperands> steps{};

 private:
  static constexpr int64_t kLongRow = 48;  // from here, a call for each row beats gathering rows
  static constexpr int64_t kTransposeSide = 32;
  static constexpr int64_t kRowsAhead = 12, kCached = 1 << 19;

  // If an input is dense along another axis than the output, makes that axis the tiles' rows, so
  // that both use whole cache lines.
  static bool pair_with_transposed_axis(Layouts& layouts) {
    const int last = layouts[0].rank() - 1;
    for (const Layout& input : layouts) {
      const int axis = int(std::ranges::find(input.strides, 1) - input.strides.begin());
      if (input.strides[last] <= 1 || axis >= last) continue;
      Dims order = order_with_last(axis, last);
      order.push_back(last);
      for (Layout& layout : layouts) layout = layout.permuted(order);
      return true;
    }
    return false;
  }

  // In bytes. The hardware does not prefetch across the gaps between rows, so `walk` does.
  struct Gaps {
    int64_t step, run;
  };
  std::array<Gaps, MostOperands> gaps_{};
  int count_;
  int64_t rows_, columns_;
  Odometer<MostOperands> tiles_;
};

}  // namespace tinydnn::loops
