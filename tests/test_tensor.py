"""Making tensors, converting them, and what they share."""

import copy
import itertools
import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinydnn as td

DTYPES = list(td.dtype)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, td.float32), (1, td.int64), (True, td.bool), ([], td.float32),
        ([[1, 2.5]], td.float32), (range(3), td.int64), (np.ones(2), td.float64),
        ([np.ones(2, np.float32)], td.float32), (np.ones(2, ">i4"), td.int32),
        (np.ones(2, ml_dtypes.bfloat16), td.bfloat16), (np.arange(3)[::-1], td.int64),
        ([td.tensor(1.0, requires_grad=True), 2.0], td.float32),
    ],
)  # fmt: skip
def test_tensor_infers_the_dtype(data, dtype):
    assert td.tensor(data).dtype is dtype


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_numpy_shares_memory_both_ways(dtype):
    x = td.zeros(2, 3, dtype=dtype)
    array = x.numpy()
    assert array.dtype.name == dtype.name
    array[0, 1] = 1
    td.from_numpy(array.T)[2, 1] = 1
    assert x.tolist() == [[0, 1, 0], [0, 0, 1]]
    del x
    td.ones(2, 3, dtype=dtype)
    assert array[0, 0] == 0


@pytest.mark.parametrize(("source", "target"), list(itertools.product(DTYPES, DTYPES)), ids=str)
def test_conversions_match_numpy(source, target):
    x = td.tensor([0, 0.4, 1, 2.7, 100.5] * 9).to(source)
    expected = x.numpy().astype(td.zeros(1, dtype=target).numpy().dtype)
    np.testing.assert_array_equal(x.to(target).numpy(), expected, strict=True)


def test_bfloat16_rounds_as_ml_dtypes_does():
    values = np.arange(0, 2**32, 2**15, dtype=np.uint32).view(np.float32)
    with np.errstate(invalid="ignore"):
        expected = values.astype(ml_dtypes.bfloat16).astype(np.float32)
    np.testing.assert_array_equal(td.from_numpy(values).bfloat16().float().numpy(), expected)


def test_promotion_ranks_tensors_over_scalars():
    ints, floats = td.ones(2, dtype=td.int32), td.ones(2, dtype=td.bfloat16)
    assert (ints + 1).dtype is (ints + td.tensor(1)).dtype is td.int32
    assert (ints + 0.5).dtype is (ints / ints).dtype is ints.exp().dtype is td.float32
    assert (floats * td.tensor(2.0).double()).dtype is (floats * ints).dtype is td.bfloat16
    assert (floats + td.ones(2)).dtype is td.float32
    assert (td.tensor([0.1], dtype=td.bfloat16) == 0.1).item()
    assert (td.tensor([200], dtype=td.uint8) + 100).item() == 44
    assert (td.tensor([True]) + td.tensor([True])).item() is True


@pytest.mark.parametrize("op", ["add", "mul", "div", "lt"])
def test_promotion_matches_pytorch(op):
    torch = pytest.importorskip("torch")

    def dtypes(lib):
        tensors = [lib.ones(s, dtype=getattr(lib, d.name)) for d in DTYPES for s in [(), (2,)]]
        pairs = itertools.product(tensors, [*tensors, True, 2, 2.5])
        return [str(getattr(a, op)(b).dtype).split(".")[1] for a, b in pairs]

    assert dtypes(td) == dtypes(torch)


def test_factories():
    assert td.arange(3).tolist() == [0, 1, 2]
    assert td.arange(5, 0, -2).tolist() == [5, 3, 1]
    assert td.arange(0, 1, 0.25).tolist() == [0, 0.25, 0.5, 0.75]
    assert td.arange(2**62, 2**62 + 2).tolist() == [2**62, 2**62 + 1]
    assert td.linspace(-1, 1, 5).tolist() == [-1, -0.5, 0, 0.5, 1]
    assert td.linspace(3, 9, 1).tolist() == [3]
    assert td.eye(2, 3).tolist() == [[1, 0, 0], [0, 1, 0]]
    assert td.full((1,), 7).dtype is td.int64
    assert td.ones_like(td.zeros(2, dtype=td.int32)).tolist() == [1, 1]
    assert td.zeros(3, 2).T.clone().stride() == td.zeros_like(td.zeros(3, 2).T).stride() == (1, 2)
    assert td.zeros(2, 3).shape == td.zeros((2, 3)).shape == td.Tensor(2, 3).shape == (2, 3)


