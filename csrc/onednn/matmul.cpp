// Matrix products on oneDNN's matmul primitive.
#include "core/cpu.h"
#include "core/threads.h"
#include "onednn/planners.h"
#include "onednn/primitive.h"

namespace tinydnn::onednn {
namespace {

// Gives size-1 axes the strides that oneDNN's layout tests expect of them.
Layout canonical(const Layout& operand) {
  if (operand.is_contiguous()) return operand.contiguous_as(operand.dtype);
  const Dims swap = order_with_last(operand.rank() - 2, operand.rank());
  const Layout transposed = operand.permuted(swap);
  return transposed.is_contiguous() ? transposed.contiguous_as(operand.dtype).permuted(swap)
                                    : operand;
}

}  // namespace

bool suits_matmul(const Layout& operand) {
  const int rank = operand.rank();
  if (operand.is_contiguous() || operand.permuted(order_with_last(rank - 2, rank)).is_contiguous())
    return true;
  // One matrix may have a gap after each row.
  return rank == 2 && operand.strides[1] == 1 && operand.strides[0] > operand.shape[1];
}

// Steps of a multiple of 1 KiB along the inner axis all land in a few cache sets, which costs the
// AVX2 implementation a third of its speed. One more cache line in each step spreads them out.
Layout unaliased(Layout matrix, int inner, int64_t uses) {
  if (isa() == Isa::Avx2 && matrix.dtype == DType::Float32 && matrix.strides[inner] % 256 == 0 &&
      matrix.shape[inner] >= 64 && uses >= 96)
    matrix.strides[inner] = matrix.shape[1 - inner] + 16;
  return matrix;
}

std::optional<Plan> matmul(const Layout& out, const Layout& a, const Layout& b, bool bias,
                           const Epilogue& epilogue, bool pack) {
  const int threads = threads_for(out.numel() * (1 + a.shape.back() / 16));
  if (matmul_splits_batches_wrongly(out, canonical(a), threads)) return std::nullopt;
  std::vector<Argument> arguments{{DNNL_ARG_DST, 0}, {DNNL_ARG_SRC, 1}, {DNNL_ARG_WEIGHTS, 2}};
  if (bias) arguments.push_back({DNNL_ARG_BIAS, 3});
  Dims bias_shape(out.rank(), 1);
  bias_shape.back() = out.shape.back();
  const auto attr = with_post_ops(epilogue, describe(canonical(out)), arguments);
  auto weights = arguments[2].desc = describe(canonical(b));
  if (pack) weights = {weights.get_dims(), weights.get_data_type(), dnnl::memory::format_tag::any};
  auto make = [&] {
    return dnnl::matmul::primitive_desc(
        engine(), describe(canonical(a)), weights,
        bias ? describe(Layout::contiguous(bias_shape, out.dtype)) : dnnl::memory::desc(),
        describe(canonical(out)), attr);
  };
  return primitive(threads, arguments, make,
                   [&](std::string_view name) { return matmul_is_faulty(name, out, a, b); });
}

}  // namespace tinydnn::onednn
