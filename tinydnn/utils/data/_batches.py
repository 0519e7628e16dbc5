"""Reading a batch's samples from a dataset, all at once where it can."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class ReadsBatches:
    """One of our datasets that can read many samples faster than one at a time.

    They have no ``__getitems__``, since PyTorch's have none: a loader would then go around the
    ``__getitem__`` of a subclass, or that of a wrapper which forwards its other attributes.
    """

    def _read_batch(self, indices: Sequence[Any]) -> list[Any]:
        raise NotImplementedError

    def _batches_are_quick(self) -> bool:
        """Whether reading a batch takes about as long as a worker would take to send it."""
        raise NotImplementedError


def reads_batches(dataset: object) -> bool:
    """Whether its ``_read_batch`` and its ``__getitem__`` come from the same class."""
    if not issubclass(type(dataset), ReadsBatches) or hasattr(dataset, "__getitems__"):
        return False
    reader = next(kind for kind in type(dataset).__mro__ if "__getitem__" in vars(kind))
    return "_read_batch" in vars(reader)


def read_samples(dataset: Any, indices: Sequence[Any]) -> Any:
    if reads_batches(dataset):
        return dataset._read_batch(indices)
    read_many = getattr(dataset, "__getitems__", None)
    return read_many(indices) if read_many else [dataset[index] for index in indices]
