"""The handle that registering a hook returns."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

Hooks = dict[object, Callable[..., Any]]
Marks = dict[object, bool]  # the keys of the hooks that were registered with some option

_ids = itertools.count()


class RemovableHandle:
    """Takes a hook off again, by ``remove()`` or at the end of a ``with`` block."""

    _marks: Sequence[Marks] = ()

    def __init__(
        self,
        hooks: Hooks,
        hook: Callable[..., Any],
        prepend: bool = False,
        marks: Sequence[Marks] = (),
    ) -> None:
        key = next(_ids)
        while key in hooks:  # an unpickled module brings the keys of another process
            key = next(_ids)
        self._hooks, self._key, self._marks = hooks, key, marks
        others = list(hooks) if prepend else ()
        hooks[key] = hook
        for other in others:
            hooks[other] = hooks.pop(other)
        for marked in marks:
            marked[key] = True

    @property
    def id(self) -> int:
        """The hook's key in the dict that holds it."""
        return self._key

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._key, None)
        for marked in self._marks:
            marked.pop(self._key, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()
