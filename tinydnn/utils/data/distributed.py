"""Dividing a dataset among the ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sized

import numpy as np

from tinydnn._ops.generators import Generator
from tinydnn._ops.random import randperm
from tinydnn.distributed._group import get_rank, get_world_size
from tinydnn.utils.data.sampler import Sampler

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """This rank's share of the indices. Call ``set_epoch`` before each epoch, for a new order.

    All ranks get equally many: some indices are repeated or, with `drop_last`, left out.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = ranks = get_world_size() if num_replicas is None else num_replicas
        self.rank = get_rank() if rank is None else rank
        if not 0 <= self.rank < ranks:
            raise ValueError(f"DistributedSampler: rank must be from 0 to {ranks - 1}, got {rank}")
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, seed, drop_last
        self.num_samples = (len(dataset) + (0 if drop_last else ranks - 1)) // ranks
        self.total_size, self.epoch = self.num_samples * ranks, 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the order, which follows `seed` and this, and so is the same on every rank."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        size, generator = len(self.dataset), Generator().manual_seed(self.seed + self.epoch)
        order = randperm(size, generator=generator).numpy() if self.shuffle else np.arange(size)
        yield from np.resize(order, self.total_size)[self.rank :: self.num_replicas].tolist()

    def __len__(self) -> int:
        return self.num_samples
