"""Noticing which of PyTorch's methods a subclass overrides."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator
from types import CodeType, MethodType
from typing import Any

from tinydnn._autograd.caller import frames_to_user


def overrides(instance: object, base: type, name: str) -> bool:
    """Whether the method `name` of `instance` is another than that of `base`."""
    return getattr(getattr(instance, name), "__func__", None) is not getattr(base, name)


def takes(method: Callable[..., Any], count: int, *keywords: str) -> bool:
    """Whether `method` can be called with `count` positional arguments and these keywords."""
    try:
        inspect.signature(method).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    except ValueError:  # it has no signature to go by
        pass
    return True


def call_from_constructor(instance: object, base: type, name: str) -> None:
    """Call the method `name`, or that of `base` if an override cannot run this early."""
    try:
        getattr(instance, name)()
    except (AttributeError, TypeError) as error:
        if not overrides(instance, base, name):
            raise
        warnings.warn(
            f"{type(instance).__name__}.{name} failed in super().__init__(), so the default was "
            f"used there: {error}",
            stacklevel=len(frames_to_user()),
        )
        getattr(base, name)(instance)


def conversion_method(module: Any) -> Callable[..., Any]:
    """The module's ``_apply``, passing over any that only shares its name with PyTorch's."""
    if _converts(method := module._apply):
        return method  # type: ignore[no-any-return]
    if takes(method, 1):
        warnings.warn(
            f"{type(module).__name__}._apply does not look like PyTorch's _apply(fn), so "
            "converting the module does not call it; rename the method, or name its argument fn",
            stacklevel=len(frames_to_user()),
        )
    inherited = (vars(base).get("_apply") for base in type(module).__mro__)
    bound = (MethodType(each, module) for each in inherited if inspect.isfunction(each))
    return next(filter(_converts, bound))


def _converts(method: Any) -> bool:
    if _is_ours(method):
        return True
    if not takes(method, 1) or hasattr(method, "forward"):
        return False
    first = next(iter(inspect.signature(method).parameters.values()))
    code = getattr(inspect.unwrap(method), "__code__", None)
    return (
        first.name in ("fn", "func")
        or first.kind is first.VAR_POSITIONAL
        or (code is not None and "_apply" in code.co_names)
    )


def _is_ours(method: Any) -> bool:
    return inspect.ismethod(method) and str(method.__module__).startswith("tinydnn.")


def needs_positions(method: Callable[..., Any], count: int, *keywords: str) -> bool:
    """Whether the user's `method` has other names for the `keywords` that follow `count` others."""
    return (
        not _is_ours(method)
        and not takes(method, count, *keywords)
        and takes(method, count + len(keywords))
    )


def warn_of_ignored_overrides(kind: type) -> None:
    """Warn if a new class overrides a method that PyTorch would call, but nothing here does.

    Our classes list such methods in ``_never_called``.
    """
    if kind.__module__.startswith("tinydnn."):  # checking our own would only slow the import
        return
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
