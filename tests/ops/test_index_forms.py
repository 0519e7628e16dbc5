"""Lists, arrays and tensors as indices pick PyTorch's elements."""

import itertools
import warnings

import numpy as np
import pytest

import tinydnn as td


def grid(t=td):
    return t.arange(27.0).view(3, 3, 3)


@pytest.mark.parametrize(
    "key",
    [
        [td.tensor([0, 2]), td.tensor([1, 0])],
        [np.array([0, 2]), np.array([1, 0])],
        [[0, 2], [1, 0]],
        [td.tensor(2), td.tensor(1)],
        [slice(1, None), None, 0],
        [..., 1],
    ],
    ids=str,
)
def test_a_list_of_more_than_numbers_has_an_item_for_each_dim(key):
    found, expected = grid(), grid()
    with pytest.warns(UserWarning, match="read as a tuple") as caught:
        assert found[key].equal(expected[tuple(key)])
        found[key] = expected[tuple(key)] = -1
    assert found.equal(expected) and caught[0].filename == __file__


def test_other_lists_index_one_dim():
    x = td.arange(3)
    assert x[[2, np.int16(0)]].tolist() == [2, 0]
    assert x[[[2, 0]] * 32].shape == (32, 2)
    assert x[[td.tensor([1])] * 32].tolist() == [1] * 32
    assert x[[]].shape == (0,)


def test_a_tensor_may_be_its_own_index():
    x = td.arange(5000).roll(-1)
    x[x] = -td.arange(5000)
    assert x.equal(-td.arange(5000).roll(1))


def test_a_uint8_array_is_a_mask():
    x, mask = td.tensor([5, 6, 7]), np.uint8([2, 0, 1])
    assert x[mask].tolist() == x[list(mask)].tolist() == [5, 7]
    x[mask] = td.tensor([1, 2])
    assert x.tolist() == [1, 6, 2]
    with pytest.raises(IndexError, match="mask of shape"):
        x[mask[:2]]


@pytest.mark.parametrize("key", [np.uint64([2**64 - 1]), np.float16([1]), [0.5], ["a", "b"] * 16])
def test_what_is_no_index_is_refused(key):
    with pytest.raises(IndexError):
        grid()[key]


def items(t):
    mask = [True, False, True]
    return [
        1, None, ..., slice(1, None), True, np.uint8(1), [2, 0], (0, 1), [[0], [1]], mask,
        np.uint8(mask), np.array(mask), np.int8([1, -1]), np.array(2), t.tensor(1),
        t.tensor([0, 2]), t.tensor(mask), t.eye(3).bool(), [t.tensor([0]), t.tensor([2])],
    ]  # fmt: skip


@pytest.mark.parametrize("container", [tuple, list])
def test_pairs_of_items_read_and_write_as_in_pytorch(container):
    torch = pytest.importorskip("torch")

    def outcome(t, key):
        x = grid(t)
        read = x[key].clone()
        x[key] = -read
        return read.tolist(), x.tolist()

    compared = 0
    for ours, theirs in zip(*(itertools.product(items(t), repeat=2) for t in (td, torch))):  # noqa: B905
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                expected = outcome(torch, container(theirs))
            except (IndexError, TypeError):
                continue
            assert outcome(td, container(ours)) == expected, ours
        compared += 1
    assert compared > 300
