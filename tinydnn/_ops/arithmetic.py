"""Arithmetic between tensors and numbers, with broadcasting and promotion."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import RESULT, Tensor, record, wrap
from tinydnn._ops.arguments import number, operand, python_scalar, unwrap
from tinydnn._ops.compare import eq, ge, gt, lt, where
from tinydnn._ops.creation import ones_like
from tinydnn._ops.destination import into
from tinydnn._ops.elementary import log, neg, rsqrt, sqrt, zero_gradient
from tinydnn._types import HALVES

if TYPE_CHECKING:
    from tinydnn._ops.compare import Operand


def add(input: Operand, other: Operand, *, alpha: float = 1, out: Tensor | None = None) -> Tensor:
    """``input + alpha * other``"""
    if out is not None:
        return into("add", out, add(input, other, alpha=alpha))
    if alpha == 1:
        return record("add", _core.add(input, other), (input, None), (other, None))
    result = _core.add_product(input, other, number("add", alpha))
    return record("add", result, (input, None), (other, mul, alpha))


def sub(input: Operand, other: Operand, *, alpha: float = 1, out: Tensor | None = None) -> Tensor:
    """``input - alpha * other``"""
    if out is not None:
        return into("sub", out, sub(input, other, alpha=alpha))
    if alpha != 1:
        return add(input, other, alpha=-number("sub", alpha))
    result = _core.sub(input, other)
    return record("sub", result, (input, None), (other, neg))


def mul(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input * other``"""
    if out is not None:
        return into("mul", out, mul(input, other))
    result = _core.mul(input, other)
    return record("mul", result, (input, mul, other), (other, mul, input))


