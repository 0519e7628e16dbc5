"""The recurrent layers' loop against their definition, which float64 runs."""

import copy

import numpy as np
import pytest

import tinydnn as td
from tinydnn import nn

pytestmark = pytest.mark.layer_kernels
each_kind = pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])


def run(layer, x, state):
    """The results and every gradient, and the plans that ran."""
    leaves = [each.detach().requires_grad_() for each in (x, *state)]
    with td.profiler.profile() as profile:
        output, last = layer(leaves[0], tuple(leaves[1:]) if len(state) == 2 else leaves[1])
        results = [output, *(last if len(state) == 2 else [last])]
        rng = np.random.default_rng(0)
        seeds = [td.tensor(rng.integers(-9, 9, y.shape) / 8).to(y.dtype) for y in results]
        grads = td.autograd.grad(results, [*leaves, *layer.parameters()], seeds)
    plans = {row.implementation for row in profile.key_averages() if row.key.startswith("recur")}
    return [each.detach().double().numpy() for each in (*results, *grads)], plans


def check(layer, x):
    shape = 1 + layer.bidirectional, x.shape[1], layer.hidden_size
    state = [td.randn(shape) for _ in range(1 + isinstance(layer, nn.LSTM))]
    found, plans = run(layer, x, state)
    assert plans == {"loop:recurrent"}
    exact, _ = run(copy.deepcopy(layer).double(), x.double(), [each.double() for each in state])
    for ours, theirs in zip(found, exact, strict=True):
        limit = 5e-6 * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=limit)
    with td.no_grad():
        inferred = layer(x, tuple(state) if len(state) == 2 else state[0])[0]
    np.testing.assert_array_equal(inferred.double().numpy(), found[0])


@each_kind
@pytest.mark.parametrize("count", [1, 3, 20])
@pytest.mark.parametrize(
    ("steps", "batch", "features", "hidden"),
    [(5, 20, 32, 64), (3, 1, 7, 403), (4, 7, 1, 261), (6, 101, 19, 13), (3, 17000, 2, 1)],
)
def test_the_loop_matches_the_definition(threads, kind, count, steps, batch, features, hidden):
    threads(count)
    check(kind(features, hidden, bidirectional=True), td.randn(steps, batch, features))


@each_kind
def test_it_takes_strided_inputs_and_needs_no_bias(kind):
    check(kind(9, 70, bias=False), td.randn(18, 8, 5).permute(2, 1, 0)[..., ::2])


@each_kind
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_special_values_spread_as_in_the_definition(kind, value):
    x = td.randn(5, 8, 9)
    x[2, 3, 4] = value
    check(kind(9, 70), x)


def test_backward_may_run_twice_and_on_other_threads(threads):
    layer, x = nn.LSTM(9, 70), td.randn(5, 8, 9, requires_grad=True)
    threads(1)
    total = layer(x)[0].sum()
    (first,) = td.autograd.grad(total, x, retain_graph=True)
    threads(5)
    td.testing.assert_close(td.autograd.grad(total, x)[0], first)


@pytest.mark.parametrize("name", ["weight_ih_l0", "weight_hh_l0"])
def test_a_weight_of_the_wrong_shape_is_refused(name):
    layer = nn.LSTM(9, 70)
    getattr(layer, name).data = td.randn(280, 8)
    with pytest.raises(RuntimeError):
        layer(td.randn(5, 8, 9))
