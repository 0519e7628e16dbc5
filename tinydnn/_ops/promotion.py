"""Asking which dtype an op would give, and whether a result may be stored in another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._core import dtype as DType
from tinydnn._types import as_dtype

if TYPE_CHECKING:
    from tinydnn._ops.compare import Operand


def result_type(tensor: Operand, other: Operand) -> DType:
    """The dtype of ``tensor + other``."""
    return _core.result_type(tensor, other)


def promote_types(type1: DType, type2: DType) -> DType:
    """The dtype of the sum of two vectors with these dtypes."""
    return _core.result_type(*(_core.empty((0,), as_dtype(each)) for each in (type1, type2)))


def can_cast(from_: DType, to: DType) -> bool:
    """Whether `to` is of at least the same kind, in the order bool, integer, floating point."""
    kinds = [
        (each is not DType.bool) + each.is_floating_point for each in map(as_dtype, (from_, to))
    ]
    return kinds[0] <= kinds[1]
