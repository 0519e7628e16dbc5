// The guards against oneDNN's faults. A hash names the upstream commit that mends one.
#include "onednn/faults.h"

#include <signal.h>

#include <numeric>

#include "core/cpu.h"
#include "core/team.h"
#include "onednn/primitive.h"

namespace tinydnn::onednn {
namespace {

// A stack for signal handlers, unless the thread has one.
class SignalStack {
 public:
  SignalStack() {
    stack_t stack;
    if (sigaltstack(nullptr, &stack) || !(stack.ss_flags & SS_DISABLE)) return;
    memory_ = std::make_unique_for_overwrite<std::byte[]>(kBytes);
    stack = {.ss_sp = memory_.get(), .ss_flags = 0, .ss_size = kBytes};
    sigaltstack(&stack, nullptr);
  }
  ~SignalStack() {
    stack_t stack;
    if (!memory_ || sigaltstack(nullptr, &stack) || stack.ss_sp != memory_.get()) return;
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, nullptr);
  }

 private:
  static constexpr size_t kBytes = 1 << 18;
  std::unique_ptr<std::byte[]> memory_;
};

int64_t matrix_size(const Layout& x) { return x.shape[x.rank() - 2] * x.shape.back(); }

// Offsets wrap at 32 bits in some of AVX-512's convolutions (fafd9c95ee and others).
bool is_too_large_to_convolve(const Call& call) {
  return isa() >= Isa::Avx512 && older_than(3, 13) && has_huge_image(call);
}

// When it takes the channels in blocks, it rounds the last one up to a pair. So it reads the next
// pixel's first channel, which may be NaN or lie outside the tensor (434be9c5a0).
bool reads_past_odd_channels(std::string_view implementation, const Call& call,
                             const Convolution& settings) {
  const int64_t summed = call["input"].shape[1] / settings.groups;
  return older_than(3, 10) && contains(implementation, "brg") &&
         contains(implementation, "avx512_core_bf16") && summed % 2 && summed > 32;
}

}  // namespace

bool older_than(int major, int minor, int patch) {
  const dnnl::version_t& loaded = *dnnl::version();
  return std::tie(loaded.major, loaded.minor, loaded.patch) < std::tie(major, minor, patch);
}

// On Arm, only its portable C++ runs, which is the same on every CPU. The guards here, and the
// ranges in which activations are trusted, were found on x86-64 and say nothing of its kernels for
// SVE or of Arm's Compute Library. Its `gemm:jit` is a scalar product there.
bool is_unproven(std::string_view implementation) {
  return kArm && !implementation.starts_with("simple") && !implementation.starts_with("nspc");
}

// With AVX-512, spare threads share a long inner axis of a transposed left operand, and all batches
// then add into one buffer (36f355e077).
bool matmul_splits_batches_wrongly(const Layout& out, const Layout& a, int threads) {
  const int64_t batches = product(out.shape, 0, out.rank() - 2);
  return older_than(3, 2, 1) && isa() >= Isa::Avx512 && batches > 1 && threads > batches &&
         a.strides.back() != 1 && a.shape.back() >= 2048;
}

bool matmul_is_faulty(std::string_view implementation, const Layout& out, const Layout& a,
                      const Layout& b) {
  if (!implementation.starts_with("brg")) return false;
  // AMX may copy the right operand in rows of 33 to 47 columns, though it stores 48 (216a37ebdc).
  const int64_t columns = out.shape.back();
  if (older_than(3, 10) && contains(implementation, "amx") && out.rank() >= 4 && columns > 48 &&
      columns < 64)
    return true;
  // Offsets between rows wrap at 32 bits (8985280152, 21a76a1758).
  return older_than(3, 12) && std::ranges::any_of(std::array{&out, &a, &b}, [](const Layout* x) {
           return matrix_size(*x) >= 1 << 29 &&
                  std::max(x->strides[x->rank() - 2], x->strides.back()) >= 1 << 21;
         });
}

bool convolution_is_faulty(std::string_view implementation, const Call& call,
                           const Convolution& settings) {
  if (reads_past_odd_channels(implementation, call, settings) || is_too_large_to_convolve(call))
    return true;
  if (!implementation.starts_with("brg") || !contains(implementation, "amx") ||
      contains(implementation, "1x1"))
    return false;
  const Dims& weight = call["weight"].shape;
  const auto stride = settings.stride;
  // AMX sizes its copy of the input as if no rows were skipped, and overruns it (c3d821b6ac).
  if (stride[0] > weight[2]) return true;
  // It folds columns into channels, but pads the weights as if it had not (eddf2aed4e, in part).
  return older_than(3, 13) && std::gcd(weight[3], stride[1]) > 1 &&
         settings.padding_before[1] == 0 && weight[1] % 2 == 0 && weight[1] % 32;
}

