// Every computation that Python can ask for. Each checks its arguments, allocates its result and
// calls `launch`; its planner, beside it, chooses between oneDNN and a loop.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/launch.h"
#include "loops/formulas.h"
#include "loops/generate.h"
#include "loops/reduce.h"
#include "loops/softmax.h"
#include "loops/update.h"

namespace tinydnn::kernels {

using Arrays = std::vector<Array>;
using MaybeArrays = std::vector<std::optional<Array>>;

// An array, or a Python number, which adapts to the dtype of the arrays that it meets.
struct Operand {
  const Array* array = nullptr;
  Scalar number{};
};

// copy.cpp
void copy_into(const Array& out, const Array& from);
void fill(const Array& out, const Scalar& value);
// A copy that keeps the order of the elements.
Array clone(const Array& x, DType dtype);
Array contiguous(const Array& x);
// `x` itself if it has that dtype.
Array convert(const Array& x, DType dtype);
// A view where the strides allow one, else a copy.
Array reshape(const char* op, const Array& x, const Dims& shape);
Array concat(const Arrays& arrays, int64_t dim);

// elementwise.cpp
DType result_type(std::span<const Operand> operands);
Array elementwise(const Formula& formula, std::span<const Operand> operands,
                  const Parameters& parameters, const Array* out);

// reduce.cpp. No dims means all of them.
Array sum(const Array& x, const Dims& dims, bool keepdim, bool mean);
Array prod(const Array& x, const Dims& dims, bool keepdim);
Array extreme(const Array& x, const Dims& dims, bool keepdim, bool largest);
// The sum of (x - center)^2, or else of |x - center|. A center has the result's shape with
// `keepdim`.
Array sum_of_distances(const Array& x, const Array* center, const Dims& dims, bool keepdim,
                       bool squared);
// The mean of `x - center`, which keeps its dims.
Array mean_deviation(const Array& x, const Array& center, const Dims& dims);
// Where along `dim` each of `values`, which `extreme` found, first stands.
Array locate(const Array& x, const Array& values, int64_t dim);
// `scale * x`, broadcast to `shape`: the gradient of a sum or a mean.
Array broadcast(const Array& x, const Dims& shape, double scale);

// scan.cpp. Each works along `dim`.
Array cumulate(const Array& x, int64_t dim, bool multiply, bool reverse);
// The gradient of cumprod, or of prod if `grad` has size 1 along `dim`.
Array product_gradient(const Array& grad, const Array& x, int64_t dim);
// The positions of the first `count` elements in sorted order. NaN is the largest; ties keep order.
Array argsort(const Array& x, int64_t dim, int64_t count, bool descending);
// The position of the lower median, or of the first NaN. The result keeps `dim`.
Array argmedian(const Array& x, int64_t dim);
// Where each value would go in its sorted row (the last dim): before its equals, or after them.
Array searchsorted(const Array& sorted, const Array& values, bool right);

// matmul.cpp. Both have at least two dims.
Array matmul(const Array& a, const Array& b, bool transpose_a, bool transpose_b);
Array linear(const Array& x, const Array& weight, const Array* bias);

// cosines.cpp. `queries @ rows.T`, with each column divided by the length of its row.
void cosines(const Array& out, const Array& rows, const Array& queries);

// dropout.cpp. The key, one int64, determines the mask. The last `shared` dims share each draw.
Array dropout(const Array& x, const Array& key, double p, int64_t shared);
void check_dropout(const Array& key, double p);

// attention.cpp. Nothing if the loop does not serve the arguments. The mask is f32. With a `seed`,
// the weights go through `dropout` with that key.
std::optional<Array> attention(const Array& q, const Array& k, const Array& v, const Array* mask,
                               const Array* seed, bool causal, double scale, double p);
// The gradients of q, k and v, each with the result's batch shape.
Arrays attention_backward(const Array& grad, const Array& q, const Array& k, const Array& v,
                          const Array* mask, const Array* seed, bool causal, double scale,
                          double p);

// softmax.cpp
Array softmax(const Array& x, int64_t dim, bool log);
Array softmax_backward(const Array& grad, const Array& y, int64_t dim, bool log);
// The loss, and what its mean divides by.
std::pair<Array, Array> nll_loss(const Array& log_probs, const Array& target, const Array* weight,
                                 loops::ClassLoss loss);
Array cross_entropy_backward(const Array& grad, const Array& divisor, const Array& log_probs,
                             const Array& target, const Array* weight, loops::ClassLoss loss);

// index.cpp. The indices broadcast together. Absent ones come first, and keep their dims whole.
Array gather(const Array& table, const MaybeArrays& indices, bool embedding);
void scatter(const Array& table, const MaybeArrays& indices, const Array& values, bool accumulate);

// generate.cpp
Array iota(int64_t count);
Array random(const Array& generator, loops::Distribution distribution, const Dims& shape,
             DType dtype, int64_t bound);

// cell.cpp. The first gives what its gradient needs and then the new state, unless it declines.
std::optional<Arrays> cell(const Array& from_input, const Array& from_hidden, const Array& state,
                           bool lstm);
Arrays cell_gradient(const Array* h_grad, const Array* c_grad, const Array& saved,
                     const Array& state, bool lstm);

// update.cpp. An update is one parameter's operands; loops/update.h names them and the scalars.
using Update = SmallVector<const Array*, 8>;
void sgd(const std::vector<Update>& updates, const std::vector<double>& scalars);
void sparse_sgd(const Array& param, const Array* master, const Array& indices, const Array& rows,
                double lr);
void adam(const std::vector<Update>& updates, const std::vector<double>& scalars);
void adaptive(loops::Method method, const std::vector<Update>& updates,
              const std::vector<double>& scalars);

}  // namespace tinydnn::kernels
