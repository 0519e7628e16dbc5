"""DataLoader: a dataset, in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from tinydnn._ops.generators import Generator
from tinydnn.utils.data._collate import default_collate, default_convert
from tinydnn.utils.data._fetching import Fetcher
from tinydnn.utils.data._worker_info import get_worker_info
from tinydnn.utils.data.dataset import Dataset, IterableDataset
from tinydnn.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_Sample = TypeVar("_Sample", covariant=True)
_FIXED = frozenset({"dataset", "batch_size", "drop_last", "sampler", "batch_sampler"})


class DataLoader(Generic[_Sample]):
    """Iterates over a dataset in batches, or sample by sample if `batch_size` is None.

    With `num_workers`, that many processes load the batches, which always come in order. No worker
    is started for data that is only looked up in memory, and at most one for an IterableDataset
    that does not divide itself with ``get_worker_info``. `pin_memory` changes nothing.
    """

    multiprocessing_context: Any = None
    _workers: Any = None  # the persistent ones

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
        if num_workers:
            _check_workers(timeout, prefetch_factor, multiprocessing_context)
            prefetch_factor = prefetch_factor or 2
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
        self.multiprocessing_context = multiprocessing_context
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
        fetcher = Fetcher(self.dataset, self.collate_fn, self._auto_collation)
        if not self.num_workers:
            return _Batches(self._index_sampler, fetcher.fetch)
        from tinydnn.utils.data._placement import worker_count

        if count := worker_count(
            self.num_workers, self.dataset, self.collate_fn, self.worker_init_fn
        ):
            from tinydnn.utils.data._workers import WorkerBatches

            return WorkerBatches(self, fetcher, count)
        return _Batches(self._index_sampler, fetcher.fetch_copy)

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

    def __init__(self, source: Any, fetch: Callable[[Any], Any]) -> None:
        self._source, self._fetch, self._items = source, fetch, iter(source)

    def __len__(self) -> int:
        return len(self._source)

    def __next__(self) -> Any:
        return self._fetch(next(self._items))


def _check_workers(timeout: float, prefetch_factor: int | None, context: object) -> None:
    if timeout < 0:
        raise ValueError(f"DataLoader: timeout must not be negative, got {timeout}")
    if prefetch_factor is not None and prefetch_factor < 1:
        raise ValueError(f"DataLoader: prefetch_factor must be at least 1, got {prefetch_factor}")
    if context not in (None, "fork", "spawn", "forkserver") and not hasattr(context, "Process"):
        raise (ValueError if isinstance(context, str) else TypeError)(
            "DataLoader: multiprocessing_context must be 'fork', 'spawn', 'forkserver' or a result "
            f"of multiprocessing.get_context, got {context!r}"
        )
