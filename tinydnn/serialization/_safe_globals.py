"""The classes and functions that the user lets ``load`` call."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_Global = Callable[..., Any] | tuple[Callable[..., Any], str]

_added: list[_Global] = []


def add_safe_globals(safe_globals: Iterable[_Global]) -> None:
    """Let ``load`` use these classes and functions without ``weights_only=False``.

    A file can call them with any arguments, so allow only harmless ones. To load a class that has
    moved, pass a pair such as ``(NewClass, "old_module.OldClass")``.
    """
    _added.extend(_new(safe_globals))


def get_safe_globals() -> list[_Global]:
    """The classes and functions that ``add_safe_globals`` and ``safe_globals`` now allow."""
    return list(_added)


def clear_safe_globals() -> None:
    """Remove all the classes and functions that ``add_safe_globals`` has allowed."""
    _added.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[_Global]) -> Iterator[None]:
    """A context manager that lets ``load`` use these classes and functions within its block."""
    new = _new(safe_globals)
    _added.extend(new)
    try:
        yield
    finally:
        _added[:] = [each for each in _added if each not in new]


def _new(given: Iterable[_Global]) -> list[_Global]:
    if not isinstance(given, Iterable) or isinstance(given, (str, type)):
        raise TypeError(f"safe_globals: expected a list of classes and functions, got {given!r}")
    new: list[_Global] = []
    for each in given:
        is_pair = isinstance(each, tuple) and len(each) == 2 and isinstance(each[1], str)
        if not is_pair and not hasattr(each, "__qualname__"):
            raise TypeError(
                f"safe_globals: expected a class, a function, or one of those paired with its "
                f"name in the file, got {each!r}"
            )
        if each not in _added and each not in new:
            new.append(each)
    return new


def by_name() -> dict[str, Any]:
    """Each safe global, under every name that a file may give it."""
    found = {}
    for each in _added:
        if isinstance(each, tuple):
            found[each[1]] = each[0]
            continue
        found[f"{each.__module__}.{each.__qualname__}"] = each
        if module := public_module(each):
            found[f"{module}.{each.__qualname__}"] = each
    return found


def public_module(value: Any) -> str | None:
    """The shortest path of a public module that offers one of tinydnn's classes or functions."""
    if not str(getattr(value, "__module__", "")).startswith("tinydnn."):
        return None
    name = value.__qualname__
    paths = [
        path
        for path, module in list(sys.modules.items())
        if path.partition(".")[0] == "tinydnn"
        and "._" not in path
        and name in vars(module).get("__all__", ())
        and getattr(module, name) is value
    ]
    return min(paths, key=lambda path: (len(path), path), default=None)
