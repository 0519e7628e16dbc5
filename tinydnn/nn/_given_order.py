"""The order in which a ParameterDict was given its parameters, before it sorted them.

An optimizer's saved state is matched to parameters by position. Earlier versions did not sort, so
the states that they saved follow the given order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tinydnn._tensor import Tensor


def note_given_order(params: Sequence[Tensor | None]) -> None:
    """Mark the parameters of one dict. The marks are attributes, so copies keep them."""
    group = object()
    for place, param in enumerate(params):
        if param is not None:
            vars(param).setdefault("_given_place", (group, place))


def has_given_place(param: Tensor) -> bool:
    """Whether `param` came to a ParameterDict in a plain dict."""
    return "_given_place" in vars(param)


def inherit_given_place(param: Tensor, replaced: Tensor) -> None:
    """Pass the mark on to the parameter that takes another's place."""
    if has_given_place(replaced):
        vars(param)["_given_place"] = vars(replaced)["_given_place"]


def in_given_order(params: Sequence[Tensor]) -> list[Tensor]:
    """The same list, with each dict's parameters in the order in which they were given."""
    places: defaultdict[object, list[tuple[int, int]]] = defaultdict(list)
    for position, param in enumerate(params):
        if mark := vars(param).get("_given_place"):
            places[mark[0]].append((mark[1], position))
    result = list(params)
    for pairs in places.values():
        for (_, position), (_, source) in zip(pairs, sorted(pairs), strict=True):
            result[position] = params[source]
    return result