@pytest.mark.parametrize("dtype", [td.float32, td.float64, td.bfloat16], ids=str)
def test_random_numbers_have_their_distributions(dtype):
    uniform, normal = (f(200_000, dtype=dtype).double().numpy() for f in (td.rand, td.randn))
    assert uniform.min() >= 0
    assert uniform.max() < 1
    np.testing.assert_allclose(np.histogram(uniform, 8, (0, 1))[0], 25_000, rtol=0.03)
    np.testing.assert_allclose([np.mean(normal**k) for k in (1, 2, 3, 4)], [0, 1, 0, 3], atol=0.06)
    assert abs(np.corrcoef(normal[1:], normal[:-1])[0, 1]) < 0.01


def test_random_integers_and_permutations_are_even():
    counts = np.bincount(td.randint(-2, 3, (50_000,)).numpy() + 2)
    np.testing.assert_allclose(counts, [10_000] * 5, rtol=0.04)
    orders = np.array([td.randperm(3).tolist() for _ in range(3000)])
    np.testing.assert_allclose(
        np.unique(orders, axis=0, return_counts=True)[1], [500] * 6, rtol=0.2
    )


def test_a_seed_gives_the_same_numbers_at_any_thread_count(threads):
    def draws(seed):
        generator = td.Generator().manual_seed(seed)
        return [td.randn(50_000, generator=generator).tolist() for _ in range(2)]

    threads(3)
    first, second = draws(1)
    threads(1)
    assert [first, second] == draws(1)
    assert first not in (second, draws(2)[0])


def test_a_generator_resumes_from_its_state():
    generator = td.manual_seed(5)
    td.rand(3)
    state, expected = generator.get_state(), td.rand(3).tolist()
    assert td.rand(3, generator=td.Generator().set_state(state)).tolist() == expected


def test_views_and_split_pieces_share_memory():
    x = td.zeros(2, 6)
    x.split([2, 4], 1)[1].fill_(1)
    x.chunk(2)[1].view(3, 2).T[0] += 2
    for row in x:
        row[1] = 9
    assert x.tolist() == [[0, 9, 1, 1, 1, 1], [2, 9, 3, 1, 3, 1]]


def test_overlapping_writes_read_the_old_values():
    x = td.arange(5000.0)
    x[1:] += x[:-1]
    assert x[:4].tolist() == [0, 1, 3, 5]
    square = td.arange(4.0).view(2, 2)
    assert square.copy_(square.T).tolist() == [[0, 2], [1, 3]]


@settings(max_examples=200)
@given(st.data())
def test_reshape_is_a_view_whenever_numpy_finds_one(data):
    base = np.arange(2 * 4 * 6.0).reshape(2, 4, 6)
    key = tuple(
        data.draw(st.sampled_from([slice(None), slice(0, None, 2), slice(1)])) for _ in "abc"
    )
    array = base[key].transpose(data.draw(st.permutations(range(3))))
    first = data.draw(st.sampled_from([n for n in range(1, 49) if array.size % n == 0]))
    shape = data.draw(st.permutations([first, -1, 1]))
    ours, expected = td.from_numpy(array).reshape(shape).numpy(), array.reshape(shape)
    np.testing.assert_array_equal(ours, expected)
    assert np.shares_memory(ours, base) == np.shares_memory(expected, base)


@settings(max_examples=300)
@given(st.data())
def test_indexing_reads_and_writes_what_numpy_does(data):
    array = np.arange(3.0**4).reshape(3, 3, 3, 3)
    # NumPy and PyTorch order dims differently when integers meet lists, so those stay apart.
    picks = data.draw(st.sampled_from([[-3, 0, 2], [[2, 0], [[1], [-1]], [True, False, True]]]))
    items = st.sampled_from(
        [*picks, None, slice(None), slice(1, None), slice(-9, 9, 2), slice(2, 1)]
    )
    key = data.draw(st.lists(items, max_size=4))
    key = tuple([..., *key] if data.draw(st.booleans()) else key)
    x = td.tensor(array)
    np.testing.assert_array_equal(x[key].numpy(), array[key], strict=True)
    x[key] = -x[key]
    array[key] = -array[key]
    np.testing.assert_array_equal(x.numpy(), array)


