"""Samplers: the order in which a loader visits a dataset. They draw only when iterated."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Generic, TypeVar

import numpy as np

from tinydnn._core import dtype
from tinydnn._ops.from_data import tensor
from tinydnn._ops.generators import Generator
from tinydnn._ops.random import rand, randint, randperm
from tinydnn._tensor import Tensor

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

_Index = TypeVar("_Index", covariant=True)
_CHUNK = 4096  # how many indices are drawn, or made into Python's integers, at a time


def _check_count(owner: object, name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(
            f"{type(owner).__name__}: {name} must be a positive integer, got {value!r}"
        )


def _chunk_sizes(total: int, most: int = _CHUNK) -> Iterator[int]:
    return (min(most, total - done) for done in range(0, total, most))


def _integers(indices: Tensor) -> Iterator[int]:
    for start in range(0, len(indices), _CHUNK):
        yield from indices[start : start + _CHUNK].tolist()


class Sampler(Generic[_Index]):
    """The base of samplers. A subclass defines ``__iter__``, and ``__len__`` if it can."""

    def __iter__(self) -> Iterator[_Index]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in random order. Without replacement, none repeats until all have been seen."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        if not isinstance(replacement, bool):
            raise TypeError(f"RandomSampler: replacement must be a bool, got {replacement!r}")
        if not len(data_source):
            raise ValueError("RandomSampler: the dataset is empty")
        _check_count(self, "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices a pass gives; by default, the dataset's current length."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size = len(self.data_source)
        if self.replacement:
            for count in _chunk_sizes(self.num_samples):
                yield from randint(size, (count,), generator=self.generator).tolist()
        elif size:
            for count in _chunk_sizes(self.num_samples, size):
                yield from _integers(randperm(size, generator=self.generator)[:count])

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for place in _integers(randperm(len(self.indices), generator=self.generator)):
            yield self.indices[place]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_count(self, "num_samples", num_samples)
        self.weights = tensor(weights, dtype=dtype.float64)
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator
        values = self.weights.numpy()
        if values.ndim != 1:
            raise ValueError(
                f"WeightedRandomSampler: weights must be 1-d, got shape {values.shape}"
            )
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("WeightedRandomSampler: weights must be finite and not negative")
        if (possible := np.count_nonzero(values)) < (1 if replacement else num_samples):
            raise ValueError(
                f"WeightedRandomSampler: cannot draw {num_samples} samples from {possible} "
                f"positive weights with replacement={replacement}"
            )

    def __iter__(self) -> Iterator[int]:
        possible = np.flatnonzero(self.weights.numpy())
        weights = self.weights.numpy()[possible]
        if self.replacement:
            edges = np.cumsum(weights / weights.max())
            for count in _chunk_sizes(self.num_samples):
                draws = rand(count, dtype=dtype.float64, generator=self.generator).numpy()
                yield from possible[edges[:-1].searchsorted(draws * edges[-1], "right")].tolist()
        else:
            # Each index waits an exponential time at its weight's rate; the earliest are taken.
            draws = rand(len(weights), dtype=dtype.float64, generator=self.generator).numpy()
            log_waits = np.log(-np.log1p(-draws)) - np.log(weights)
            yield from _integers(tensor(possible[log_waits.argsort()[: self.num_samples]]))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`. `drop_last` drops a shorter last one."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_count(self, "batch_size", batch_size)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return whole + bool(rest and not self.drop_last)
