"""Elementwise functions that are a line or two of others."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import RESULT, record, wrap
from tinydnn._ops.activation import sigmoid
from tinydnn._ops.arguments import number, unwrap
from tinydnn._ops.arithmetic import add, clamp, div, mul, sub
from tinydnn._ops.compare import eq, gt, lt, where
from tinydnn._ops.destination import into
from tinydnn._ops.elementary import sqrt
from tinydnn._ops.precision import in_float16, through_float32
from tinydnn._types import finfo

if TYPE_CHECKING:
    from tinydnn._ops.compare import Operand
    from tinydnn._tensor import Tensor


@replayed
def log2(input: Tensor) -> Tensor:
    """The base-2 logarithm."""
    out = _core.log2(unwrap("log2", input))
    return record("log2", out, (input, lambda grad, x: grad / (x * math.log(2)), input))


@replayed
def log10(input: Tensor) -> Tensor:
    """The base-10 logarithm."""
    out = _core.log10(unwrap("log10", input))
    return record("log10", out, (input, lambda grad, x: grad / (x * math.log(10)), input))


@replayed
def tan(input: Tensor) -> Tensor:
    """The tangent."""
    out = _core.tan(unwrap("tan", input))
    return record("tan", out, (input, lambda grad, y: addcmul(grad, grad * y, y), RESULT))


@replayed
def atan(input: Tensor) -> Tensor:
    """The inverse tangent."""
    out = _core.atan2(unwrap("atan", input), 1.0)
    return record("atan", out, (input, lambda grad, x: grad / (x * x + 1), input))


def _one_minus_square(x: Tensor) -> Tensor:
    return (1 - x) * (1 + x)  # this form is precise near 1


@replayed
def asin(input: Tensor) -> Tensor:
    """The inverse sine."""
    out = _core.asin(unwrap("asin", input))
    return record("asin", out, (input, lambda grad, x: grad / sqrt(_one_minus_square(x)), input))


@replayed
def acos(input: Tensor) -> Tensor:
    """The inverse cosine."""
    out = _core.acos(unwrap("acos", input))
    return record("acos", out, (input, lambda grad, x: -grad / sqrt(_one_minus_square(x)), input))


@replayed
def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine."""
    out = _core.sinh(unwrap("sinh", input))
    return record("sinh", out, (input, lambda grad, x: grad * cosh(x), input))


@replayed
def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    out = _core.cosh(unwrap("cosh", input))
    return record("cosh", out, (input, lambda grad, x: grad * sinh(x), input))


@replayed
def atanh(input: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    out = _core.atanh(unwrap("atanh", input))
    return record("atanh", out, (input, lambda grad, x: grad / _one_minus_square(x), input))


@replayed
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """``log(exp(input) + exp(other))``, without overflow."""
    return record(
        "logaddexp",
        _core.logaddexp(unwrap("logaddexp", input), unwrap("logaddexp", other)),
        (input, lambda grad, a, b: grad * sigmoid(a - b), input, other),
        (other, lambda grad, a, b: grad * sigmoid(b - a), input, other),
    )


@replayed
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """``input + weight * (end - input)``"""
    if in_float16(input, end, weight):
        return through_float32(lerp, input, end, weight)
    return add(input, mul(weight, sub(end, input)))


@replayed
def addcmul(
    input: Tensor,
    tensor1: Operand,
    tensor2: Tensor,
    last: Tensor | None = None,
    *,
    value: float = 1,
) -> Tensor:
    """``input + value * tensor1 * tensor2``. Older programs pass `value` before the tensors."""
    if last is not None:
        return addcmul(input, tensor2, last, value=value * number("addcmul", tensor1))
    if in_float16(input, tensor1, tensor2):
        return through_float32(addcmul, input, tensor1, tensor2, value=value)
    return add(input, mul(tensor1, tensor2), alpha=value)


@replayed
def addcdiv(
    input: Tensor,
    tensor1: Operand,
    tensor2: Tensor,
    last: Tensor | None = None,
    *,
    value: float = 1,
) -> Tensor:
    """``input + value * tensor1 / tensor2``. Older programs pass `value` before the tensors."""
    if last is not None:
        return addcdiv(input, tensor2, last, value=value * number("addcdiv", tensor1))
    if in_float16(input, tensor1, tensor2):
        return through_float32(addcdiv, input, tensor1, tensor2, value=value)
    return add(input, div(tensor1, tensor2), alpha=value)


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """``clamp`` from below."""
    return clamp(input, min)


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """``clamp`` from above."""
    return clamp(input, None, max)


@replayed
def isinf(input: Tensor) -> Tensor:
    """Whether each element is infinite."""
    return wrap(_core.isinf(unwrap("isinf", input)))


@replayed
def isfinite(input: Tensor) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return lt(input, math.inf) & gt(input, -math.inf)


@replayed
def nan_to_num(
    input: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN, and infinities (by default with the largest finite numbers)."""
    if not unwrap("nan_to_num", input).is_float:
        return input.clone()
    most = finfo(input.dtype).max
    result = where(input == math.inf, most if posinf is None else posinf, input)
    result = where(input == -math.inf, -most if neginf is None else neginf, result)
    return where(input.isnan(), nan, result)


def logical_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is zero."""
    if out is not None:
        return into("logical_not", out, logical_not(input))
    return eq(input, 0)


def logical_and(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether neither element is zero."""
    if out is not None:
        return into("logical_and", out, logical_and(input, other))
    return wrap(_core.logical_and(input, other))


def logical_or(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether either element is not zero."""
    if out is not None:
        return into("logical_or", out, logical_or(input, other))
    return wrap(_core.logical_or(input, other))


def logical_xor(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether just one of the elements is zero."""
    if out is not None:
        return into("logical_xor", out, logical_xor(input, other))
    return wrap(_core.logical_xor(input, other))


@replayed
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether ``|input - other| <= atol + rtol * |other|``."""
    unwrap("isclose", input), unwrap("isclose", other)
    floats = input._array.is_float and other._array.is_float
    narrow = floats and _core.result_type(input, other) is not _core.dtype.float64
    a, b = (x.detach().float() if narrow else x.detach().double() for x in (input, other))
    finite = isfinite(b)
    near = where(finite, b, 0)
    same, gap = a == b, (a - near).abs()
    if not (input._array.is_float or other._array.is_float):  # float64 rounds large integers
        same, gap = input == other, where(gap < 2**62, (input.long() - other.long()).abs(), gap)
    close = same | (finite & (gap <= atol + rtol * near.abs()))
    return close | (a.isnan() & b.isnan()) if equal_nan else close


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether ``isclose`` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all elements are the same."""
    same_shape = unwrap("equal", input).shape == unwrap("equal", other).shape
    return same_shape and bool(eq(input, other).all())