def div(
    input: Operand, other: Operand, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Tensor:
    """``input / other``; with `rounding_mode` "floor" or "trunc", rounded to a whole number."""
    if out is not None:
        return into("div", out, div(input, other, rounding_mode=rounding_mode))
    if rounding_mode is None:
        return record(
            "div", _core.div(input, other), (input, div, other), (other, _divisor, input, other)
        )
    if rounding_mode not in ("floor", "trunc"):
        raise RuntimeError(
            f"div: rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}"
        )
    result = (_core.floor_divide if rounding_mode == "floor" else _core.trunc_divide)(input, other)
    return record("div", result, (input, zero_gradient), (other, zero_gradient))


def _divisor(grad: Tensor, a: Operand, b: Tensor) -> Tensor:
    return -grad * (div(a, b) / b)


def floor_divide(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input // other``"""
    if out is not None:
        return into("floor_divide", out, floor_divide(input, other))
    return div(input, other, rounding_mode="floor")


def remainder(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """``input % other``, with the sign of `other`."""
    if out is not None:
        return into("remainder", out, remainder(input, other))
    result = _core.remainder(input, other)
    divisor = (other, lambda grad, a, b: -grad * floor_divide(a, b), input, other)
    return record("remainder", result, (input, None), divisor)


def reciprocal(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """``1 / input``"""
    if out is not None:
        return into("reciprocal", out, reciprocal(input))
    result = _core.div(1, unwrap("reciprocal", input))
    return record("reciprocal", result, (input, lambda grad, y: -grad * y * y, RESULT))


def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """``input * input``"""
    if out is not None:
        return into("square", out, square(input))
    array = unwrap("square", input)
    return record("pow", _core.mul(array, array), (input, _base, input, 2))


@replayed
def pow(input: Operand, exponent: Operand) -> Tensor:
    """``input ** exponent``"""
    base, power = operand("pow", input), operand("pow", exponent)
    if isinstance(input, Tensor) and isinstance(power, (int, float)):
        if input._array.is_float and power in _CHEAP_POWERS:
            return _CHEAP_POWERS[power](input)
        if not input._array.is_float and isinstance(power, int) and power < 0:
            raise RuntimeError(f"pow: integers cannot be raised to the negative power {power}")
    out = _core.pow(base, power)
    if not isinstance(input, Tensor) and not out.is_contiguous():  # as in PyTorch
        out = _core.contiguous(out)
    return record(
        "pow", out, (input, _base, input, exponent), (exponent, _exponent, input, exponent, RESULT)
    )


def _cube(x: Tensor) -> Tensor:
    out = _core.mul(_core.mul(x._array, x._array), x._array)
    return record("pow", out, (x, _base, x, 3))


def _by_squaring(x: Tensor, power: int) -> Tensor:
    """For the powers 4 and -2. A 16-bit float is rounded only once."""
    wide = x.detach().float() if x.dtype in HALVES else x.detach()
    out = square(square(wide) if power == 4 else reciprocal(wide)).to(x.dtype)
    return record("pow", out._array, (x, _base, x, power))


_CHEAP_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    0: lambda x: record("pow", ones_like(x)._array, (x, zero_gradient)),
    1: lambda x: record("pow", _core.mul(x, 1), (x, _base, x, 1)),
    2: square,
    3: _cube,
    4: lambda x: _by_squaring(x, 4),
    0.5: sqrt,
    -0.5: rsqrt,
    -1: reciprocal,
    -2: lambda x: _by_squaring(x, -2),
}


def _base(grad: Tensor, x: Tensor, power: Operand) -> Tensor:
    if type(power) is int and power == 2 and not mode.enabled:
        return grad * (2 * x)
    power = python_scalar(power)
    # x ** 0 is flat even at 0, where the general formula gives 0 * inf.
    if isinstance(power, (int, float)):
        return grad * (power * x ** (power - 1)) if power else zero_gradient(grad)
    return where(eq(power, 0), 0, grad * mul(power, x ** sub(power, 1)))


def _exponent(grad: Tensor, x: Operand, power: Tensor, y: Tensor) -> Tensor:
    if isinstance(x, (int, float)) and x > 0:
        return grad * (y * math.log(x))
    base = x.to(y.dtype) if isinstance(x, Tensor) else add(zero_gradient(y), x)
    return grad * where(eq(base, 0) & ge(power, 0), 0, y * log(base))


def _share(grad: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    return where(loses, 0, where(ties, grad / 2, grad))


def _larger(grad: Tensor, mine: Tensor, theirs: Tensor) -> Tensor:
    return _share(grad, mine < theirs, mine == theirs)


def maximum(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The larger of each pair. A tie splits the gradient."""
    if out is not None:
        return into("maximum", out, maximum(input, other))
    result = _core.maximum(unwrap("maximum", input), unwrap("maximum", other))
    return record("maximum", result, (input, _larger, input, other), (other, _larger, other, input))


def minimum(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The smaller of each pair. A tie splits the gradient."""
    if out is not None:
        return into("minimum", out, minimum(input, other))
    result = _core.minimum(unwrap("minimum", input), unwrap("minimum", other))
    return record("minimum", result, (input, _larger, other, input), (other, _larger, input, other))


@replayed
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limit each element to [min, max]. Either bound may be None."""
    array = unwrap("clamp", input)
    if min is not None and max is not None:
        out = _core.clamp(array, min, max)
    elif min is not None:
        out = _core.maximum(array, min)
    elif max is not None:
        out = _core.minimum(array, max)
    else:
        raise RuntimeError("clamp: at least one of min and max must not be None")
    low = float("-inf") if min is None else min
    high = float("inf") if max is None else max
    saved = (input, low, high)
    return record(
        "clamp",
        out,
        (input, lambda grad, *saved: where(wrap(_core.is_within(*saved)), grad, 0), *saved),
        (min, lambda grad, x, low, high: where(lt(x, low) & lt(low, high), grad, 0), *saved),
        (max, lambda grad, x, low, high: where(gt(x, high) | lt(high, low), grad, 0), *saved),
    )


def fmod(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """The remainder, with the sign of `input`."""
    if out is not None:
        return into("fmod", out, fmod(input, other))
    divisor = (other, lambda grad, a, b: -grad * div(a, b, rounding_mode="trunc"), input, other)
    return record("fmod", _core.fmod(input, other), (input, None), divisor)


def atan2(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """The angle of the point (x, y) = (`other`, `input`)."""
    if out is not None:
        return into("atan2", out, atan2(input, other))
    return record(
        "atan2",
        _core.atan2(input, other),
        (input, lambda grad, y, x: grad * x * _inverse_square(y, x), input, other),
        (other, lambda grad, y, x: -grad * y * _inverse_square(y, x), input, other),
    )


def _inverse_square(y: Operand, x: Operand) -> Tensor:
    """Of a point's distance from the origin. At the origin, where no angle changes, it is 0."""
    y, x = (
        each.float() if isinstance(each, Tensor) and each.dtype in HALVES else each
        for each in (y, x)
    )
    y, x = python_scalar(y), python_scalar(x)
    squared = add(x * x, y * y)  # not mul, which gives float32 for two numbers
    return where(squared == 0, 0, reciprocal(squared))
