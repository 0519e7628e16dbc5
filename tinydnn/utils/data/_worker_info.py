"""What a dataset can learn of the worker that reads it."""

from __future__ import annotations

from typing import Any, NamedTuple


class WorkerInfo(NamedTuple):
    """A worker's number, how many there are, its seed, and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_current: WorkerInfo | None = None
_was_asked = False


def get_worker_info() -> WorkerInfo | None:
    """In a DataLoader's worker, its `id`, `num_workers`, `seed` and `dataset`. Elsewhere, None."""
    global _was_asked
    _was_asked = True
    return _current


def was_asked() -> bool:
    return _was_asked


def set_worker_info(info: WorkerInfo) -> None:
    global _current, _was_asked
    _current, _was_asked = info, False
