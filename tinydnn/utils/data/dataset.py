"""Datasets: samples by index, or as a stream."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from tinydnn._ops.generators import Generator, default_generator
from tinydnn._ops.random import randperm
from tinydnn._tensor import Tensor
from tinydnn._types import type_name
from tinydnn.utils.data._batches import read_samples

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

_Sample = TypeVar("_Sample", covariant=True)


class Dataset(Generic[_Sample]):
    """Samples by index. A subclass defines ``__getitem__``, and ``__len__`` for the samplers.

    If it also defines ``__getitems__(indices)``, a loader takes each batch's samples from that.
    """

    def __getitem__(self, index: Any) -> _Sample:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__")

    def __add__(self, other: Dataset[_Sample]) -> ConcatDataset[_Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_Sample], Iterable[_Sample]):
    """A stream of samples. A subclass defines ``__iter__``."""

    def __add__(self, other: Dataset[_Sample]) -> ChainDataset[_Sample]:  # type: ignore[override]
        return ChainDataset([self, other])


class ChainDataset(IterableDataset[_Sample]):
    """The samples of several streams, one stream after another."""

    def __init__(self, datasets: Iterable[Dataset[_Sample]]) -> None:
        self.datasets: Iterable[Any] = datasets

    def __iter__(self) -> Iterator[_Sample]:
        for each in self.datasets:
            if not isinstance(each, IterableDataset):
                raise TypeError(f"ChainDataset: {type_name(each)} is not an IterableDataset")
            yield from each

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class StackDataset(Dataset[Any]):
    """Sample i is a tuple of each dataset's sample i, or a dict if the datasets have names."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset: give datasets either by position or by name")
        lengths = [len(each) for each in args or kwargs.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"StackDataset: the datasets' lengths {lengths} differ")
        self.datasets: Any = args or kwargs
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: each[index] for name, each in self.datasets.items()}
        return tuple(each[index] for each in self.datasets)

    def __len__(self) -> int:
        return self._length


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample i is the tuple of each tensor's row i."""

    def __init__(self, *tensors: Tensor) -> None:
        for each in tensors:
            if not isinstance(each, Tensor):
                raise TypeError(
                    f"TensorDataset: expected tensors, got {type_name(each)}; use as_tensor"
                )
        shapes = [tuple(each.shape) for each in tensors]
        if () in shapes or len({shape[0] for shape in shapes}) > 1:
            raise ValueError(f"TensorDataset: shapes {shapes} do not share a first dim")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(each[index] for each in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0]) if self.tensors else 0


class Subset(Dataset[_Sample]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[_Sample], indices: Sequence[int] | Tensor) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> _Sample:
        if isinstance(index, list):
            keys = [self.indices[each] for each in index]
            # A tensor would read a list of tensors as an index for each dim.
            return self.dataset[[key.tolist() if isinstance(key, Tensor) else key for key in keys]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: Sequence[Any]) -> Any:
        if type(self).__getitem__ is not Subset.__getitem__ and (
            type(self).__getitems__ is Subset.__getitems__
        ):
            return [self[index] for index in indices]
        return read_samples(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[_Sample]):
    """The samples of several datasets, one dataset after another."""

    def __init__(self, datasets: Iterable[Dataset[_Sample]]) -> None:
        self.datasets: list[Any] = list(datasets)
        if not self.datasets:
            raise ValueError("ConcatDataset: expected at least one dataset")
        if any(isinstance(each, IterableDataset) for each in self.datasets):
            raise TypeError("ConcatDataset: an IterableDataset has no indices to join")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> _Sample:
        index, size = operator.index(index), len(self)
        if not -size <= index < size:
            raise IndexError(f"ConcatDataset: index {index} is out of range for {size} samples")
        index %= size
        which = bisect.bisect_right(self.cumulative_sizes, index)
        before = self.cumulative_sizes[which - 1] if which else 0
        sample: _Sample = self.datasets[which][index - before]
        return sample

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def random_split(
    dataset: Dataset[_Sample],
    lengths: Sequence[float],
    generator: Generator | None = default_generator,
) -> list[Subset[_Sample]]:
    """Deal the samples at random into subsets. `lengths` are counts, or fractions that add to 1."""
    size = len(dataset)  # type: ignore[arg-type]
    counts = [math.floor(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(size * fraction) for fraction in lengths]
        for turn in range(size - sum(counts)):
            counts[turn % len(counts)] += 1
    if sum(counts) != size or min(lengths, default=0) < 0:
        raise ValueError(
            f"random_split: lengths {list(lengths)} are neither counts that add up to the "
            f"dataset's {size} samples nor fractions that add up to 1"
        )
    order = randperm(size, generator=generator)
    return [Subset(dataset, part.tolist()) for part in order.split(counts)]
