"""What ops and optimizers say to ``capture`` while it records them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tinydnn import _core

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


Read = Callable[[dict[str, Any]], Sequence[float]]


class Settings(NamedTuple):
    """An optimizer's numbers, which a captured step reads anew on every call: ``read(group)``."""

    group: dict[str, Any]
    read: Read
    switches: tuple[str, ...]  # keys of the group that select other kernels when they are zero


class Notes:
    generation = 0  # recordings end when it rises, as when loading replaces tensors
    settings: Settings | None = None  # where the current kernel's scalars come from

    def use_gradients(self, tensors: Iterable[Tensor], replacing: bool = False) -> None:
        """Say that the step is about to use these tensors' ``.grad``, or only to replace it."""
        raise NotImplementedError

    def use_groups(self, groups: list[dict[str, Any]]) -> None:
        """Say that the step updates the parameters that an optimizer has in these groups."""
        raise NotImplementedError

    def refuse(self, reason: str) -> None:
        """Raise, since the step cannot be replayed."""
        raise NotImplementedError


class _Capturing(threading.local):
    notes: Notes | None = None


capturing = _Capturing()


def pass_settings(
    group: dict[str, Any], read: Read, switches: tuple[str, ...], kernel: Any, *arguments: Any
) -> None:
    """``kernel(*arguments, read(group))``, for a kernel that takes those numbers as its scalars."""
    notes = capturing.notes
    if notes is None:
        kernel(*arguments, read(group))
        return
    numbers = _core.observe(None, lambda: read(group))  # a setting may be a tensor
    notes.settings = Settings(group, read, switches)
    try:
        kernel(*arguments, numbers)
    finally:
        notes.settings = None
