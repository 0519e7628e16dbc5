"""Leaving a module as export found it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from tinydnn._autograd.trees import leaves
from tinydnn._core import Memory
from tinydnn._tensor import Tensor
from tinydnn.nn import Module
from tinydnn.onnx._arrays import plain
from tinydnn.onnx._refusal import refuse
from tinydnn.onnx._tracing import Trace


def module_of(model: Callable[..., Any]) -> Module:
    """The module itself, the one whose method it is, or else an empty one."""
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, Module) else Module()


@contextlib.contextmanager
def in_mode(module: Module, training: bool | None) -> Iterator[None]:
    before = [(each, each.training) for each in module.modules()]
    try:
        if training is not None:
            module.train(training)
        yield
    finally:
        for each, was_training in before:
            each.training = was_training


@contextlib.contextmanager
def keeping_attributes(module: Module, trace: Trace) -> Iterator[None]:
    """Undo each assignment of what depends on the inputs. An old value that was read is state."""
    tables = [table for each in module.modules() for table in (vars(each), each._buffers)]
    before, states = [dict(table) for table in tables], []
    try:
        yield
    finally:
        for table, old in zip(tables, before, strict=True):
            for name, value in list(table.items()):
                if value is not old.get(name) and any(map(trace.varies, leaves(value))):
                    table[name] = old.get(name)
                    states += [name for x in leaves(old.get(name)) if _was_read(x, trace)]
                    if name not in old:
                        del table[name]
    if states:
        refuse(
            f"the model reads its attribute {states[0]!r} and then replaces it, but an ONNX file "
            "has no state; pass the tensor in, and return its new value"
        )


def _was_read(x: object, trace: Trace) -> bool:
    return isinstance(x, Tensor) and not x.is_sparse and Memory(plain(x._array)).id in trace.used
