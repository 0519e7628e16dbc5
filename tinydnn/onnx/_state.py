"""Leaving a module as export found it."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

from tinydnn import _core
from tinydnn._core import Array
from tinydnn.nn import Module


def module_of(model: Callable[..., Any]) -> Module:
    """The module itself, the one whose method it is, or else an empty one."""
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, Module) else Module()


@contextlib.contextmanager
def in_mode(module: Module, training: bool | None) -> Iterator[None]:
    """It goes back through ``train`` too, which a layer may override to merge its weights."""
    before = [(each, each.training) for each in module.modules()]
    try:
        if training is not None:
            module.train(training)
        yield
    finally:
        for each, was_training in before:  # parents come first
            if each.training != was_training:
                each.train(was_training)


@contextlib.contextmanager
def restoring(module: Module, overwritten: list[tuple[Array, Array]]) -> Iterator[None]:
    """Put back the attributes, the items of their lists and dicts, and the tensors' memory."""
    tables = [vars(each) for each in module.modules()]
    inner = [x for table in tables for x in table.values() if isinstance(x, (list, dict))]
    containers: list[tuple[Any, Any]] = [
        (each, list(each) if isinstance(each, list) else dict(each)) for each in (*tables, *inner)
    ]
    arrays = [(x, x._array) for x in (*module.parameters(), *module.buffers()) if not x.is_sparse]
    try:
        yield
    finally:
        for each, old in containers:
            if not _holds_the_same(each, old):
                each.clear()
                (each.extend if isinstance(each, list) else each.update)(old)
        for tensor, array in arrays:
            if tensor._array is not array:
                tensor._become_array(array)
        for array, contents in reversed(overwritten):
            _core.copy_into(array, contents)


def _holds_the_same(now: Any, old: Any) -> bool:
    a, b = ([*x, *x.values()] if isinstance(x, dict) else x for x in (now, old))
    return len(a) == len(b) and all(map(operator.is_, a, b))
