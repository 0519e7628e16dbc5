"""Comparisons, logic, and choosing by a condition."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from tinydnn import _core
from tinydnn._autograd.tape import record, wrap
from tinydnn._core import dtype
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.destination import into

if TYPE_CHECKING:
    from typing import TypeAlias

    from tinydnn._tensor import Tensor

    Operand: TypeAlias = Tensor | float


def eq(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input == other``"""
    if out is not None:
        return into("eq", out, eq(input, other))
    return wrap(_core.eq(input, other))


def ne(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input != other``"""
    if out is not None:
        return into("ne", out, ne(input, other))
    return wrap(_core.ne(input, other))


def lt(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input < other``"""
    if out is not None:
        return into("lt", out, lt(input, other))
    return wrap(_core.lt(input, other))


def le(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input <= other``"""
    if out is not None:
        return into("le", out, le(input, other))
    return wrap(_core.le(input, other))


def gt(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input > other``"""
    if out is not None:
        return into("gt", out, gt(input, other))
    return wrap(_core.gt(input, other))


def ge(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input >= other``"""
    if out is not None:
        return into("ge", out, ge(input, other))
    return wrap(_core.ge(input, other))


def isnan(input: Tensor) -> Tensor:
    """Whether each element is NaN."""
    return ne(input, input)


def bitwise_and(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input & other``, for bool and integers."""
    if out is not None:
        return into("bitwise_and", out, bitwise_and(input, other))
    return wrap(_core.bitwise_and(input, other))


def bitwise_or(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input | other``, for bool and integers."""
    if out is not None:
        return into("bitwise_or", out, bitwise_or(input, other))
    return wrap(_core.bitwise_or(input, other))


def bitwise_xor(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input ^ other``, for bool and integers."""
    if out is not None:
        return into("bitwise_xor", out, bitwise_xor(input, other))
    return wrap(_core.bitwise_xor(input, other))


def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """``~input``, for bool and integers."""
    if out is not None:
        return into("bitwise_not", out, bitwise_not(input))
    array = unwrap("bitwise_not", input)
    if array.is_float:
        raise TypeError(f"bitwise_not: not defined for {array.dtype.name} tensors")
    return wrap(_core.bitwise_xor(array, True if array.dtype is dtype.bool else -1))


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(
    condition: Tensor, input: Operand, other: Operand, *, out: Tensor | None = None
) -> Tensor: ...
def where(
    condition: Tensor,
    input: Operand | None = None,
    other: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Any:
    """`input` where the condition holds, and `other` elsewhere.

    Given only a condition, it returns the indices at which that holds, as a tensor for each dim.
    """
    mask = unwrap("where", condition)
    if input is None and other is None and out is None:
        return condition.nonzero(as_tuple=True)
    if out is not None and input is not None and other is not None:
        return into("where", out, where(condition, input, other))
    if mask.dtype is not dtype.bool:
        if mask.dtype is dtype.uint8:  # older programs' masks
            return where(condition.bool(), input, other)  # type: ignore[arg-type]
        raise RuntimeError(f"where: the condition must be a bool tensor, got {mask.dtype.name}")
    return record(
        "where",
        _core.where(mask, input, other),
        (input, lambda grad, condition: where(condition, grad, 0), condition),
        (other, lambda grad, condition: where(condition, 0, grad), condition),
    )
