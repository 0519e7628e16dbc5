// Where oneDNN is known to crash or to give wrong results, and in which versions.
// tests/threads/test_faults.py has a case for each.
#pragma once

#include <string_view>

#include "core/layout.h"

namespace tinydnn::onednn {

struct Call;
struct Convolution;
struct Pooling;
struct Recurrence;

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

// Whether the library that is loaded is older than this release.
bool older_than(int major, int minor, int patch = 0);

// Whether the implementation is one that our tests cannot vouch for on this kind of CPU.
bool is_unproven(std::string_view implementation);

// Each of these says whether oneDNN, or the named implementation, must not get the problem.
bool matmul_splits_batches_wrongly(const Layout& out, const Layout& a, int threads);
bool matmul_is_faulty(std::string_view implementation, const Layout& out, const Layout& a,
                      const Layout& b);
bool convolution_is_faulty(std::string_view implementation, const Call& call,
                           const Convolution& settings);
// For the input's gradient, or the transposed convolution.
bool transposed_convolution_is_faulty(std::string_view implementation, const Call& call,
                                      const Convolution& settings);
bool deconvolution_repeats_its_epilogue(std::string_view implementation, const Call& call,
                                        const Convolution& settings);
bool weight_gradient_is_faulty(const Call& call, const Convolution& settings);
bool pooling_is_faulty(const Call& call, const Pooling& settings, bool gradient);
bool has_huge_image(const Call& call);

// Whether a recurrent layer is right only on one thread.
bool recurrence_needs_one_thread(const Call& call, const Recurrence& settings, bool gradient,
                                 int threads);

// Makes it safe for a signal to arrive while this thread, with a team of `threads`, runs a
// primitive.
void prepare_for_signals(int threads);

}  // namespace tinydnn::onednn
