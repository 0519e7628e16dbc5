"""Every check that an op's record drives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from records import CASES
from records.case import LARGE, SMALL, UNSTEADY, outputs
from records.comparing import BOUNDS, assert_like_float64, size_of, values_and_gradients
from twins import replays, switched

import tinydnn
from tinydnn import _core
from tinydnn.autograd import grad, gradcheck, gradgradcheck

SPECIAL = [np.nan, np.inf, -np.inf, 0, 1, -1, 3, -3, 6, 1e-20, -1e-20, 1e15, -1e15, 60, -60]


def records(keep=lambda case: True):
    return pytest.mark.parametrize("case", [c for c in CASES if keep(c)], ids=lambda c: c.name)


sizes = pytest.mark.parametrize("size", [SMALL, LARGE], ids=["small", "large"])


def assert_like_numpy(case, values):
    results = outputs(case.op(*map(tinydnn.tensor, values)))
    for ours, expected in zip(results, outputs(case.reference(*values)), strict=True):
        assert ours.shape == np.shape(expected)
        np.testing.assert_allclose(ours.numpy(), expected, rtol=1e-10, atol=1e-10)
    return results


@records()
@sizes
def test_values_match_numpy(case, size):
    assert_like_numpy(case, case.inputs(case.shapes(*size)))


@records(lambda case: case.integers)
@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.int16])
def test_integers_match_numpy_and_stay_integers(case, dtype):
    values = [np.ceil(x).astype(dtype) for x in case.inputs(case.shapes(*LARGE))]
    assert not any(out.is_floating_point() for out in assert_like_numpy(case, values))


@records(lambda case: case.orders)
def test_derivatives_match_finite_differences(case):
    inputs = [tinydnn.tensor(x, requires_grad=True) for x in case.inputs(case.shapes(*SMALL))]
    assert gradcheck(case.op, inputs)
    if case.orders > 1:
        assert gradgradcheck(case.op, inputs)

    def curvature(*inputs):
        """A number that holds every second derivative, so that its gradient holds the third."""
        total = sum(out.square().log1p().sum() for out in outputs(case.op(*inputs)))
        for _ in range(2):
            slopes = grad(total, inputs, create_graph=True, materialize_grads=True)
            total = sum(slope.to_dense().square().log1p().sum() for slope in slopes)
        return total

    if case.orders > 2:
        assert gradcheck(curvature, inputs, eps=1e-7)


@records()
@sizes
@pytest.mark.parametrize("dtype", BOUNDS, ids=str)
def test_low_precision_matches_float64(case, size, dtype, backend):
    values = case.inputs(case.shapes(*size))
    assert_like_float64(case, [tinydnn.tensor(x, dtype=dtype) for x in values])


@records(lambda case: case.name not in UNSTEADY)
@sizes
def test_a_replay_on_new_values_matches_eager(case, size):
    def step(*inputs):
        inputs = [x.detach().requires_grad_(case.orders > 0) for x in inputs]
        results = outputs(case.op(*inputs))
        tracked = [out for out in results if out.requires_grad]
        found = grad(tracked, inputs, [out.detach().cos() for out in tracked]) if tracked else []
        return [each.to_dense().detach() for each in (*results, *found)]

    def fourth_call(function):
        for seed in range(4):
            inputs = [tinydnn.tensor(x).float() for x in case.inputs(case.shapes(*size), seed // 3)]
            found = function(*inputs)
        return [each.double().numpy() for each in found]

    with switched(_core.set_deferring, False):
        expected = fourth_call(step)
    for ours, eager in zip(fourth_call(step), expected, strict=True):
        assert ours.tobytes() == eager.tobytes()
    found = []
    with switched(_core.set_impatient, True):
        # Kernels on integers run at once, so that indices are known.
        fused = tinydnn.compile(step, fullgraph=True)
        assert replays(lambda: found.extend(fourth_call(fused))) or case.name == "one_hot"
    assert replays(lambda: found.extend(fourth_call(tinydnn.capture(step))))
    for ours, eager in zip(found, expected * 2, strict=True):
        np.testing.assert_allclose(ours, eager, rtol=1e-4, atol=1e-4 * size_of(eager), strict=True)


def laid_out(values, draw, expand):
    """A float32 tensor of these values, its axes shuffled, gapped or broadcast in memory."""
    rank = values.ndim
    order = draw(st.permutations(range(rank)))
    steps = draw(st.lists(st.sampled_from([1, 1, 1, 2]), min_size=rank, max_size=rank))
    room = [values.shape[axis] * steps[axis] + steps[axis] - 1 for axis in order]
    memory = np.full(room, np.nan, np.float32).transpose(np.argsort(order))
    view = memory[(*(slice(step - 1, None, step) for step in steps), ...)]
    view[...] = values
    tensor = tinydnn.from_numpy(view)
    if expand and rank and values.size and draw(st.integers(0, 5)) == 0:
        return tensor.narrow(draw(st.integers(0, rank - 1)), 0, 1).expand(values.shape)
    return tensor


@records()
@given(data=st.data())
def test_any_shape_and_strides_match_float64(case, data):
    size = data.draw(st.tuples(*[st.integers(1, 5)] * 3) | st.tuples(*[st.integers(30, 45)] * 3))
    shapes = case.shapes(*size)
    if case.elementwise and max(size) <= 5:
        drawn = mutually_broadcastable_shapes(
            num_shapes=len(shapes), max_dims=8, min_side=0, max_side=3
        )
        shapes = data.draw(drawn).input_shapes
    elif case.elementwise:
        shapes = [tuple(data.draw(st.sampled_from([n, n, 1])) for n in size) for _ in shapes]
    values = case.inputs(shapes)
    assert_like_numpy(case, values)
    inputs = [laid_out(x, data.draw, case.constant_inputs) for x in values]
    assert_like_float64(case, inputs, [tinydnn.tensor(x) for x in values])


@records()
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_values_and_gradients_match_pytorch(case):
    torch = pytest.importorskip("torch")
    values = case.inputs(case.shapes(3, 4, 5))
    ours = values_and_gradients(case, [tinydnn.tensor(x) for x in values])
    theirs = values_and_gradients(case, [torch.tensor(x) for x in values], torch)
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9, strict=True)


@records(lambda case: case.elementwise)
@pytest.mark.parametrize("repeats", [1, 3000], ids=["small", "large"])
def test_special_values_mean_the_same_in_float32_as_in_float64(case, repeats):
    grids = np.meshgrid(*[SPECIAL] * len(case.shapes(*SMALL)))
    inputs = [tinydnn.tensor(np.tile(grid.ravel(), repeats)[:50_000]).float() for grid in grids]
    ours = outputs(case.op(*inputs))[0].double().numpy()
    exact = outputs(case.op(*(x.double() for x in inputs)))[0].float().double().numpy()
    np.testing.assert_allclose(ours, exact, rtol=2e-4, atol=1e-37)
