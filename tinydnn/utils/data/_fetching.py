"""Making one batch from what a sampler or a stream has given, in whichever process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinydnn._autograd.trees import mapped
from tinydnn._core import dtype
from tinydnn._ops.from_data import tensor
from tinydnn._tensor import Tensor
from tinydnn.utils.data._batches import read_samples
from tinydnn.utils.data._collate import default_collate
from tinydnn.utils.data.dataset import Dataset, IterableDataset, Subset, TensorDataset


class Fetcher:
    def __init__(self, dataset: Any, collate: Callable[[Any], Any], batched: bool) -> None:
        self.dataset, self._collate, self._batched = dataset, collate, batched
        self.streams = isinstance(dataset, IterableDataset)

    def fetch(self, item: Any) -> Any:
        """`item` is a batch's indices or one index, or for a stream its samples or one sample."""
        if self.streams:
            return self._collate(item)
        if not self._batched:
            return self._collate(self.dataset[item])
        return self._batch(item)

    def fetch_copy(self, item: Any) -> Any:
        """A batch that shares no memory with the dataset, as one from a worker would not."""
        batch = self.fetch(item)
        return batch if self._collate is default_collate else mapped(_copied, batch)

    def _batch(self, indices: Any) -> Any:
        dataset = self.dataset
        while reads_like(dataset, Subset) and (places := _as_integers(indices)) is not None:
            known = dataset.indices
            if isinstance(known, Tensor):
                indices = known.numpy()[places].tolist()
            else:
                indices = [known[place] for place in places]
            dataset = dataset.dataset
        gathers = self._collate is default_collate and reads_like(dataset, TensorDataset)
        if gathers and (rows := _as_integers(indices)):
            return list(dataset[tensor(rows, dtype=dtype.int64)])
        return self._collate(read_samples(dataset, indices))


def _copied(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return leaf.clone()
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def reads_like(dataset: object, kind: type[Dataset[Any]]) -> bool:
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
