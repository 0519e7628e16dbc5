// The p-norm distances between the rows of contiguous `a`, [batch, n, d], and `b`, [batch, m, d].
// They are computed from the differences, which keeps near points precise, but never stored.
#pragma once

#include "core/plan.h"

namespace tinydnn::loops {

// Operands: the contiguous result, a, b.
Plan distances(const Layout& a, const Layout& b, double p);

// Operands: the gradient of a; weights, distances, a, b. The weights are the distances' gradient
// over distance^(p - 1), and like them are [batch, n, m] with the strides of `pairs`.
Plan distances_gradient(const Layout& a, const Layout& b, const Layout& pairs, double p);

}  // namespace tinydnn::loops
