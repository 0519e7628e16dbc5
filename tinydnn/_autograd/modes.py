"""Whether ops are recorded on the tape, and autocast. Each thread has its own settings."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar, cast

from tinydnn import _core

Function = TypeVar("Function", bound=Callable[..., Any])
Switch = TypeVar("Switch", bound="_Switch")


class _Stacks(threading.local):
    """For each mode, nested pairs of the setting to go back to and the rest of the stack."""

    enabled: object = None
    autocast: object = None


class _ForwardMode(threading.local):
    """Forward mode differentiates a backward pass, so it needs some things of the tape."""

    running = False  # the function: all of it is recorded, since no_grad does not stop tangents
    transposing = False  # that backward pass: its gradients are placeholders, so hooks do not run

    @contextlib.contextmanager
    def set(self, *, running: bool = False, transposing: bool = False) -> Iterator[None]:
        before = self.running, self.transposing
        try:
            self.running, self.transposing = running, transposing
            yield
        finally:
            self.running, self.transposing = before


mode, forward_mode, _stacks = _core.Modes(), _ForwardMode(), _Stacks()


def push_mode(name: str, setting: bool) -> None:
    pair = getattr(mode, name), getattr(_stacks, name)
    if name == "enabled":  # plain assignments, between which Python does not look for Ctrl-C
        _stacks.enabled, mode.enabled = pair, setting
    else:
        _stacks.autocast, mode.autocast = pair, setting


def popping_mode(name: str) -> Any:
    """An ``__exit__`` that undoes ``push_mode``, and that Ctrl-C cannot cut off."""
    return staticmethod(functools.partial(_core.pop_mode, mode, _stacks, name))


def is_grad_enabled() -> bool:
    """Whether this thread records ops for backward."""
    return mode.enabled


class Scope:
    """A context manager that also serves as a decorator."""

    def __enter__(self) -> object:
        raise NotImplementedError

    def __exit__(self, *error: object) -> None:
        raise NotImplementedError

    def __call__(self, function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        # The mode holds while a generator runs, and not while its consumer does.
        @functools.wraps(function)
        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume, sent = generator.send, None
            while True:
                try:
                    with self:
                        item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = generator.send, (yield item)
                except BaseException as error:
                    resume, sent = generator.throw, error

        return cast(Function, generate if inspect.isgeneratorfunction(function) else call)


class _Switch(Scope):
    _enabled: bool

    def __new__(cls: type[Switch], *args: Any, **kwargs: Any) -> Switch:
        if args and callable(args[0]):  # a decorator written without parentheses
            return cast(Switch, cls()(args[0]))
        return super().__new__(cls)

    def __enter__(self) -> None:
        push_mode("enabled", self._enabled or (forward_mode.running and mode.enabled))

    __exit__ = popping_mode("enabled")


class no_grad(_Switch):
    """A context manager or decorator under which nothing is recorded for backward."""

    _enabled = False


class enable_grad(_Switch):
    """A context manager or decorator that turns recording back on inside ``no_grad``."""

    _enabled = True


class inference_mode(_Switch):
    """The same as ``no_grad``, if `mode` is true. It also stops forward mode's tangents."""

    def __init__(self, mode: bool = True) -> None:
        self._enabled = not mode

    def __enter__(self) -> None:
        push_mode("enabled", self._enabled)


class set_grad_enabled(_Switch):
    """Turn recording on or off: from now on, for a ``with`` block, or as a decorator."""

    def __init__(self, mode: bool) -> None:
        self._enabled = bool(mode)
        self._before: bool | None = self._swap(self._enabled)

    @staticmethod
    def _swap(enabled: bool) -> bool:
        before, mode.enabled = mode.enabled, enabled or (forward_mode.running and mode.enabled)
        return before

    def _undo(self) -> None:
        if self._before is not None:
            mode.enabled, self._before = self._before, None

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, function: Function) -> Function:
        self._undo()
        return super().__call__(function)
