"""Datasets, samplers, collation and DataLoader."""

import itertools
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import tinydnn as td
from tinydnn.utils import data

Pair = namedtuple("Pair", "left right")


def table(kind=data.TensorDataset, size=10):
    return kind(td.arange(size * 2.0).view(2, size).T, td.arange(size))


def labels(loader):
    return [batch[1].tolist() for batch in loader]


def described(value):
    if hasattr(value, "is_floating_point"):
        return str(value.dtype).split(".")[1], value.tolist()
    if isinstance(value, dict):
        return type(value), {key: described(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value), [described(item) for item in value]
    return value


class Stream(data.IterableDataset):
    def __iter__(self):
        assert data.get_worker_info() is None
        return iter(range(5))


@pytest.mark.parametrize(
    ("drop_last", "expected"),
    [(False, [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]), (True, [[0, 1, 2, 3], [4, 5, 6, 7]])],
)
def test_batches_come_in_order(drop_last, expected):
    loader = data.DataLoader(table(), 4, drop_last=drop_last, num_workers=2, pin_memory=True)
    assert labels(loader) == labels(loader) == expected
    assert len(loader) == len(expected)


def test_shuffling_differs_by_epoch_and_follows_the_seed():
    def epochs(generator=None):
        loader = data.DataLoader(table(), 10, shuffle=True, generator=generator)
        return labels(loader) + labels(loader)

    first, second = epochs()
    assert first != second
    assert sorted(first) == sorted(second) == list(range(10))
    td.manual_seed(0)
    assert epochs() == [first, second]
    assert epochs(td.Generator().manual_seed(1)) == epochs(td.Generator().manual_seed(1))


@pytest.mark.parametrize("kind", [list, np.array, td.tensor, lambda each: list(td.tensor(each))])
def test_a_tensor_dataset_is_gathered_once_even_through_subsets(kind, monkeypatch):
    subset = data.Subset(data.Subset(table(), kind([9, 7, -5, 3])), kind([3, 0, 2]))
    expected = data.default_collate([subset[index] for index in range(3)])
    loader = data.DataLoader(subset, batch_sampler=[kind([0, 1, 2])])
    reads, read = [], td.Tensor.__getitem__
    monkeypatch.setattr(td.Tensor, "__getitem__", lambda *args: reads.append(1) or read(*args))
    (batch,) = loader
    assert len(reads) == 2
    assert described(batch) == described(expected)
    assert batch[1].tolist() == [3, 9, 5]
    assert batch[0].is_contiguous()


def test_a_batch_is_a_copy_that_carries_gradients():
    rows = td.ones(3, 2, requires_grad=True)
    (batch,) = next(iter(data.DataLoader(data.TensorDataset(rows), 2)))
    batch.mul_(2).sum().backward()
    assert rows.tolist() == [[1, 1]] * 3
    assert rows.grad.tolist() == [[2, 2], [2, 2], [0, 0]]


def test_overridden_reads_and_collation_are_honoured():
    class Shifted(data.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index + 1)

    class Reversed(data.Subset):
        def __getitem__(self, index):
            return super().__getitem__(-1 - index)

    class Bulk(data.TensorDataset):
        def __getitems__(self, indices):
            return [(0, 10 * index) for index in indices]

    assert labels(data.DataLoader(data.Subset(table(Shifted), [0, 4]), 2)) == [[1, 5]]
    assert labels(data.DataLoader(Reversed(table(), [0, 4]), 2)) == [[4, 0]]
    assert labels(data.DataLoader(data.Subset(table(Bulk), [1, 4]), 2)) == [[10, 40]]
    loader = data.DataLoader(table(size=3), 2, collate_fn=lambda rows: [int(y) for _, y in rows])
    assert list(loader) == [[0, 1], [2]]


def test_samplers_may_give_keys_that_are_not_integers():
    assert labels(data.DataLoader({"a": (0, 1), "b": (0, 2)}, 2, sampler="ba")) == [[2, 1]]
    assert labels(data.DataLoader(table(), 2, sampler=[[0, 1], [4, 5]])) == [[[0, 1], [4, 5]]]


def test_without_a_batch_size_samples_are_only_converted():
    (sample,) = data.DataLoader([(np.ones(1, np.float32), 2, {"k": np.int32(3)})], None)
    assert described(sample) == (list, [("float32", [1]), 2, (dict, {"k": ("int32", 3)})])
    loader = data.DataLoader(table(), None, sampler=data.BatchSampler(range(3), 2, False))
    assert labels(loader) == [[0, 1], [2]]


def test_a_stream_is_batched_as_it_comes():
    class Sized(Stream):
        def __len__(self):
            return 5

    assert [each.tolist() for each in data.DataLoader(Stream(), 2)] == [[0, 1], [2, 3], [4]]
    assert [each.tolist() for each in data.DataLoader(Stream(), 3, drop_last=True)] == [[0, 1, 2]]
    assert list(data.DataLoader(Stream(), None)) == [0, 1, 2, 3, 4]
    assert len(data.DataLoader(Sized(), 2)) == 3
    with pytest.raises(TypeError, match="Stream"):
        len(data.DataLoader(Stream(), 2))


def sample(lib, i):
    arrays = np.full(2, i, np.uint8), np.full((1, 2), i / 2)[:, ::-1], np.float32(i), np.bool_(i)
    return OrderedDict(a=Pair(i, i / 2), b=(lib.ones(2) * i, str(i), [i > 0]), c=arrays)


def test_collation_matches_pytorch():
    torch = pytest.importorskip("torch")
    plain = [sample(torch, i) for i in range(2)]
    for each in plain:  # PyTorch refuses negative strides
        each["c"] = tuple(item.copy() for item in each["c"])
    expected = torch.utils.data.default_collate(plain)
    assert described(data.default_collate([sample(td, i) for i in range(2)])) == described(expected)


def test_collation_keeps_the_structure_and_the_dtypes():
    batch = data.dataloader.default_collate([sample(td, i) for i in range(2)])
    assert described(batch["a"]) == (Pair, [("int64", [0, 1]), ("float64", [0, 0.5])])
    rows, names, (flags,) = batch["b"]
    assert (rows.tolist(), names, flags.tolist()) == ([[0, 0], [1, 1]], ("0", "1"), [False, True])
    assert [each.dtype for each in batch["c"]] == [td.uint8, td.float64, td.float32, td.bool]


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ([np.ones(2, np.uint32)], TypeError, "uint32.*astype"),
        ([np.uint16(1)], TypeError, "uint16.*astype"),
        ([np.array(["a"])], TypeError, "U1"),
        ([None], TypeError, "NoneType.*collate_fn"),
        ([td.ones(2), td.ones(3)], RuntimeError, r"shapes \[\(2,\), \(3,\)\]; pad"),
        ([[1], [1, 2]], RuntimeError, r"lengths \[1, 2\]"),
        ([], ValueError, "empty"),
    ],
)
def test_what_cannot_be_collated_is_named(batch, error, message):
    with pytest.raises(error, match=f"default_collate: .*{message}"):
        data.default_collate(batch)


