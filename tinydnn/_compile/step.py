"""A compiled function: its region, and the programs that its segments become."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, NoReturn

from tinydnn import _core
from tinydnn._autograd.caller import users_line
from tinydnn._compile.graph import Block, Call, Graph, Ref


class Wrapper:
    """Stands for a function: as a method, under its name, and in a pickle."""

    def __init__(self, function: Callable[..., Any], *options: bool) -> None:
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self._function, self._options = function, options

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)  # type: ignore[arg-type]

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name  # it has taken the name under which pickle would look for the function
        return type(self), (self._function, *self._options)


class Step(Wrapper):
    def __init__(self, function: Callable[..., Any], fullgraph: bool, check: bool) -> None:
        super().__init__(function, fullgraph, check)
        self._segments = _core.SegmentCache(bool(check))
        self._on_read = _refuse_read if fullgraph else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._segments.call(self._function, args, kwargs, self._on_read)


def _refuse_read() -> NoReturn:
    file, number = users_line()
    raise RuntimeError(
        f"compile: at {file}:{number} the function reads a tensor's values in Python (as item(), "
        "an if, printing and a boolean mask do), which fullgraph=True forbids; return the tensor "
        "and read it outside"
    )


def _compile(segment: _core.Segment) -> _core.Program:
    from tinydnn._compile import passes  # only now, since most programs never compile
    from tinydnn._compile.lower import lower

    described: list[Any] = segment.blocks()
    blocks = [Block("temporary" if kind == "result" else kind, size) for kind, size in described]
    calls = []
    for kernel, op, operands, outputs, attributes, first, count in segment.calls():
        refs = [each and Ref(blocks[each[0]], *each[1:]) for each in operands]
        scalars = range(first, first + count)
        calls.append(Call(kernel, refs[:outputs], refs[outputs:], attributes, [op], scalars))
    wanted = (block for block, (kind, _) in zip(blocks, described, strict=True) if kind == "result")
    graph = Graph(calls, blocks, wanted)
    passes.optimize(graph)
    return lower(graph)


_core.set_segment_compiler(_compile)
