"""Gathers, scatters, masks, padding and scans on any layout and any number of threads."""

import itertools

import numpy as np
import pytest
from machines import machine

import tinydnn as td
from tinydnn.nn import functional as F

SHAPES = [(7,), (3, 1, 5), (300_000,), (3, 70_001), (70_001, 3), (40, 9, 600)]
shapes = pytest.mark.parametrize("shape", SHAPES, ids=str)
threads = pytest.mark.parametrize("threads", [1, 7])


def whole_numbers(shape, high=9, seed=0):
    """Their sums are exact in any order."""
    return np.random.default_rng(seed).integers(high, size=shape)


def layouts(x):
    yield td.tensor(x)
    yield td.from_numpy(np.asfortranarray(x))
    yield td.from_numpy(np.repeat(x, 2, -1)[..., ::2])


@shapes
@threads
def test_gather_and_scatter_match_numpy(shape, threads):
    x = whole_numbers(shape).astype(np.float32)
    for dim in range(len(shape)):
        smaller = [n + 2 if i == dim else max(n - 1, 1) for i, n in enumerate(shape)]
        index, src = whole_numbers(smaller, shape[dim]), whole_numbers(smaller, seed=1)
        places = tuple(index if i == dim else at for i, at in enumerate(np.indices(smaller)))
        written, added = x.copy(), x.copy()
        written[places] = src
        np.add.at(added, places, src.astype(np.float32))
        for table, picks in zip(
            layouts(x), list(layouts(index.astype(np.int32)))[::-1], strict=True
        ):
            with machine(threads):
                source = td.tensor(src).float()
                np.testing.assert_array_equal(table.gather(dim, picks), x[places])
                np.testing.assert_array_equal(table.scatter(dim, picks.long(), source), written)
                np.testing.assert_array_equal(table.clone().scatter_add_(dim, picks, source), added)


@pytest.mark.parametrize("bad", [-1, 3, -(2**63), 2**63 - 1])
def test_a_bad_index_raises_before_anything_is_written(bad):
    x, index = td.zeros(2, 3), td.tensor([[0, 1], [2, bad]])
    for op in (lambda: x.scatter_(1, index, 1.0), lambda: x.gather(1, index)):
        with pytest.raises(RuntimeError, match=f"index {bad} is out of range for a dim of size 3"):
            op()
    assert not x.any()


def test_a_scatter_may_read_the_tensor_that_it_writes():
    x = td.tensor([1, 2, 0])
    assert x.scatter_add_(0, x, x).tolist() == [1, 3, 2]


def test_a_long_scatter_along_a_dim_does_not_drift():
    total = td.zeros(1, 1).scatter_add(1, td.zeros(1, 10**6).long(), td.full((1, 10**6), 0.1))
    assert total.item() == pytest.approx(1e5, rel=1e-6)


@shapes
@threads
@pytest.mark.parametrize("share", [0, 1, 50, 100])
def test_masks_match_numpy(shape, threads, share):
    x = whole_numbers(shape, 100)
    with machine(threads):
        for tensor in layouts(x):
            mask = tensor < share
            np.testing.assert_array_equal(mask.nonzero(), np.argwhere(x < share))
            np.testing.assert_array_equal(td.stack(td.where(mask)), np.where(x < share))
            np.testing.assert_array_equal(tensor[mask], x[x < share])


def test_nonzero_counts_nan_and_tiny_numbers_but_not_minus_zero():
    x = td.tensor([0.0, -0.0, np.nan, 1e-300, 256.0], dtype=td.float64)
    assert x.nonzero().tolist() == [[2], [3], [4]]
    assert [td.tensor(n).nonzero().shape for n in (0, 2)] == [(0, 0), (1, 0)]


def test_masks_mix_with_each_other_and_with_indices():
    x, mask = whole_numbers((2, 3, 4, 2, 3), 999), np.eye(2, 3, dtype=bool)
    for key in [(mask, slice(None), mask), (mask, [1, 3]), (..., [0, 2], mask)]:
        for tensor in layouts(x):
            np.testing.assert_array_equal(tensor[key], x[key])


@shapes
@threads
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_flip_and_triangles_match_numpy(shape, threads, dtype):
    x = whole_numbers(shape, 200).astype(dtype)
    with machine(threads):
        for count in range(len(shape) + 1):
            for dims in itertools.combinations(range(len(shape)), count):
                np.testing.assert_array_equal(td.tensor(x).flip(dims), np.flip(x, dims))
        for diagonal in (-(10**6), -2, 0, 1, 10**6) * (len(shape) > 1):
            np.testing.assert_array_equal(td.tensor(x).tril(diagonal), np.tril(x, diagonal))
            np.testing.assert_array_equal(td.tensor(x).triu(diagonal), np.triu(x, diagonal))


