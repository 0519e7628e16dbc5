"""What ops and optimizers say to ``capture`` while it records them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tinydnn import _core

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


class Settings(NamedTuple):
    """An optimizer's numbers, which a captured step reads anew on every call: ``read(group)``."""

    group: dict[str, Any]
    read: Callable[[dict[str, Any]], Sequence[float]]
    switches: tuple[str, ...] = ()  # keys of the group that select other kernels when they are zero

    def passed_to(self, kernel: Callable[..., None], *arguments: Any) -> None:
        """``kernel(*arguments, numbers)``, for a kernel that takes the numbers as its scalars."""
        notes = capturing.notes
        if notes is None:
            return kernel(*arguments, self.read(self.group))
        numbers = _core.observe(None, lambda: self.read(self.group))  # a setting may be a tensor
        notes.settings = self
        try:
            kernel(*arguments, numbers)
        finally:
            notes.settings = None


class Notes:
    generation = 0  # rises when an optimizer's groups or state are replaced, which ends recordings
    settings: Settings | None = None  # where the current kernel's scalars come from

    def use_gradients(self, tensors: Iterable[Tensor], replacing: bool = False) -> None:
        """Say that the step is about to use these tensors' ``.grad``, or only to replace it."""
        raise NotImplementedError

    def refuse(self, reason: str) -> None:
        """Raise, since the step cannot be replayed."""
        raise NotImplementedError


class _Capturing(threading.local):
    notes: Notes | None = None


capturing = _Capturing()
