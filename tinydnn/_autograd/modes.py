"""Whether ops are recorded on the tape, and autocast. Each thread has its own settings."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from tinydnn import _core
from tinydnn._autograd.forward_mode import forward_mode

Function = TypeVar("Function", bound=Callable[..., Any])
Switch = TypeVar("Switch", bound="_Switch")


class _Stacks(threading.local):
    """For each mode, nested pairs of the setting to go back to and the rest of the stack."""

    recording: object = None
    autocast: object = None


mode, _stacks = _core.Modes(), _Stacks()
TANGENTS_ONLY = 2  # as a value of `mode.recording`


def push_mode(name: str, setting: int) -> None:
    pair = getattr(mode, name), getattr(_stacks, name)
    if name == "recording":  # plain assignments, between which Python does not look for Ctrl-C
        _stacks.recording, mode.recording = pair, setting
    else:
        _stacks.autocast, mode.autocast = pair, bool(setting)


def popping_mode(name: str) -> Any:
    """An ``__exit__`` that undoes ``push_mode``, and that Ctrl-C cannot cut off."""
    return staticmethod(functools.partial(_core.pop_mode, mode, _stacks, name))


def is_grad_enabled() -> bool:
    """Whether this thread records ops for backward."""
    return mode.recording == 1


def _recording(enabled: bool) -> int:
    """As in PyTorch, turning gradients off does not stop forward mode's tangents."""
    if enabled or not (forward_mode.run and mode.enabled):
        return enabled
    forward_mode.run.met_no_grad = True
    return TANGENTS_ONLY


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
        push_mode("recording", _recording(self._enabled))

    __exit__ = popping_mode("recording")


class no_grad(_Switch):
    """A context manager or decorator that turns off gradient tracking."""

    _enabled = False


class enable_grad(_Switch):
    """A context manager or decorator that turns gradient tracking back on inside ``no_grad``."""

    _enabled = True


class inference_mode(_Switch):
    """The same as ``no_grad``, if `mode` is true. It also stops forward mode's tangents."""

    def __init__(self, mode: bool = True) -> None:
        self._enabled = not mode

    def __enter__(self) -> None:
        push_mode("recording", self._enabled)


class set_grad_enabled(_Switch):
    """Turn gradient tracking on or off: from now on, for a ``with`` block, or as a decorator."""

    def __init__(self, mode: bool) -> None:
        self._enabled = bool(mode)
        self._before: int | None = self._swap(self._enabled)

    @staticmethod
    def _swap(enabled: bool) -> int:
        before, mode.recording = mode.recording, _recording(enabled)
        return before

    def _undo(self) -> None:
        if self._before is not None:
            mode.recording, self._before = self._before, None

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, function: Function) -> Function:
        self._undo()
        return super().__call__(function)
