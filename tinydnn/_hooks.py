"""The handle that registering a hook returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Hooks = dict[object, Callable[..., Any]]


class RemovableHandle:
    """Takes a hook off again, by ``remove()`` or at the end of a ``with`` block."""

    def __init__(self, hooks: Hooks, hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._key, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()
