"""Layers that merge or split dims."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops import views
from tinydnn.nn.modules._stateless import Stateless, alias

__all__ = ["Flatten", "Unflatten"]


class Flatten(Stateless, function=views.flatten):
    """Merge dims into one: by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__(start_dim=start_dim, end_dim=end_dim)


class Unflatten(Stateless, function=views.unflatten):
    """Split one dim into several."""

    unflattened_size = alias("sizes")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__(dim=dim, sizes=unflattened_size)
