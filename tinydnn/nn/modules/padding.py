"""Padding layers. Each takes one size, or (before, after) for the last dim, and so on backwards."""

from __future__ import annotations

from typing import Any, ClassVar

from tinydnn._ops.windows import Sizes
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless, alias

__all__ = [
    "CircularPad1d", "CircularPad2d", "CircularPad3d", "ConstantPad1d", "ConstantPad2d",
    "ConstantPad3d", "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d", "ReplicationPad1d",
    "ReplicationPad2d", "ReplicationPad3d", "ZeroPad1d", "ZeroPad2d", "ZeroPad3d",
]  # fmt: skip


class _Pad(Stateless, function=F.pad):
    _dims: ClassVar[int]
    padding = alias("pad")

    def __init_subclass__(cls, dims: int = 0, **options: Any) -> None:
        super().__init_subclass__(**options)
        if dims:
            cls._dims = dims

    def __init__(self, padding: Sizes, **settings: Any) -> None:
        sides = tuple(padding) if hasattr(padding, "__iter__") else (padding,)
        super().__init__(pad=sides * 2 * self._dims if len(sides) == 1 else sides, **settings)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding, value=value)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class _ZeroPad(_Pad):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, value=0.0)


class _Extension(_Pad):
    _mode: ClassVar[str]

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, mode=self._mode)
        if len(self.padding) > 2 * self._dims or len(self.padding) % 2:
            raise RuntimeError(
                f"{type(self).__name__}: padding must be {2 * self._dims} integers, got {padding}"
            )


class ZeroPad1d(_ZeroPad, dims=1):
    """Pad sequences with zeros."""


class ZeroPad2d(_ZeroPad, dims=2):
    """Pad images with zeros."""


class ZeroPad3d(_ZeroPad, dims=3):
    """Pad volumes with zeros."""


class ConstantPad1d(_ConstantPad, dims=1):
    """Pad sequences with `value`."""


class ConstantPad2d(_ConstantPad, dims=2):
    """Pad images with `value`."""


class ConstantPad3d(_ConstantPad, dims=3):
    """Pad volumes with `value`."""


class ReflectionPad1d(_Extension, dims=1):
    """Pad sequences with their mirror image."""

    _mode = "reflect"


class ReflectionPad2d(_Extension, dims=2):
    """Pad images with their mirror image."""

    _mode = "reflect"


class ReflectionPad3d(_Extension, dims=3):
    """Pad volumes with their mirror image."""

    _mode = "reflect"


class ReplicationPad1d(_Extension, dims=1):
    """Pad sequences with their outermost elements."""

    _mode = "replicate"


class ReplicationPad2d(_Extension, dims=2):
    """Pad images with their outermost elements."""

    _mode = "replicate"


class ReplicationPad3d(_Extension, dims=3):
    """Pad volumes with their outermost elements."""

    _mode = "replicate"


class CircularPad1d(_Extension, dims=1):
    """Pad sequences with the elements of their opposite side."""

    _mode = "circular"


class CircularPad2d(_Extension, dims=2):
    """Pad images with the elements of their opposite side."""

    _mode = "circular"


class CircularPad3d(_Extension, dims=3):
    """Pad volumes with the elements of their opposite side."""

    _mode = "circular"
