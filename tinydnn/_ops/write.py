"""Writes that need no temporary: copies, fills and the four in-place operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.aliasing import begin_write, finish_write, in_place
from tinydnn._autograd.tape import Tensor, record
from tinydnn._core import Array
from tinydnn._ops import arithmetic
from tinydnn._ops.arguments import number, operand, unwrap
from tinydnn._ops.elementary import zero_gradient

if TYPE_CHECKING:
    from tinydnn._ops.compare import Operand


def _overwrite(name: str, input: Tensor, source: Operand) -> Tensor:
    array, value = unwrap(name, input), operand(name, source)
    tracked = begin_write(name, input, source)
    if isinstance(value, Array):
        _core.copy_into(array, value)
    else:
        _core.fill(array, value)
    if tracked:
        finish_write(input, record(name, array, (input, zero_gradient), (source, None)))
    return input


def copy_(input: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Overwrite with `src`, broadcast and converted."""
    return _overwrite("copy_", input, src)


def fill_(input: Tensor, value: Operand) -> Tensor:
    """Overwrite every element with a number."""
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"fill_: expected a number, got shape {tuple(value.shape)}")
    return _overwrite("fill_", input, value)


def zero_(input: Tensor) -> Tensor:
    """Overwrite with zeros."""
    return _overwrite("zero_", input, 0)


_tracked_add, _tracked_sub = in_place(arithmetic.add), in_place(arithmetic.sub)
_tracked_mul, _tracked_div = in_place(arithmetic.mul), in_place(arithmetic.div)


def _apply(kernel: Callable[..., Array], input: Tensor, *others: Operand) -> Tensor:
    kernel(input, *others, input._array)
    return input


def add_(
    input: Tensor, other: Operand, scaled: Tensor | None = None, *, alpha: float = 1
) -> Tensor:
    """``input += alpha * other``. Older programs write it ``add_(alpha, other)``."""
    if scaled is not None:
        unwrap("add_", scaled)
        return add_(input, scaled, alpha=number("add_", alpha) * number("add_", other))
    if begin_write("add_", input, other):
        if alpha != 1:
            return _tracked_add(input, other, alpha=alpha)
        array = _apply(_core.add, input, other)._array  # its gradient needs no old values
        finish_write(input, record("add_", array, (input, None), (other, None)))
        return input
    if isinstance(other, Tensor) and other.is_sparse and other.shape == input.shape:
        return other._add_to(input, alpha)  # type: ignore[attr-defined, no-any-return]
    if alpha == 1:
        return _apply(_core.add, input, other)
    return _apply(_core.add_product, input, other, number("add_", alpha))


def sub_(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """``input -= alpha * other``"""
    if begin_write("sub_", input, other):
        return _tracked_sub(input, other, alpha=alpha)
    if alpha != 1 or getattr(other, "is_sparse", False):
        return add_(input, other, alpha=-number("sub_", alpha))
    return _apply(_core.sub, input, other)


def mul_(input: Tensor, other: Operand) -> Tensor:
    """``input *= other``"""
    if begin_write("mul_", input, other):
        return _tracked_mul(input, other)
    return _apply(_core.mul, input, other)


def div_(input: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """``input /= other``"""
    if begin_write("div_", input, other) or rounding_mode:
        return _tracked_div(input, other, rounding_mode=rounding_mode)
    return _apply(_core.div, input, other)
