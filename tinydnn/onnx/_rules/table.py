"""The tables of rules.

A rule gets an op's arguments, with the defaults filled in and a Value for each tensor, and returns
a Value for each result. The op has already run on the example, so the arguments are valid. A rule
leaves out the last arguments if it does not need them, and may ask for the example's `result`, or
for `read`, which gives the Value of a tensor that is no argument.

A decomposition stands in for an op, and is written in other ops.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
# A view shares its first argument's memory, and a "view or copy" does so if the strides allow. A
# write's rule gives that argument's new value. A draw is random, and a refill is a random write.
Role = Literal["view", "view or copy", "write", "draw", "refill", None]


class Rule:
    def __init__(self, op: Any, function: Any, role: Role) -> None:
        self.is_view, self.writes = role in ("view", "view or copy"), role in ("write", "refill")
        self.may_copy, self.is_random = role == "view or copy", role in ("draw", "refill")
        self._op, self._function = inspect.signature(op), function
        own = inspect.signature(function).parameters.values()
        self._keywords = [each.name for each in own if each.kind is each.KEYWORD_ONLY]
        takes_all = any(each.kind is each.VAR_POSITIONAL for each in own)
        self._count = None if takes_all else len(own) - len(self._keywords)

    def bind(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any], bool]:
        """All the op's arguments, and whether this call writes the first."""
        bound = self._op.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.args, bound.kwargs, self.writes or bool(bound.arguments.get("inplace"))

    def emit(self, args: Any, kwargs: dict[str, Any], **offered: Any) -> Any:
        known = {**kwargs, **offered}
        named = {name: known[name] for name in self._keywords if name in known}
        return self._function(*args[: self._count], **named)


RULES: dict[Any, Rule] = {}
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}


def rule(*ops: Any, role: Role = None) -> Callable[[Function], Function]:

    def register(function: Function) -> Function:
        RULES.update({op: Rule(op, function, role) for op in ops})
        return function

    return register


def decomposition(op: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        DECOMPOSITIONS[op] = function
        return function

    return register
