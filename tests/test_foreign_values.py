"""Numbers and other libraries' arrays keep their precision on their way into an op."""

import array
import collections

import numpy as np
import pytest

import tinydnn as td
from tinydnn.nn import functional as F
from tinydnn.utils.data import default_collate

TIME, LARGE = 1.7e9, 2**53 + 1


@pytest.mark.parametrize("kind", [float, int, np.float64, np.int64, np.array, lambda x: [x]])
def test_searchsorted_takes_a_number_at_the_sequences_precision(kind):
    times = td.tensor([TIME, TIME + 30, TIME + 60], dtype=td.float64)
    assert td.searchsorted(times, kind(TIME + 45)).item() == 2
    assert [td.searchsorted(times, kind(TIME + 30), right=r).item() for r in (0, 1)] == [1, 2]


@pytest.mark.parametrize("dtype", [td.bfloat16, td.float32, td.float64], ids=str)
def test_searchsorted_finds_the_number_that_an_element_was_made_from(dtype):
    edges = td.tensor([0.1, 0.7], dtype=dtype)
    found = [td.searchsorted(edges, x, right=r).item() for x in (0.1, 0.7) for r in (0, 1)]
    assert found == [0, 1, 1, 2]


def test_large_integers_stay_exact():
    near = td.tensor([LARGE - 1, LARGE, LARGE + 1])
    assert td.searchsorted(near, LARGE).item() == 1
    assert td.searchsorted(td.tensor([1, 2]).int(), 2**32).item() == 2
    assert td.tensor([[LARGE], [1.0]], dtype=td.int64).tolist() == [[LARGE], [1]]
    assert td.arange(LARGE, LARGE + 2, 1.0, dtype=td.int64).tolist() == [LARGE, LARGE + 1]
    assert F.hardtanh(near, LARGE, LARGE).tolist() == [LARGE] * 3
    assert td.isclose(near, near[1], 0, 0).tolist() == [False, True, False]
    assert not td.isclose(td.tensor(2**63 - 1), td.tensor(-(2**63)), 0, 5)
    with pytest.raises(RuntimeError, match="overflow"):
        td.tensor([2**63, 1.0], dtype=td.int64)


def test_bincount_adds_narrow_weights_in_float64():
    total = td.bincount(td.tensor([0, 0]), td.tensor([200, 200]).byte())
    assert (total.tolist(), total.dtype) == ([400], td.float64)


CALLS = """
x ** c | c ** x | x.sub(y, alpha=c) | (x * 1).sub_(y, alpha=c) | x.add(y, alpha=c) | x.norm(c)
x.var(correction=c) | x.lerp(y, c) | x.clamp(c) | t.where(y > 1, x, c) | x.masked_fill(y > 1, c)
F.pad(x, (1, 1), value=c) | F.huber_loss(x, y, delta=c) | F.smooth_l1_loss(x, y, beta=c)
F.cross_entropy(x, y, label_smoothing=c % 1) | F.normalize(x, c) | t.cdist(x, y, c)
x * F.dropout(x.new_ones(999), c % 1).max() | x * t.linspace(c, 9, 3, dtype=x.dtype)
"""
CALLS = [call for line in CALLS.strip().splitlines() for call in line.split(" | ")]


def value_and_gradient(t, call, c):
    first, second = np.random.default_rng(0).uniform(0.1, 2, (2, 3, 3))
    x, y = t.tensor(first, requires_grad=True), t.tensor(second)
    result = eval(call, {"t": t, "F": t.nn.functional, "x": x, "y": y, "c": c})
    return np.append(result.detach().numpy(), t.autograd.grad(result.sum(), x)[0].numpy())


@pytest.mark.parametrize("call", CALLS)
def test_a_numpy_scalar_counts_as_the_python_number_that_it_holds(call):
    for c in (np.float32(0.3), np.uint8(3)):
        found, expected = (value_and_gradient(td, call, each) for each in (c, c.item()))
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("call", CALLS)
def test_a_python_float_reaches_float64_as_in_pytorch(call):
    found, expected = (value_and_gradient(t, call, 0.3) for t in (td, pytest.importorskip("torch")))
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


def test_the_gradient_of_atan2_takes_a_number_in_float64():
    x = td.tensor(0.7, dtype=td.float64, requires_grad=True)
    td.atan2(x, 0.1).backward()
    assert x.grad.item() == pytest.approx(0.2, rel=1e-14)


def offering(*names):
    """Wraps an array in an object that offers only these protocols. `view` keeps it alive."""
    return lambda values: type("Foreign", (), {n: getattr(values, n) for n in (*names, "view")})()


def with_array(values):
    return type("Foreign", (), {"__array__": lambda *_, **__: values, "dtype": "its own"})()


SOURCES = {
    "__array__": with_array,
    "__dlpack__": offering("__dlpack__", "__dlpack_device__"),
    "__array_interface__": offering("__array_interface__"),
    "memoryview": memoryview,
    "array": lambda values: array.array(values.dtype.char, values),
    "scalars": list,
    "deque": collections.deque,
    "tensors": lambda values: collections.UserList(td.tensor(values)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int32", "uint8"])
def test_any_array_keeps_its_dtype(source, dtype):
    values = np.array([0.1, 7] if "float" in dtype else [LARGE, 7]).astype(dtype)
    given = SOURCES[source](values)
    for found in (td.tensor(given), td.as_tensor(given), td.tensor([given, given])[1]):
        assert (found.dtype.name, found.tolist()) == (dtype, values.tolist())
    assert td.zeros(1).double().new_tensor(given).tolist() == values.astype(float).tolist()


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "int64", "bool"])
def test_pytorchs_tensors_keep_their_dtype(dtype):
    torch = pytest.importorskip("torch")
    theirs = torch.tensor([0.1, 0], dtype=torch.float64).to(getattr(torch, dtype))
    for found in (td.as_tensor(theirs), td.tensor(list(theirs)), td.tensor([theirs])[0]):
        assert (found.dtype.name, found.tolist()) == (dtype, theirs.tolist())


def test_a_mixture_takes_the_dtype_of_its_widest_float():
    assert td.tensor([1, 0.5, np.float64(0.1)]).tolist() == [1, 0.5, 0.1]
    assert td.tensor([np.float32(1), 0.5]).dtype is td.float32
    assert default_collate([np.float32(1), 0.5]).dtype is td.float32
    assert default_collate([1, np.float64(0.1)]).tolist() == [1, 0.1]


def test_a_lists_tensors_of_one_element_are_numbers():
    assert td.tensor([td.ones(1), td.zeros(1, 1)]).tolist() == [1, 0]
    assert td.tensor(td.ones(1, 1)).shape == (1, 1)


def test_flags_count_however_they_are_passed():
    x, y = td.ones(2), td.zeros(2)
    assert x.to(td.float32, False, True) is not x and x.to("cpu", td.float32, True) is x
    assert F.mse_loss(x, y, reduce=0).tolist() == [1, 1]
    assert F.mse_loss(x, y, size_average=np.False_).item() == 2
    with pytest.warns(UserWarning, match="takes no value"):
        F.pad(td.ones(1, 1, 3), (1, 1), "reflect", 2)
