"""Nested tuples, lists and dicts. Any other value in them is a leaf."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same structure, with `function` applied to each leaf in order."""
    if isinstance(tree, dict):
        result = copy.copy(tree)
        for key, part in tree.items():
            result[key] = mapped(function, part)
        return result
    if not isinstance(tree, (tuple, list)):
        return function(tree)
    parts = [mapped(function, part) for part in tree]
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)


def refilled(tree: Any, values: Iterable[Any]) -> Any:
    """The same structure, with these leaves."""
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree)


def matched(op: str, role: str, given: Any, tree: Any, *, prefix: bool = False) -> list[Any]:
    """The value in `given` for each leaf of `tree`. In a `prefix`, a leaf may serve a subtree."""
    if not isinstance(given, (tuple, list, dict)):
        if prefix or not isinstance(tree, (tuple, list, dict)):
            return [given] * len(leaves(tree))
    elif isinstance(given, dict):
        if isinstance(tree, dict) and given.keys() == tree.keys():
            pairs = [(given[key], part) for key, part in tree.items()]
            return [x for pair in pairs for x in matched(op, role, *pair, prefix=prefix)]
    elif isinstance(tree, (tuple, list)) and len(given) == len(tree):
        pairs = list(zip(given, tree, strict=True))
        return [x for pair in pairs for x in matched(op, role, *pair, prefix=prefix)]
    found, wanted = (repr(mapped(lambda _: ..., each)) for each in (given, tree))
    message = f"{op}: {role} has the structure {found} where {wanted} is needed"
    raise (ValueError if prefix else RuntimeError)(message.replace("Ellipsis", "*"))
