"""Taking the tensors out of nested arguments and results, and putting others in their place."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np

from tinydnn._core import dtype
from tinydnn._tensor import Tensor
from tinydnn._tensor.sparse import Sparse
from tinydnn._types import device

PLAIN = (type(None), int, float, complex, str, bytes, dtype, device, np.generic, range, slice)


class Fixed:
    """A part that is no tensor and holds none. Numbers and text are equal by value."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        # The text tells 0.0 from -0.0, and makes NaN equal to itself.
        text = isinstance(value, PLAIN) and not isinstance(value, (str, bytes))
        by_value = isinstance(value, (str, bytes, MethodType))
        self.key = type(value), repr(value) if text else value if by_value else id(value)

    def __eq__(self, other: object) -> bool:
        return type(other) is Fixed and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


class Leaves:
    """The distinct tensors in some structures."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.has_array = False
        self._numbers: dict[int, int] = {}

    def structure(self, value: Any) -> Hashable:
        """`value` with numbers for its tensors: a number, a Fixed, or (type, names, parts)."""
        kind = type(value)
        names: tuple[Any, ...] = ()
        parts: Iterable[Any]
        if isinstance(value, Sparse):
            names, parts = (value._shape, value._coalesced), value._pieces
        elif isinstance(value, Tensor):
            number = self._numbers.setdefault(id(value), len(self.tensors))
            if number == len(self.tensors):
                self.tensors.append(value)
            return number
        elif kind is list or isinstance(value, tuple):
            parts = value
        elif kind is dict or kind is OrderedDict:
            names, parts = tuple(value), value.values()
        elif (fields := _fields(value)) is not None and _is_record(fields):
            names, parts = tuple(fields), fields.values()
        else:
            self.has_array |= isinstance(value, np.ndarray)
            return Fixed(value)
        return kind, names, tuple(map(self.structure, parts))  # type: ignore[return-value]


def _is_record(value: Any) -> bool:
    """Whether it holds only data. A dataclass that holds a model, say, is an object."""
    if isinstance(value, (Tensor, *PLAIN)):
        return True
    if isinstance(value, (list, tuple, dict)):
        return all(map(_is_record, value.values() if isinstance(value, dict) else value))
    return (fields := _fields(value)) is not None and _is_record(fields)


def _fields(value: Any) -> dict[str, Any] | None:
    if type(value) is SimpleNamespace:
        return dict(vars(value))
    if not dataclasses.is_dataclass(type(value)):
        return None
    names = vars(value) if hasattr(value, "__dict__") else value.__dataclass_fields__
    return {name: getattr(value, name) for name in names}


def filled(structure: Any, tensors: Sequence[Tensor]) -> Any:
    if type(structure) is int:
        return tensors[structure]
    if type(structure) is Fixed:
        return structure.value
    kind, names, inner = structure
    parts = [filled(part, tensors) for part in inner]
    if issubclass(kind, Sparse):
        return kind._of(names[0], parts, names[1])
    if issubclass(kind, (tuple, list)):
        return kind(*parts) if hasattr(kind, "_fields") else kind(parts)
    if issubclass(kind, dict):
        return kind(zip(names, parts, strict=True))
    instance = kind() if kind is SimpleNamespace else object.__new__(kind)
    for name, part in zip(names, parts, strict=True):
        object.__setattr__(instance, name, part)
    return instance
