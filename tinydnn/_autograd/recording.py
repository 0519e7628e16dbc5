"""What ops and optimizers say to ``compile`` while it records them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tinydnn import _core

if TYPE_CHECKING:
    from tinydnn._autograd.tape import Node

Result = TypeVar("Result")


class Settings(NamedTuple):
    """Numbers that a compiled step reads anew on every call: ``read(group)``."""

    group: dict[str, Any]
    read: Callable[[dict[str, Any]], Sequence[float]]
    keys: tuple[str, ...]  # of the group, that reach the step in no other way
    switches: tuple[str, ...] = ()  # those among them that select other kernels when they are zero

    @staticmethod
    def fixed(group: dict[str, Any], numbers: Sequence[float]) -> Settings:
        return Settings(group, lambda _: numbers, ())

    def passed_to(self, kernel: Callable[..., Result], *arguments: Any) -> Result:
        """``kernel(*arguments, numbers)``, for a kernel that takes the numbers as its scalars."""
        if recording.notes is None:
            return kernel(*arguments, self.read(self.group))
        numbers = _core.observe(None, lambda: self.read(self.group))  # a setting may be a tensor
        recording.notes.settings = self
        try:
            return kernel(*arguments, numbers)
        finally:
            recording.notes.settings = None


class Notes:
    def __init__(self) -> None:
        self.settings: Settings | None = None  # where the current kernel's scalars come from
        self.roots: set[Node] = set()  # the nodes that backward() has started from
        self.differentiated: set[Node] = set()  # and those that grad() has

    def refuse(self, reason: str) -> None:
        """Say why the step cannot be replayed."""
        raise NotImplementedError


class _Recording(threading.local):
    notes: Notes | None = None


recording = _Recording()
