"""Random programs, with views and writes in place, under the transforms and in a loop."""

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from machines import machine
from programs import Machine, programs, shapes
from twins import switched

import tinydnn as td
from tinydnn import _core
from tinydnn.autograd import grad
from tinydnn.func import grad_and_value, jvp, vmap

BATCH = 3
many = settings(max_examples=3 * settings.default.max_examples)
dtypes = st.sampled_from([td.float32, td.float64])


class Model:
    """A program as a function of its weights, its buffers and an input."""

    def __init__(self, program, shape, dtype, mapped):
        self.machine = Machine(program, dtype)
        self.machine.on_ties = self.reject_ties
        with td.no_grad():
            self.machine(td.zeros(shape, dtype=dtype))
        rng = np.random.default_rng(0)

        def batch(x):
            return x.detach() + td.tensor(rng.normal(0, 0.1, (BATCH, *x.shape)), dtype=dtype)

        # The first input, and then the weights, are mapped or shared as the bits say.
        values = [td.tensor(rng.normal(size=shape), dtype=dtype), *self.machine.weights.values()]
        self.dims = [0 if i == 0 or mapped >> i % 8 & 1 else None for i in range(len(values))]
        self.values = [x.detach() if d is None else batch(x) for x, d in self.pairs(values)]
        self.keys, self.buffers = list(self.machine.weights), dict(self.machine.buffers)

    def pairs(self, values):
        return zip(values, self.dims, strict=True)

    def reject_ties(self, distances):
        if (
            not _core.is_mapping()
            and ((x := distances().detach().abs()) > 0).logical_and(x < 1e-5).any()
        ):
            reject()

    def loss(self, values):
        self.machine.weights = dict(zip(self.keys, values[1:], strict=True))
        self.machine.buffers = {key: x.clone() for key, x in self.buffers.items()}
        results = self.machine(values[0])
        self.machine.weights = self.machine.buffers = None  # capture refuses stored tensors
        return sum(y.sin().mean() for y in results)

    def samples(self, values):
        return [[x if d is None else x[i] for x, d in self.pairs(values)] for i in range(BATCH)]


def in_a_loop(compute):
    try:
        return compute()
    except RuntimeError as error:
        if "modified by an inplace" not in str(error):
            raise
        reject()


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        ours, theirs = (x.detach().to_dense().numpy() for x in (ours, theirs))
        bound = 1e-9 if ours.dtype == np.float64 else 3e-4
        np.testing.assert_allclose(ours, theirs, 0, bound * max(np.abs(theirs).max(), 0.1))


@pytest.mark.parametrize(
    "wrap", [None, td.compile, td.capture], ids=["eager", "compile", "capture"]
)
@many
@given(programs, shapes, dtypes, st.integers(0, 255), st.sampled_from([1, 2, 3]))
def test_gradients_for_each_sample(wrap, program, shape, dtype, mapped, count):
    model = Model(program, shape, dtype, mapped)

    def step(*values):
        grads, loss = grad_and_value(model.loss)(values)
        return [x.to_dense() for x in (*grads, loss)]

    rows = in_a_loop(lambda: [step(*each) for each in model.samples(model.values)])
    expected = [td.stack(column) for column in zip(*rows, strict=True)]
    mapped_step = vmap(step, tuple(model.dims))
    mapped_step = wrap(mapped_step) if wrap else mapped_step
    with machine(count), switched(_core.set_impatient, True):
        for _ in range(5):
            assert_close(mapped_step(*model.values), expected)


@many
@given(programs, shapes, dtypes, st.integers(0, 255))
def test_backward_through_the_batch(program, shape, dtype, mapped):
    model = Model(program, shape, dtype, mapped)
    values, weights = [x.requires_grad_() for x in model.values], td.arange(1, BATCH + 1)

    def gradients(losses):
        total = (losses * weights).sum()
        return grad(total, values, materialize_grads=True) if total.requires_grad else [total]

    expected = in_a_loop(lambda: gradients(td.stack([*map(model.loss, model.samples(values))])))
    for _ in range(4):
        assert_close(gradients(vmap(model.loss, (model.dims,))(values)), expected)


@many
@given(programs, shapes, st.integers(0, 255))
def test_forward_mode_through_the_batch_agrees_with_reverse_mode(program, shape, mapped):
    model = Model(program, shape, td.float64, mapped)
    tangents = [x.cos() for x in model.values]

    def slope(values, tangents):
        pairs = zip(grad_and_value(model.loss)(values)[0], tangents, strict=True)
        return sum((x.to_dense() * t).sum() for x, t in pairs)

    samples = model.samples(model.values), model.samples(tangents)
    expected = in_a_loop(lambda: td.stack(list(map(slope, *samples))))
    outside = jvp(vmap(model.loss, (model.dims,)), (model.values,), (tangents,))[1]
    inside = vmap(lambda *given: jvp(model.loss, given[:1], given[1:])[1], (model.dims,) * 2)
    assert_close([outside, inside(model.values, tangents)], [expected] * 2)
