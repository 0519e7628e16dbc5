"""What forward mode needs of the tape, since it works by differentiating a backward pass."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from tinydnn import _core
from tinydnn._core import Array, Node


class _Run:
    """A call of the function that is being differentiated."""

    def __init__(self) -> None:
        self.first_storage = _core.storages_made()
        self.met_no_grad = False  # from then on, forward and reverse mode may disagree
        self.nodes: list[Node] = []
        self._savers: defaultdict[int, list[Node]] = defaultdict(list)

    def keep_saved(self, written: Array) -> None:
        """Forward mode allows any write in place, so the tape gets copies of what it has saved."""
        for node in self.nodes:
            for array in filter(None, node._saved_arrays()):
                self._savers[_core.storage_id(array)].append(node)
        self.nodes.clear()
        for node in self._savers.pop(_core.storage_id(written), ()):
            node._copy_saved(written)


class _ForwardMode(threading.local):
    run: _Run | None = None  # the outermost
    is_transposing = False  # that backward pass has placeholders for gradients, so hooks do not run

    def call(self, function: Callable[[], Any]) -> tuple[Any, bool]:
        """The function's result, and whether it met ``no_grad``."""
        if self.run:
            return function(), self.run.met_no_grad
        try:
            self.run = _Run()
            return _core.collecting_nodes(self.run.nodes, function), self.run.met_no_grad
        finally:
            self.run = None

    @contextlib.contextmanager
    def transposing(self) -> Iterator[None]:
        before = self.is_transposing
        try:
            self.is_transposing = True
            yield
        finally:
            self.is_transposing = before


forward_mode = _ForwardMode()
