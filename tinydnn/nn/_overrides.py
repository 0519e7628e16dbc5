"""Noticing which of PyTorch's methods a subclass overrides."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from types import CodeType

from tinydnn._caller import frames_to_user


def overrides(instance: object, base: type, name: str) -> bool:
    """Whether the method `name` of `instance` is another than that of `base`."""
    return getattr(getattr(instance, name), "__func__", None) is not getattr(base, name)


def warn_of_ignored_overrides(kind: type) -> None:
    """Warn if a new class overrides a method that PyTorch would call, but nothing here does.

    Our classes list such methods in ``_never_called``.
    """
    listed = {name for base in kind.__mro__ for name in vars(base).get("_never_called", ())}
    # The other bases were checked when they were defined, but a plain mixin was not.
    new = [kind, *(base for base in kind.__mro__ if not hasattr(base, "_never_called"))]
    for name in sorted(listed & {name for base in new for name in vars(base)}):
        if not any(name in code.co_names for code in _other_methods(kind, name)):
            warnings.warn(
                f"{kind.__name__} overrides {name}, which PyTorch may call but tinydnn never "
                "does; move that code into a public method such as forward or step",
                stacklevel=len(frames_to_user()),
            )


def _other_methods(kind: type, name: str) -> Iterator[CodeType]:
    for base in kind.__mro__:
        for key, member in vars(base).items():
            if key != name and inspect.isfunction(member):
                yield getattr(inspect.unwrap(member), "__code__", member.__code__)
