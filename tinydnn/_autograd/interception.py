"""The one place where a transform, such as export, can take over ops.

Ops are plain functions that call one another directly, so there is no dispatcher to hook into.
While a transform is active, the code of each op that it names is exchanged for a redirection. Every
reference to the op follows, whether it is a method, an operator or a gradient rule, and nothing is
left to cost time afterwards.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

from tinydnn import _core

Op = Callable[..., Any]
# `handler(op, *args, **kwargs)` stands in for an op. `op` computes what the op would have.
Handlers = Mapping[Op, Op]
Watcher = Callable[[Any], None]


class _Active(threading.local):
    transforms: tuple[Handlers, ...] = ()  # the innermost last


_active, _lock = _Active(), threading.Lock()
_users: Counter[Op] = Counter()
_original_code: dict[Op, CodeType] = {}
_watchers: list[tuple[int, Watcher]] = []


@contextlib.contextmanager
def intercepting(handlers: Handlers, elsewhere: Watcher | None = None) -> Iterator[None]:
    """Send this thread's calls of these ops to their handlers.

    Transforms nest: the innermost sees a call first, and what its handler calls goes to the next.
    `elsewhere` is shown the arguments of the calls that other threads make meanwhile.
    """
    handlers = {inspect.unwrap(op): handler for op, handler in handlers.items()}
    with _lock:
        for op in handlers:
            if not _users[op]:
                _redirect(op)
            _users[op] += 1
        _core.pause_replays(1)
        watchers = [(threading.get_ident(), elsewhere)] if elsewhere else []
        _watchers.extend(watchers)
    try:
        with _transforms((*_active.transforms, handlers)):
            yield
    finally:
        with _lock:
            _users.subtract(handlers.keys())
            for op in (op for op in handlers if not _users[op]):
                op.__code__ = _original_code.pop(op)
            _core.pause_replays(-1)
            for each in watchers:
                _watchers.remove(each)


@contextlib.contextmanager
def _transforms(transforms: tuple[Handlers, ...]) -> Iterator[None]:
    before, _active.transforms = _active.transforms, transforms
    try:
        yield
    finally:
        _active.transforms = before


def _redirect(op: Op) -> None:
    original = FunctionType(op.__code__, op.__globals__, None, op.__defaults__)
    original.__kwdefaults__ = op.__kwdefaults__
    dispatch = functools.partial(_dispatch, op, original)
    # The new code runs with the op's globals, so it holds `dispatch` as a constant.
    code = _redirection.__code__
    constants = tuple(dispatch if each is ... else each for each in code.co_consts)
    _original_code[op] = op.__code__
    op.__code__ = code.replace(co_consts=constants, co_name=op.__name__)


def _redirection(*args: Any, **kwargs: Any) -> Any:
    dispatch: Any = ...
    return dispatch(*args, **kwargs)


def _dispatch(op: Op, original: Op, /, *args: Any, **kwargs: Any) -> Any:
    transforms = _active.transforms
    for depth in reversed(range(len(transforms))):
        if op in transforms[depth]:
            with _transforms(transforms[:depth]):
                return transforms[depth][op](op, *args, **kwargs)
    for thread, watch in tuple(_watchers):
        if thread != threading.get_ident():
            watch((args, kwargs))
    return original(*args, **kwargs)