bool transposed_convolution_is_faulty(std::string_view implementation, const Call& call,
                                      const Convolution& settings) {
  return reads_past_odd_channels(implementation, call, settings) || is_too_large_to_convolve(call);
}

// With large weights it takes one row of the kernel at a time, and a row that the stride skips
// applies the bias and the post-ops to the partial sums (56825411fc).
bool deconvolution_repeats_its_epilogue(std::string_view implementation, const Call& call,
                                        const Convolution& settings) {
  return older_than(3, 4) && implementation.starts_with("brg") &&
         contains(implementation, "strided") && call["result"].dtype == DType::Float32 &&
         settings.stride[0] > 1 && call["weight"].shape[2] > 1;
}

// No release mends any of these.
bool weight_gradient_is_faulty(const Call& call, const Convolution& settings) {
  const Layout &weight = call["weight_grad"], &input = call["input"];
  const auto stride = settings.stride, dilation = settings.dilation;
  // The bf16 kernels give wrong gradients for some dilations, and read memory that they never wrote
  // when the image is small beside the stride or the kernel.
  if (input.dtype == DType::BFloat16 &&
      (dilation[0] * dilation[1] > 1 || input.shape[2] < weight.shape[2] ||
       input.shape[3] < std::max(weight.shape[3], stride[1])))
    return true;
  // The strided 1x1 kernel writes past its scratchpad unless the channels fill whole vectors.
  return is_too_large_to_convolve(call) || (weight.shape[2] * weight.shape[3] == 1 &&
                                            stride[0] * stride[1] > 1 && weight.shape[1] % 16);
}

// Offsets within an image wrap at 32 bits in batch norm, resampling and pooling (75b1257032 mends
// only the last).
bool has_huge_image(const Call& call) {
  return std::ranges::any_of(call.operands, [](const Layout& x) {
    return x.rank() == 4 && x.bytes() / x.shape[0] > INT32_MAX;
  });
}

bool pooling_is_faulty(const Call& call, const Pooling& settings, bool gradient) {
  if (has_huge_image(call)) return true;
  if (call.operands[0].dtype != DType::BFloat16) return false;
  const auto stride = settings.stride, size = settings.size;
  const bool is_max = settings.kind == Pooling::Max, training = settings.training;
  if (is_max && !older_than(3, 8)) return false;
  // Indices that need more than a byte are stored and loaded as if they were bf16 (bc30f902c8).
  if (is_max && training && size[0] * size[1] >= 256) return true;
  // Where windows overlap, gradients are added up in bf16 (2f2a3a69e9 mends max pooling only).
  return gradient && (stride[0] < size[0] || stride[1] < size[1]);
}

// To balance its threads, the recurrent primitive looks for a divisor of the number of rows. If
// there is none, 3.2 divides by zero, and later versions skip the last row (a0d449e7b3).
bool recurrence_needs_one_thread(const Call& call, const Recurrence& settings, bool gradient,
                                 int threads) {
  const Dims& state = call["h"].shape;
  const int64_t batch = state[0], hidden = state[1], inputs = call["input"].shape.back();
  const auto cell = settings.cell;
  const bool searches = cell == Cell::Tanh || (cell == Cell::Lstm && gradient);
  if (!searches || batch * std::max(inputs, hidden) <= 8192) return false;
  // From 100 threads it may also reject every divisor.
  if (threads >= 100 && std::max(inputs, 4 * hidden) >= 16 * threads) return true;
  auto lacks_divisor = [](int64_t rows) {
    for (int64_t block = 8; block <= rows / 2; ++block)
      if (rows % block == 0) return false;
    return true;
  };
  return lacks_divisor(batch) || (gradient && inputs == hidden && lacks_divisor(hidden));
}

// The float32 gemm kernels point the stack at a buffer on the heap, so a signal handler's frame
// would overwrite whatever lies below it (d090db10cd). Python's handlers use a thread's alternate
// stack if it has one.
void prepare_for_signals(int threads) {
  static const bool needed = older_than(3, 12);
  if (needed) set_up_team(threads, 0, [] { thread_local const SignalStack stack; });
}

}  // namespace tinydnn::onednn