def test_python_protocols():
    x = td.tensor([[1, 2], [3, 4]])
    assert (len(x), 3 in x, 5 in x, x == None) == (2, True, False, False)  # noqa: E711
    assert ["a", "b", "c"][x[0, 1]] == "c"
    assert f"{x.float().mean():.2f}" == "2.50"
    assert (np.float32(2) * x).tolist() == (np.array([2, 2]) * x).tolist() == [[2, 4], [6, 8]]
    assert np.asarray(x).sum() == 10


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent_leaves(duplicate):
    x = td.nn.Parameter(td.ones(2, dtype=td.bfloat16))
    twin = duplicate(x)
    x.data.zero_()
    (twin * 2).sum().backward()
    assert (type(twin), twin.tolist(), twin.grad.tolist()) == (td.nn.Parameter, [1, 1], [2, 2])
    assert x.grad is None


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (td.tensor(1.5), "tensor(1.5000)"),
        (td.tensor([[1.0, -2], [3, 40]]), "tensor([[ 1., -2.],\n        [ 3., 40.]])"),
        (td.tensor([1e-6, np.nan]), "tensor([1.0000e-06,        nan])"),
        (td.tensor([True, False]), "tensor([ True, False])"),
        (td.ones(1).bfloat16(), "tensor([1.], dtype=tinydnn.bfloat16)"),
        (td.ones(0, 2), "tensor([], size=(0, 2))"),
        (td.ones(1, requires_grad=True) * 2, "tensor([2.], grad_fn=<MulBackward>)"),
        (td.arange(2000), "tensor([   0,    1,    2, ..., 1997, 1998, 1999])"),
    ],
)
def test_repr(tensor, text):
    assert repr(tensor) == text


def test_a_long_chain_of_numpy_round_trips_is_freed_without_recursion(python):
    code = (
        "import tinydnn as t\nx = t.ones(1)\nfor _ in range(100_000): x = t.from_numpy(x.numpy())"
    )
    assert python(code + "\nprint(x.item()); del x") == "1.0\n"


@pytest.mark.parametrize(
    "make",
    [
        lambda: td.tensor([300], dtype=td.uint8),
        lambda: td.tensor([np.nan], dtype=td.int64),
        lambda: td.full((1,), 2**40, dtype=td.int32),
        lambda: td.zeros(1, dtype=td.uint8).fill_(256),
        lambda: td.randperm(300, dtype=td.uint8),
    ],
)
def test_a_number_that_does_not_fit_the_dtype_is_refused(make):
    with pytest.raises(RuntimeError, match=r"overflow|not fit"):
        make()


IN_PLACE = [name for name in dir(td.Tensor) if name.endswith("_") and hasattr(td.Tensor, name[:-1])]
NOT_ELEMENTWISE = (
    "_", "index", "masked", "scatter", "bernoulli", "detach", "requires", "unsqueeze", "addm",
    "addr", "baddbmm", "cum", "renorm", "transpose",
)  # fmt: skip
NO_GRADIENT = ("bitwise", "logical", "eq_", "ne_", "lt_", "le_", "gt_", "ge_")


@pytest.mark.parametrize(
    "name", [name for name in IN_PLACE if not name.startswith(NOT_ELEMENTWISE + NO_GRADIENT)]
)
def test_an_op_in_place_has_the_values_and_the_gradient_of_the_plain_one(name):
    x, other = td.rand(2, 3, 3, dtype=td.float64).requires_grad_().unbind()
    two = ("add", "sub", "mul", "div", "pow", "atan2", "fmod", "remainder", "floor_divide")
    two += ("divide", "multiply", "subtract", "true_divide")
    x = x + 1 if name == "acosh_" else x
    count = 2 if name.startswith(("addc", "lerp")) else name[:-1] in two or name.startswith("cl")
    target = x.clone()
    assert getattr(target, name)(*[other] * count) is target
    found = [
        (y, td.autograd.grad(y.sum(), x)) for y in (target, getattr(x, name[:-1])(*[other] * count))
    ]
    td.testing.assert_close(*found)