@pytest.mark.parametrize(
    ("lengths", "expected"), [([7, 0, 3], [7, 0, 3]), ([0.35, 0.35, 0.3], [4, 3, 3])]
)
def test_a_random_split_deals_each_sample_once(lengths, expected):
    parts, again = (data.random_split(range(10), lengths, td.Generator()) for _ in range(2))
    assert [len(part) for part in parts] == expected
    dealt = list(itertools.chain(*parts))
    assert dealt == list(itertools.chain(*again))
    assert dealt != sorted(dealt) == list(range(10))


def test_joined_datasets_are_indexed_as_one():
    joined = data.ConcatDataset([[0, 1], [], [2]]) + [3, 4]  # noqa: RUF005
    assert (list(joined), len(joined), joined[-3]) == ([0, 1, 2, 3, 4], 5, 2)


def test_streams_are_chained_and_datasets_stacked():
    assert list(Stream() + Stream()) == [*range(5), *range(5)]
    assert list(data.StackDataset("ab", [1, 2])) == [("a", 1), ("b", 2)]
    assert data.StackDataset(x="ab", y=[1, 2])[1] == {"x": "b", "y": 2}


def test_random_samplers_cover_what_they_should():
    drawn = list(data.RandomSampler(range(5000), num_samples=10_003))
    assert len(drawn) == 10_003
    assert sorted(drawn[:5000]) == sorted(drawn[5000:10_000]) == list(range(5000))
    assert set(data.RandomSampler(range(3), True, 100)) == {0, 1, 2}
    drawn = list(data.SubsetRandomSampler(range(10, 30)))
    assert drawn != sorted(drawn) == list(range(10, 30))


def test_samplers_draw_only_what_is_used():
    endless = data.RandomSampler(range(3), True, 10**15), data.WeightedRandomSampler([1], 10**15)
    for sampler in endless:
        assert len(next(iter(data.DataLoader(table(), 4, sampler=sampler)))[1]) == 4


def test_weighted_draws_follow_the_weights():
    weights, expected = [0, 1, 0, 3, 0], [0, 0.25, 0, 0.75]
    drawn = list(data.WeightedRandomSampler(td.tensor(weights), 10_000))
    np.testing.assert_allclose(np.bincount(drawn) / 10_000, expected, rtol=0.06)
    sampler = data.WeightedRandomSampler(weights, 2, replacement=False)
    drawn = np.array([list(sampler) for _ in range(2000)])
    assert (np.sort(drawn) == [1, 3]).all()
    np.testing.assert_allclose(np.bincount(drawn[:, 0]) / 2000, expected, rtol=0.12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.DataLoader(table(), 0), "batch_size must be a positive integer"),
        (lambda: data.DataLoader(table(), shuffle=True, sampler=[0]), "shuffle or a sampler"),
        (lambda: data.DataLoader(table(), 2, batch_sampler=[[0]]), "takes the place"),
        (lambda: data.DataLoader(table(), None, drop_last=True), "needs a batch_size"),
        (lambda: data.DataLoader(table(), num_workers=-1), "num_workers"),
        (lambda: data.DataLoader(Stream(), shuffle=True), "its own order"),
        (lambda: data.DataLoader([], shuffle=True), "empty"),
        (lambda: setattr(data.DataLoader(table()), "batch_size", 2), "cannot be changed"),
        (lambda: data.TensorDataset(td.ones(2), td.ones(3)), r"\(2,\), \(3,\)"),
        (lambda: data.TensorDataset(np.ones(2)), "got ndarray"),
        (lambda: data.ConcatDataset([Stream()]), "no indices"),
        (lambda: list(Stream() + table()), "TensorDataset is not an IterableDataset"),
        (lambda: data.StackDataset("a", "ab"), r"lengths \[1, 2\] differ"),
        (lambda: data.StackDataset("a", b="b"), "by position or by name"),
        (lambda: data.random_split(table(), [5, 4]), "10 samples"),
        (lambda: data.random_split(table(), [1.5, -0.5]), "10 samples"),
        (lambda: data.WeightedRandomSampler([1, -1], 1), "not negative"),
        (lambda: data.WeightedRandomSampler([[1]], 1), "1-d"),
        (lambda: data.WeightedRandomSampler([1, 0], 2, False), "2 samples from 1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
