"""Inputs that have broken other frameworks: at every size, dtype and backend, and compiled."""

import math

import numpy as np
import pytest

import tinydnn as td
from tinydnn.autograd import grad
from tinydnn.nn import functional as F


@pytest.fixture(params=[False, True], ids=["eager", "compiled"])
def run(request, backend):
    """Calls a function often enough to replay it, and returns its results as float64 arrays."""

    def call(function, *inputs):
        def step(*inputs):
            return [y.detach() for y in function(*(x.detach().requires_grad_() for x in inputs))]

        step = td.compile(step, fullgraph=True, disable=not request.param)
        for _ in range(4 if request.param else 1):
            results = step(*inputs)
        return [each.to_dense().double().numpy() for each in results]

    return call


floats = pytest.mark.parametrize("dtype", [td.float32, td.bfloat16, td.float64], ids=str)
columns = pytest.mark.parametrize("columns", [1, 100_000])


def column(values, columns, dtype):
    return td.tensor(values, dtype=dtype).view(-1, 1).repeat(1, columns)


@floats
@columns
def test_repeated_indices_add_up(run, columns, dtype):
    [slope] = run(lambda x: grad(x[[2, 0, 2, 2]].sum(), x), column([1, 2, 3], columns, dtype))
    assert (slope.T == [1, 0, 3]).all()


@floats
@columns
def test_ties_share_the_gradient_unless_an_index_is_chosen(run, columns, dtype):
    def slopes(x):
        return [grad(top.sum(), x)[0] for top in (x.max(), x.amax(0), x.max(0).values)]

    whole, shared, chosen = run(slopes, column([5, 5, 1], columns, dtype))
    assert np.allclose(whole.T * columns, [0.5, 0.5, 0], 2**-8)
    assert (shared.T == [0.5, 0.5, 0]).all() and (chosen.T == [1, 0, 0]).all()


@columns
def test_a_write_after_use_is_named(run, columns):
    def step(x):
        y = x + 1
        z = y * y
        y[0] = 7
        return grad(z.sum(), x)

    with pytest.raises(RuntimeError, match=r"mul: .* inplace"):
        run(step, td.ones(3, columns))


@floats
@pytest.mark.parametrize(("rows", "columns"), [(3, 4), (768, 1024)])
def test_both_sides_broadcast(run, rows, columns, dtype):
    inputs = td.ones(rows, 1, dtype=dtype), td.ones(1, columns, dtype=dtype)
    of_a, of_b = run(lambda a, b: grad((a - b).sum(), (a, b)), *inputs)
    assert (of_a == columns).all() and (of_b == -rows).all()


LAYERS = {
    "linear": lambda x, w: F.linear(x, w),
    "convolution": lambda x, w: F.conv1d(x.T[None], w[..., None])[0].T,
    "transposed": lambda x, w: F.conv_transpose1d(x.T[None], w[..., None])[0].T,
    "chain": lambda x, w: x * w[0, 0] + 0,
}
ACTIVATIONS = "relu relu6 hardtanh leaky_relu elu gelu silu mish hardsigmoid hardswish sigmoid tanh"


def through(run, layer, activation, x):
    """The activation after a layer that changes nothing, with which it may be fused."""
    weight = td.eye(x.shape[1], dtype=x.dtype)
    return run(td.no_grad(lambda x: [activation(LAYERS[layer](x, weight))]), x)[0]


@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16], ids=str)
@pytest.mark.parametrize("rows", [3, 10_000])
@pytest.mark.parametrize("layer", LAYERS)
def test_nan_comes_out_of_any_activation_after_any_layer(run, layer, rows, dtype):
    x = td.ones(rows, 32, dtype=dtype)
    x[1] = math.nan
    for name in [*ACTIVATIONS.split(), "softplus", "logsigmoid"]:
        lost = np.isnan(through(run, layer, getattr(F, name), x))
        assert lost[1].all() and lost.sum() == 32, name


@pytest.mark.parametrize("rows", [3, 10_000])
@pytest.mark.parametrize("layer", LAYERS)
def test_softplus_keeps_its_tails_after_any_layer(run, layer, rows):
    x = td.tensor([-20.0, 100.0]).repeat(rows, 16)
    assert np.allclose(
        through(run, layer, F.softplus, x).reshape(-1, 2), [2.0611537e-9, 100], 1e-6, 0
    )


def test_a_long_sum_of_a_product_does_not_drift(run):
    x = td.full((2**25,), 0.1)
    total, mean = run(lambda x: [(x * 1).sum(), x.abs().mean()], x)
    assert (total, mean) == pytest.approx((3_355_443.25, 0.1), rel=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("width", [1, 64])
def test_a_bfloat16_row_that_is_looked_up_often_gets_all_its_gradient(run, width, sparse):
    def step(table, other):
        rows = F.embedding(td.zeros(1000, dtype=td.int64), table, sparse=sparse)
        return [grad((rows * other).sum(), table)[0].to_dense()]

    assert (run(step, *td.ones(2, 1, width, dtype=td.bfloat16))[0] == 1000).all()


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("sparse", [False, True])
@columns
def test_small_updates_of_a_bfloat16_weight_add_up(columns, sparse, compiled):
    weight = td.ones(1, columns, dtype=td.bfloat16, requires_grad=True)
    optimizer, other = td.optim.SGD([weight], lr=1e-3), td.ones(1, columns, dtype=td.bfloat16)

    @td.compile(fullgraph=True, disable=not compiled)
    def step():
        optimizer.zero_grad()
        (F.embedding(td.zeros(1, dtype=td.int64), weight, sparse=sparse) * other).sum().backward()
        optimizer.step()

    for begin in (1, 0.75):
        weight.data.fill_(begin)
        for _ in range(100):
            step()
        assert np.allclose(weight.detach().float().numpy(), begin - 0.1, 0, 0.004)
