"""The small value types that describe a tensor: dtype, Size and device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, SupportsIndex, overload

from tinydnn import _core
from tinydnn._core import dtype as dtype


def get_default_dtype() -> dtype:
    """The dtype that Python floats and new parameters get; float32 unless it was set."""
    return _core.default_float()


def set_default_dtype(d: dtype) -> None:
    """Set the floating-point dtype that Python floats and new parameters get."""
    _core.set_default_float(d)


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of sizes."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> Size: ...
    def __getitem__(self, key: SupportsIndex | slice) -> int | Size:
        if isinstance(key, slice):
            return Size(tuple.__getitem__(self, key))
        return tuple.__getitem__(self, key)

    def __add__(self, other: tuple[int, ...]) -> Size:  # type: ignore[override]
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"tinydnn.Size({list(self)})"


def sizes(given: tuple[Any, ...], by_name: Sequence[int] | None = None) -> Sequence[int]:
    """The sizes or dims of a call that takes them either one by one or as one sequence."""
    if by_name is not None:
        return by_name
    return given[0] if len(given) == 1 and isinstance(given[0], (tuple, list)) else given


class device:
    """Where a tensor lives. tinydnn has only ``device("cpu")``."""

    type = "cpu"
    index = None

    def __init__(self, type: str | int | device = "cpu", index: int | None = None) -> None:
        check_device(type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device)

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return "device(type='cpu')"


Device = device | str | int | None


def check_device(wanted: Device) -> None:
    if wanted is not None and str(wanted).partition(":")[0] != "cpu":
        raise RuntimeError(f"device {wanted!r} is not available: tinydnn runs on the CPU only")
