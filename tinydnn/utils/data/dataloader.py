"""DataLoader: a dataset, in batches."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from tinydnn._core import dtype
from tinydnn._ops.creation import tensor
from tinydnn._ops.random import Generator
from tinydnn._tensor import Tensor
from tinydnn.utils.data._collate import default_collate, default_convert
from tinydnn.utils.data.dataset import (
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    _read_samples,
)
from tinydnn.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_Sample = TypeVar("_Sample", covariant=True)
_FIXED = frozenset({"dataset", "batch_size", "drop_last", "sampler", "batch_sampler"})


class DataLoader(Generic[_Sample]):
    """Iterates over a dataset in batches, or sample by sample if `batch_size` is None.

    Batches load in the calling process, whose threads already fill the cores. So the arguments
    about workers and pinned memory change nothing, and `worker_init_fn` has no worker to run in.
    """

    def __init__(
        self,
        dataset: Dataset[_Sample] | Sequence[_Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: object = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        if num_workers < 0:
            raise ValueError(f"DataLoader: num_workers must not be negative, got {num_workers}")
        if worker_init_fn is not None and num_workers:
            warnings.warn(
                "DataLoader: worker_init_fn is not called, because batches load in this process; "
                "call what it sets up yourself, and remove the argument",
                stacklevel=2,
            )
        if shuffle and sampler is not None:
            raise ValueError("DataLoader: give either shuffle or a sampler, not both")
        ordered = shuffle or sampler is not None
        if batch_sampler is not None and (ordered or batch_size != 1 or drop_last):
            raise ValueError(
                "DataLoader: a batch_sampler takes the place of batch_size, shuffle, sampler and "
                "drop_last"
            )
        if batch_size is None and drop_last:
            raise ValueError("DataLoader: drop_last needs a batch_size")
        source: Any = dataset
        if isinstance(dataset, IterableDataset):
            if ordered or batch_sampler is not None:
                raise ValueError(
                    "DataLoader: an IterableDataset sets its own order, so it takes no shuffle, "
                    "sampler or batch_sampler"
                )
        elif shuffle:
            sampler = RandomSampler(source, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(source)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:  # a stream's samples are grouped as indices would be
            batch_sampler = BatchSampler(
                source if sampler is None else sampler, batch_size, drop_last
            )
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate
        self.dataset, self.sampler, self.batch_sampler = source, sampler, batch_sampler
        self.batch_size, self.drop_last, self.collate_fn = batch_size, drop_last, collate_fn
        self.timeout, self.worker_init_fn, self.in_order = timeout, worker_init_fn, in_order
        self.prefetch_factor, self.persistent_workers = prefetch_factor, persistent_workers
        self.num_workers, self.pin_memory, self.generator = num_workers, pin_memory, generator

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and "generator" in vars(self):
            raise ValueError(f"DataLoader: {name} cannot be changed; make a new loader")
        super().__setattr__(name, value)

    def __iter__(self) -> Iterator[Any]:
        return self._get_iterator()

    def __len__(self) -> int:
        return len(self._index_sampler)

    # A subclass may override these three, which have PyTorch's names.

    def _get_iterator(self) -> Iterator[Any]:
        return _Batches(self)

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        """Has an item for each of the loader's: indices, one index, samples or one sample."""
        if self._auto_collation:
            return self.batch_sampler
        return self.dataset if self.sampler is None else self.sampler


class _Batches(Iterator[Any]):
    """One pass over a loader. Unlike a generator, it can go on after a sample raises an error."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._dataset, self._collate = loader.dataset, loader.collate_fn
        self._batched, self._source = loader._auto_collation, loader._index_sampler
        self._streams = isinstance(self._dataset, IterableDataset)
        self._items = iter(self._source)

    def __len__(self) -> int:
        return len(self._source)

    def __next__(self) -> Any:
        item = next(self._items)
        if self._streams:
            return self._collate(item)
        if not self._batched:
            return self._collate(self._dataset[item])
        return self._batch(item)

    def _batch(self, indices: Any) -> Any:
        dataset = self._dataset
        while _reads_like(dataset, Subset) and (places := _as_integers(indices)) is not None:
            known = dataset.indices
            if isinstance(known, Tensor):
                indices = known.numpy()[places].tolist()
            else:
                indices = [known[place] for place in places]
            dataset = dataset.dataset
        gathers = self._collate is default_collate and _reads_like(dataset, TensorDataset)
        if gathers and (rows := _as_integers(indices)):
            return list(dataset[tensor(rows, dtype=dtype.int64)])
        return self._collate(_read_samples(dataset, indices))


def get_worker_info() -> None:
    """None, which tells a dataset that it is being read in the main process."""


def _reads_like(dataset: object, kind: type[Dataset[Any]]) -> bool:
    """Whether `dataset` is a `kind` whose subclass has not changed how samples are read."""
    return (
        isinstance(dataset, kind)
        and type(dataset).__getitem__ is kind.__getitem__
        and getattr(type(dataset), "__getitems__", None) is getattr(kind, "__getitems__", None)
    )


def _as_integers(indices: Any) -> list[int] | None:
    """A batch's indices as Python's integers, or None if a sampler gave other keys."""
    values = indices.tolist() if isinstance(indices, (Tensor, np.ndarray)) else list(indices)
    if set(map(type, values)) != {int}:
        values = [each.tolist() if hasattr(each, "tolist") else each for each in values]
    return values if set(map(type, values)) == {int} else None
