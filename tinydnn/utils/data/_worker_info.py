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


def get_worker_info() -> WorkerInfo | None:
    """In a DataLoader's worker, its `id`, `num_workers`, `seed` and `dataset`. Elsewhere, None."""
    return _current


def set_worker_info(info: WorkerInfo) -> None:
    global _current
    _current = info
