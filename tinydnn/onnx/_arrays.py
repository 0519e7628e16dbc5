"""Arrays that hold the example's elements and stand for a value in the graph.

A traced tensor is an ordinary Tensor with such an array. Its shape has the dynamic sizes, so an op
that is written in other ops needs no rule. Whatever would look at its memory is refused.

ONNX has no writes in place. So a view keeps the steps that lead to it from its base, a write gives
the base a new value, and each read takes the steps from the base's latest value.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tinydnn import _core
from tinydnn._core import Array
from tinydnn.onnx._graph import Packed, Shape, Value
from tinydnn.onnx._refusal import refuse_op, refuse_read, running

Step = Callable[[Value], Value]
_TAG = -1  # marks an array and its views for the observer, which sees no Python objects
_LAYOUT_FREE = (
    "dtype", "is_float", "ndim", "is_contiguous", "suggests_channels_last", "version",
    "bump_version",
)  # fmt: skip


class Base:
    """Memory that views share. Without a value, it holds constants."""

    def __init__(self, plain: Array, value: Value | None, run: int) -> None:
        self.plain, self.value, self.run = plain, value, run  # the run that gave it the value
        # Those that share this memory at some sizes. A write to one puts the others in doubt.
        self.twins, self.is_in_doubt = [self], False
        # The view that was written last and what it then held, which spares reading it back.
        self.written: tuple[tuple[Step, ...], Value] | None = None


class Trail:
    """What is known of a traced array."""

    def __init__(
        self, plain: Array, shape: Shape, base: Base, steps: tuple[Step, ...], is_dynamic: bool
    ) -> None:
        self.plain = _core.tagged(plain, _TAG) if is_dynamic else plain
        self.shape, self.base, self.steps, self.is_dynamic = shape, base, steps, is_dynamic
        self.is_open = True

    @property
    def is_constant(self) -> bool:
        return not self.is_open or (self.base.value is None and not self.is_dynamic)


class TracedArray(Array):
    def __init__(self, trail: Trail) -> None:
        Array.__init__(self, trail.plain)
        self.trail = trail

    def __getattribute__(self, name: str) -> Any:
        trail: Trail = object.__getattribute__(self, "trail")
        if name in ("trail", "__class__"):
            return object.__getattribute__(self, name)
        if trail.is_constant or running.on_example or name in _LAYOUT_FREE:
            return getattr(trail.plain, name)
        if isinstance(trail.base.value, Packed):
            refuse_op("of a packed sequence's data")
        if name in ("shape", "numel"):
            return trail.shape if name == "shape" else math.prod(trail.shape)
        return refuse_read() if name == "item" else refuse_op()


def trail_of(array: Array) -> Trail | None:
    return array.trail if isinstance(array, TracedArray) and array.trail.is_open else None


def plain(array: Array) -> Array:
    return array.trail.plain if isinstance(array, TracedArray) else array


def is_tagged(array: Array) -> bool:
    return _core.tag_of(array) == _TAG
