"""Each op's record under vmap, against a loop, and in forward mode, against finite differences."""

import itertools

import numpy as np
import pytest
from records import CASES
from records.case import SMALL, UNSTEADY, outputs

import tinydnn
from tinydnn.autograd import grad
from tinydnn.func import jvp, vjp, vmap

# They need their inputs' values in Python.
READING = [name for name in UNSTEADY if name != "repeat_interleave each"]
BATCH = 3


def records(keep=lambda case: True):
    return pytest.mark.parametrize("case", [c for c in CASES if keep(c)], ids=lambda c: c.name)


def batches(case, dtype, size=SMALL, count=BATCH):
    samples = [case.inputs(case.shapes(*size), seed) for seed in range(count)]
    return [tinydnn.tensor(np.stack(each), dtype=dtype) for each in zip(*samples, strict=True)]


def sharings(count):
    """in_dims with every input mapped, and with each alone mapped or alone shared."""
    choices = itertools.product((0, None), repeat=count)
    return [dims for dims in choices if dims.count(0) in (count, count - 1, 1) and 0 in dims]


def looped(function, in_dims):
    def each(*inputs):
        pairs = list(zip(inputs, in_dims, strict=True))
        rows = [function(*(x if d is None else x[i] for x, d in pairs)) for i in range(BATCH)]
        return [tinydnn.stack([x.to_dense() for x in column]) for column in zip(*rows, strict=True)]

    return each


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        bound = 1e-9 if ours.dtype is tinydnn.float64 else 2e-4
        ours, theirs = (x.to_dense().numpy(force=True) for x in (ours, theirs))
        size = max(np.abs(theirs.astype(float)).max(initial=0), 1)
        np.testing.assert_allclose(ours, theirs, rtol=bound, atol=bound * size, strict=True)


def floats(case):
    return lambda *inputs: [y for y in outputs(case.op(*inputs)) if y.is_floating_point()]


def with_gradients(case):
    def function(*inputs):
        results = outputs(case.op(*inputs))
        if not case.orders:
            return results
        values, pull = vjp(floats(case), *inputs)
        return [*results, *pull([y.cos() for y in values])]

    return function


dtypes = pytest.mark.parametrize("dtype", [tinydnn.float64, tinydnn.float32], ids=str)


@records(lambda case: case.name not in READING)
@dtypes
def test_vmap_of_values_and_gradients_matches_a_loop(case, dtype):
    function, inputs = with_gradients(case), batches(case, dtype)
    for in_dims in sharings(len(inputs)):
        given = [x[0] if d is None else x for x, d in zip(inputs, in_dims, strict=True)]
        expected = looped(function, in_dims)(*given)
        for _ in range(4):  # the last call is a replay
            assert_close(vmap(function, in_dims)(*given), expected)


@records(lambda case: case.name not in READING and case.orders)
@dtypes
def test_backward_through_vmap_matches_a_loop(case, dtype):
    inputs = batches(case, dtype)
    for in_dims in sharings(len(inputs)):
        given = [x[0] if d is None else x for x, d in zip(inputs, in_dims, strict=True)]
        given = [x.clone().requires_grad_() for x in given]
        looped(floats(case), in_dims)(*given)  # a record makes its layer once, with random weights
        found = []
        for function in (vmap(floats(case), in_dims), looped(floats(case), in_dims)):
            total = sum(y.sin().sum() for y in function(*given))
            found.append(grad(total, given, materialize_grads=True))
        assert_close(*found)


@records(lambda case: case.name not in READING)
def test_nested_vmap_over_last_dims_matches_a_loop(case):
    function, inputs = with_gradients(case), batches(case, tinydnn.float32, (5, 6, 8))
    # The first input differs over the outer level alone, and any others over the inner one alone.
    inner = (0,) if len(inputs) == 1 else (None, *[0] * (len(inputs) - 1))
    outer = (0, *[None] * (len(inputs) - 1))
    if len(inputs) == 1:
        inputs = [tinydnn.stack([inputs[0].roll(i, 0) for i in range(BATCH)])]
    expected = looped(looped(function, inner), outer)(*inputs)
    inputs[0] = inputs[0].movedim(0, -1).contiguous()
    assert_close(vmap(vmap(function, inner), (-1, *outer[1:]))(*inputs), expected)


@records(lambda case: case.name in READING)
def test_vmap_refuses_an_op_that_needs_the_values(case):
    with pytest.raises(RuntimeError, match="vmap: this needs a tensor's values"):
        vmap(case.op)(*batches(case, tinydnn.float64))


@records(lambda case: case.orders)
def test_jvp_matches_finite_differences(case):
    inputs = tuple(map(tinydnn.tensor, case.inputs(case.shapes(*SMALL))))
    rng = np.random.default_rng(1)
    tangents = tuple(tinydnn.tensor(rng.uniform(-1, 1, x.shape)) for x in inputs)
    above, below = (
        floats(case)(*(x + step * t for x, t in zip(inputs, tangents, strict=True)))
        for step in (1e-6, -1e-6)
    )
    found = jvp(floats(case), inputs, tangents)[1]
    for ours, high, low in zip(found, above, below, strict=True):
        expected = ((high - low) / 2e-6).numpy()
        np.testing.assert_allclose(ours.numpy(), expected, rtol=1e-5, atol=1e-6, strict=True)
