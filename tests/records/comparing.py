"""Comparing a record's values and gradients with those in float64."""

import numpy as np

import tinydnn
from records.case import outputs, using

# For each rounding: the error allowed relative to an element, and to the tensor's typical size.
# bf16 has 8 bits, so one rounding errs by up to 2^-8, and a gradient goes through two.
TOLERANCE = {tinydnn.float32: (1e-5, 4e-6), tinydnn.bfloat16: (2**-7, 2**-7)}
# float16 runs the float32 code between conversions, so the slowest checks leave it out.
BOUNDS = {**TOLERANCE, tinydnn.float16: (2**-10, 2**-10)}


def values_and_gradients(case, inputs, library=tinydnn):
    """The op's results, and then its gradients for fixed weights, as float64 arrays."""
    inputs = [x.detach().requires_grad_(case.orders > 0) for x in inputs]
    with using(library):
        results = outputs(case.op(*inputs))
    tracked = [out for out in results if out.requires_grad]
    rng = np.random.default_rng(1)
    weights = [library.tensor(rng.integers(-8, 9, out.shape) / 8).to(out.dtype) for out in tracked]
    found = library.autograd.grad(tracked, inputs, weights) if tracked else []
    for x, gradient in zip(inputs, found, strict=False):
        assert (gradient.dtype, gradient.shape) == (x.dtype, x.shape)
    assert all(out.dtype == inputs[0].dtype for out in tracked)
    return [each.to_dense().detach().double().numpy() for each in (*results, *found)]


def size_of(values):
    """How large the terms of a result are. A few elements say little about that."""
    size = np.sqrt(np.mean(values**2)) if values.size else 0
    return size if values.size > 100 else max(size, 1)


def assert_like(case, inputs, expected, usual=None):
    """The values in `usual` give the terms' size where those of `expected` may cancel at once."""
    relative, typical = (case.roundings * bound for bound in BOUNDS[inputs[0].dtype])
    found = values_and_gradients(case, inputs)
    for ours, exact, other in zip(found, expected, usual or expected, strict=True):
        scale = max(size_of(exact), size_of(other))
        np.testing.assert_allclose(ours, exact, rtol=relative, atol=typical * scale, strict=True)


def in_float64(case, inputs):
    return values_and_gradients(case, [x.double().contiguous() for x in inputs])


def assert_like_float64(case, inputs, ordinary=None):
    usual = ordinary and values_and_gradients(case, ordinary)
    assert_like(case, inputs, in_float64(case, inputs), usual)
