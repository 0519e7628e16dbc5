"""Functions of one number, applied to each element."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.tape import RESULT, record
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.creation import zeros_like
from tinydnn._ops.destination import into
from tinydnn._types import HALVES

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def zero_gradient(grad: Tensor) -> Tensor:
    """The rule of an op that is flat wherever it has a slope."""
    return record("zeros", zeros_like(grad)._array, (grad, zero_gradient))


def neg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """``-input``"""
    if out is not None:
        return into("neg", out, neg(input))
    return record("neg", _core.neg(unwrap("neg", input)), (input, neg))


def abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The absolute value. Its gradient at 0 is 0."""
    if out is not None:
        return into("abs", out, abs(input))
    result = _core.abs(unwrap("abs", input))
    return record("abs", result, (input, lambda grad, x: grad * sign(x), input))


def sign(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sign of each element: -1, 0 or 1."""
    if out is not None:
        return into("sign", out, sign(input))
    return record("sign", _core.sign(unwrap("sign", input)), (input, zero_gradient))


def floor(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Round down."""
    if out is not None:
        return into("floor", out, floor(input))
    return record("floor", _core.floor(unwrap("floor", input)), (input, zero_gradient))


def ceil(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Round up."""
    if out is not None:
        return into("ceil", out, ceil(input))
    return record("ceil", _core.ceil(unwrap("ceil", input)), (input, zero_gradient))


def trunc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Round towards zero."""
    if out is not None:
        return into("trunc", out, trunc(input))
    return record("trunc", _core.trunc(unwrap("trunc", input)), (input, zero_gradient))


def round(input: Tensor, *, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Round to the nearest, and halves to even."""
    if out is not None:
        return into("round", out, round(input, decimals=decimals))
    if decimals:
        scale = 10.0 ** int(decimals)
        if unwrap("round", input).dtype in HALVES:
            return round(input.float(), decimals=decimals).to(input.dtype)
        return round(input * scale) / scale
    return record("round", _core.round(unwrap("round", input)), (input, zero_gradient))


def sqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square root."""
    if out is not None:
        return into("sqrt", out, sqrt(input))
    result = _core.sqrt(unwrap("sqrt", input))
    return record("sqrt", result, (input, lambda grad, y: grad / (2 * y), RESULT))


def rsqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """``1 / sqrt(input)``"""
    if out is not None:
        return into("rsqrt", out, rsqrt(input))
    result = _core.rsqrt(unwrap("rsqrt", input))
    return record("rsqrt", result, (input, lambda grad, y: -0.5 * grad * y**3, RESULT))


def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """``e ** input``"""
    if out is not None:
        return into("exp", out, exp(input))
    result = _core.exp(unwrap("exp", input))
    return record("exp", result, (input, lambda grad, y: grad * y, RESULT))


def expm1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """``exp(input) - 1``, accurate near 0."""
    if out is not None:
        return into("expm1", out, expm1(input))
    result = _core.expm1(unwrap("expm1", input))
    return record("expm1", result, (input, lambda grad, y: grad * (y + 1), RESULT))


def log(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The natural logarithm."""
    if out is not None:
        return into("log", out, log(input))
    result = _core.log(unwrap("log", input))
    return record("log", result, (input, lambda grad, x: grad / x, input))


def log1p(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """``log(1 + input)``, accurate near 0."""
    if out is not None:
        return into("log1p", out, log1p(input))
    result = _core.log1p(unwrap("log1p", input))
    return record("log1p", result, (input, lambda grad, x: grad / (x + 1), input))


def erf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The error function."""
    if out is not None:
        return into("erf", out, erf(input))
    result = _core.erf(unwrap("erf", input))
    peak = 2 / math.sqrt(math.pi)
    return record("erf", result, (input, lambda grad, x: grad * peak * exp(-x * x), input))


def sin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sine."""
    if out is not None:
        return into("sin", out, sin(input))
    result = _core.sin(unwrap("sin", input))
    return record("sin", result, (input, lambda grad, x: grad * cos(x), input))


def cos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The cosine."""
    if out is not None:
        return into("cos", out, cos(input))
    result = _core.cos(unwrap("cos", input))
    return record("cos", result, (input, lambda grad, x: -grad * sin(x), input))
