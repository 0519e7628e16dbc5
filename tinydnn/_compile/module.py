"""A compiled module: another handle on the same module, whose calls are compiled."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any

from tinydnn.nn.modules.module import Module

# All other attributes are the original's.
_OWN = {"_orig_mod", "forward", "__call__", "__class__", "__wrapped__"}
_OWN |= {"__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__"}


def _forwarded(operation: Callable[..., Any]) -> Any:
    """A special method. Python looks those up in the class, past ``__getattribute__``."""

    def method(self: CompiledModule, *args: Any) -> Any:
        result = operation(self._orig_mod, *args)
        return self if result is self._orig_mod else result

    return method


class CompiledModule(Module):
    """It has no state of its own: every attribute and method is the original's.

    A method that returns the original, as ``eval`` and ``to`` do, returns this handle instead.
    """

    # The first is PyTorch's name. The second holds the step, so a call goes straight to it.
    __slots__ = ("_orig_mod", "__call__")  # noqa: RUF023
    if TYPE_CHECKING:
        _orig_mod: Any

    def __init__(self, module: Module, step: Callable[..., Any]) -> None:
        object.__setattr__(self, "_orig_mod", module)
        object.__setattr__(self, "__call__", step)

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN:
            return object.__getattribute__(self, name)
        original = object.__getattribute__(self, "_orig_mod")
        value = getattr(original, name)
        if not (isinstance(value, MethodType) and value.__self__ is original):
            return value

        @functools.wraps(value.__func__)
        def method(handle: CompiledModule, /, *args: Any, **kwargs: Any) -> Any:
            result = value(*args, **kwargs)
            return handle if result is original else result

        return MethodType(method, self)

    def __getattr__(self, name: str) -> Any:
        return type(self).__getattribute__(self, name)  # again, for the original's own error

    @property
    def forward(self) -> Callable[..., Any]:  # type: ignore[override]
        current = self._orig_mod.forward

        @functools.wraps(current)
        def forward(*args: Any, **kwargs: Any) -> Any:
            # After `handle.forward = wrap(handle.forward)`, the step would call the wrapper again.
            return (self if self._orig_mod.forward == current else current)(*args, **kwargs)

        return forward

    @property
    def __wrapped__(self) -> Any:
        return self._orig_mod

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModule, (self._orig_mod, self.__call__)

    __setattr__, __delattr__, __dir__ = _forwarded(setattr), _forwarded(delattr), _forwarded(dir)
    __repr__, __str__, __format__ = _forwarded(repr), _forwarded(str), _forwarded(format)
    __len__, __bool__ = _forwarded(len), _forwarded(bool)
    __iter__, __reversed__ = _forwarded(iter), _forwarded(reversed)
    __contains__, __getitem__ = _forwarded(operator.contains), _forwarded(operator.getitem)
    __setitem__, __delitem__ = _forwarded(operator.setitem), _forwarded(operator.delitem)
    __add__, __iadd__ = _forwarded(operator.add), _forwarded(operator.iadd)
    __mul__, __imul__ = _forwarded(operator.mul), _forwarded(operator.imul)
    __or__, __ior__ = _forwarded(operator.or_), _forwarded(operator.ior)
    __radd__ = _forwarded(lambda module, other: other + module)
    __rmul__ = _forwarded(lambda module, other: other * module)
    __ror__ = _forwarded(lambda module, other: other | module)
    __enter__ = _forwarded(lambda module: module.__enter__())
    __exit__ = _forwarded(lambda module, *error: module.__exit__(*error))