@threads
@pytest.mark.parametrize(
    ("mode", "theirs"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
@pytest.mark.parametrize("shape", [(2, 4, 4, 5), (1, 4, 300, 200)], ids=str)
def test_padding_and_its_gradient_match_numpy(threads, mode, theirs, shape):
    places = np.arange(np.prod(shape)).reshape(shape)
    for pad in [
        (3, 0),
        (0, 0, 1, 2),
        (2, 3, 3, 1, 1, 2),
        (-1, 2, 2, -2),
        (3, -2 if mode == "circular" else -5),
        (-2, -3),
        (0, 0),
    ]:
        pairs = [(0, 0)] * (4 - len(pad) // 2) + list(zip(pad[::2], pad[1::2], strict=True))[::-1]
        kept = tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in pairs)
        before, after = (kept, ()) if mode == "circular" else ((), kept)  # as PyTorch crops
        expected = np.pad(places[before], np.maximum(pairs, 0), theirs)[after]
        x, grad = td.tensor(places).float().requires_grad_(), whole_numbers(expected.shape)
        with machine(threads):
            y = F.pad(x, pad, mode)
            y.backward(td.tensor(grad).float())
        np.testing.assert_array_equal(y.detach(), expected)
        sums = np.bincount(expected.ravel(), grad.ravel(), places.size)
        np.testing.assert_array_equal(x.grad.view(-1), sums)


@pytest.mark.parametrize("shape", [(1,), (9, 6), (6, 9, 1), (30, 11, 700)], ids=str)
@pytest.mark.parametrize("op", [td.cumsum, td.cumprod, td.prod, td.var, td.softmax])
def test_first_gradients_are_those_that_can_be_differentiated_again(shape, op):
    values = np.random.default_rng(0).choice([0, -1, 0.5, 1, 1.5, 2], shape)
    for dim in range(len(shape)):
        x = td.tensor(values, requires_grad=True)
        y = op(x, dim)
        grad = td.tensor(whole_numbers(y.shape)).double()
        (expected,) = td.autograd.grad(y, x, grad, create_graph=True)
        with machine(7):
            (found,) = td.autograd.grad(op(x, dim), x, grad)
        td.testing.assert_close(found, expected, equal_nan=True)


@pytest.mark.parametrize("dims", [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize("shape", [(3, 130, 600), (200, 2, 3), (2, 3, 4100)], ids=str)
def test_variances_and_norms_match_numpy_over_any_dims(shape, dims):
    x = np.random.default_rng(0).normal(size=shape) + 100 * np.indices(shape).sum(0)
    for tensor in layouts(x):
        np.testing.assert_allclose(tensor.var(dims), x.var(dims, ddof=1), rtol=1e-11)
        np.testing.assert_allclose(tensor.norm(1, dims), abs(x).sum(dims), rtol=1e-11)
        np.testing.assert_allclose(tensor.norm(2, dims), (x * x).sum(dims) ** 0.5, rtol=1e-11)


@threads
@pytest.mark.parametrize("shape", [(50, 60), (50, 60, 3), (50, 60, 20)], ids=str)
def test_indices_of_any_layout_broadcast_together(shape, threads):
    x = whole_numbers(shape).astype(np.float32)
    rows, columns = whole_numbers((7, 1, 101), 100) - 50, whole_numbers((33, 101), 60)
    grad = whole_numbers(x[rows, columns].shape).astype(np.float32)
    sums, written = np.zeros_like(x), x.copy()
    np.add.at(sums, (rows, columns), grad)
    written[rows, columns] = grad[0]
    for key in zip(layouts(rows), layouts(columns.astype(np.int32)), strict=True):
        table, target = td.tensor(x, requires_grad=True), td.tensor(x)
        with machine(threads):
            found = table[key]
            found.backward(td.tensor(grad))
            target[key] = td.tensor(grad[0])
        np.testing.assert_array_equal(found.detach(), x[rows, columns])
        np.testing.assert_array_equal(table.grad, sums)
        np.testing.assert_array_equal(target, written)


@pytest.mark.parametrize("shape", [(5,), (20, 5), (2, 5, 3)], ids=str)
@pytest.mark.parametrize("repeats", [0, 3, [2], [0, 2, 0, 3, 0], [0] * 5])
def test_repeat_interleave_matches_numpy(shape, repeats):
    x, dim = whole_numbers(shape, 99), shape.index(5)
    counts = td.tensor(repeats) if isinstance(repeats, list) else repeats
    found = td.tensor(x).repeat_interleave(counts, dim)
    np.testing.assert_array_equal(found, x.repeat(repeats, dim), strict=True)


@pytest.mark.parametrize("length", [1, 5, 31, 32, 64, 65, 200])
def test_argmax_finds_the_first_of_equal_values_and_the_first_nan(length):
    x = whole_numbers((300, length), 40).astype(np.float32)
    x[::2][x[::2] == 0] = np.nan
    np.testing.assert_array_equal(td.tensor(x).argmax(1), x.argmax(1))
    np.testing.assert_array_equal(td.tensor(x).argmax(0), x.argmax(0))
