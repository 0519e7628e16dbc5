"""Sorting, selecting and searching, at each length where their method changes."""

import numpy as np
import pytest
from machines import machine

import tinydnn as td

LENGTHS = [1, 2, 17, 47, 48, 128, 129, 1000, 5000]
SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, -1e-42]
KINDS = {
    "float32": lambda rng, shape: rng.normal(size=shape).astype(np.float32),
    "float64": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(-3, 3, shape).astype(np.float32),
    "equal": lambda rng, shape: np.ones(shape),
    "special": lambda rng, shape: rng.choice([*SPECIAL, *range(-20, 20)], shape).astype(np.float32),
    "close": lambda rng, shape: rng.choice([-1, 1], shape) + rng.integers(99, size=shape) * 1e-15,
    "int64": lambda rng, shape: (
        rng.choice([-(2**63), 0, 2**63 - 9], shape) + rng.integers(9, size=shape)
    ),
    "uint8": lambda rng, shape: rng.integers(256, size=shape).astype(np.uint8),
}
kinds = pytest.mark.parametrize("kind", KINDS)


def values(kind, *shape):
    return KINDS[kind](np.random.default_rng(0), shape)


def stable_order(x, descending):
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


@kinds
@pytest.mark.parametrize("descending", [False, True])
def test_sort_and_topk_are_stable_and_put_nan_last(kind, descending):
    for length in LENGTHS:
        x = values(kind, 5, length)
        order = stable_order(x, descending)
        found = td.tensor(x).t().sort(0, descending)
        np.testing.assert_array_equal(found.indices.t(), order)
        assert found.values.t().numpy().tobytes() == np.take_along_axis(x, order, 1).tobytes()
        for k in {0, 1, min(9, length), length // 7, length // 2, length}:
            np.testing.assert_array_equal(td.tensor(x).topk(k, 1, descending)[1], order[:, :k])


@kinds
def test_threads_share_the_sort_of_one_long_row(kind):
    x = values(kind, 270_001)
    with machine(5):
        np.testing.assert_array_equal(td.tensor(x).argsort(), stable_order(x, False))


@kinds
def test_the_median_is_the_middle_of_the_stable_order_or_the_first_nan(kind):
    for length in LENGTHS:
        x = values(kind, 5, length)
        x[0] = np.where(x[0] != x[0], 0, x[0])
        middle = stable_order(x, False)[:, (length - 1) // 2]
        expected = np.where((x != x).any(1), (x != x).argmax(1), middle)
        np.testing.assert_array_equal(td.tensor(x).median(1).indices, expected)


def test_the_median_along_an_empty_dim_is_refused():
    with pytest.raises(IndexError, match="no elements"):
        td.ones(2, 0).median(1)


@kinds
@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_matches_numpy(kind, side):
    for length in (0, *LENGTHS):
        rows, wanted = np.sort(values(kind, 3, length)), values(kind, 3, 21)
        found = td.searchsorted(td.tensor(rows), td.tensor(wanted), right=side == "right")
        expected = [np.searchsorted(*pair, side) for pair in zip(rows, wanted, strict=True)]
        np.testing.assert_array_equal(found, expected)
