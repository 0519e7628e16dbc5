"""Functions of one number, applied to each element."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.tape import RESULT, record
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.creation import zeros_like

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def zero_gradient(grad: Tensor) -> Tensor:
    """The rule of an op that is flat wherever it has a slope."""
    return record("zeros", zeros_like(grad)._array, (grad, zero_gradient))


def neg(input: Tensor) -> Tensor:
    """``-input``"""
    return record("neg", _core.neg(unwrap("neg", input)), (input, neg))


def abs(input: Tensor) -> Tensor:
    """The absolute value. Its gradient at 0 is 0."""
    out = _core.abs(unwrap("abs", input))
    return record("abs", out, (input, lambda grad, x: grad * sign(x), input))


def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1."""
    return record("sign", _core.sign(unwrap("sign", input)), (input, zero_gradient))


def floor(input: Tensor) -> Tensor:
    """Round down."""
    return record("floor", _core.floor(unwrap("floor", input)), (input, zero_gradient))


def ceil(input: Tensor) -> Tensor:
    """Round up."""
    return record("ceil", _core.ceil(unwrap("ceil", input)), (input, zero_gradient))


def trunc(input: Tensor) -> Tensor:
    """Round towards zero."""
    return record("trunc", _core.trunc(unwrap("trunc", input)), (input, zero_gradient))


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to the nearest, and halves to even."""
    if decimals:
        scale = 10.0 ** int(decimals)
        return round(input * scale) / scale
    return record("round", _core.round(unwrap("round", input)), (input, zero_gradient))


def sqrt(input: Tensor) -> Tensor:
    """The square root."""
    out = _core.sqrt(unwrap("sqrt", input))
    return record("sqrt", out, (input, lambda grad, y: grad / (2 * y), RESULT))


def rsqrt(input: Tensor) -> Tensor:
    """``1 / sqrt(input)``"""
    out = _core.rsqrt(unwrap("rsqrt", input))
    return record("rsqrt", out, (input, lambda grad, y: -0.5 * grad * y**3, RESULT))


def exp(input: Tensor) -> Tensor:
    """``e ** input``"""
    out = _core.exp(unwrap("exp", input))
    return record("exp", out, (input, lambda grad, y: grad * y, RESULT))


def expm1(input: Tensor) -> Tensor:
    """``exp(input) - 1``, accurate near 0."""
    out = _core.expm1(unwrap("expm1", input))
    return record("expm1", out, (input, lambda grad, y: grad * (y + 1), RESULT))


def log(input: Tensor) -> Tensor:
    """The natural logarithm."""
    out = _core.log(unwrap("log", input))
    return record("log", out, (input, lambda grad, x: grad / x, input))


def log1p(input: Tensor) -> Tensor:
    """``log(1 + input)``, accurate near 0."""
    out = _core.log1p(unwrap("log1p", input))
    return record("log1p", out, (input, lambda grad, x: grad / (x + 1), input))


def erf(input: Tensor) -> Tensor:
    """The error function."""
    out = _core.erf(unwrap("erf", input))
    peak = 2 / math.sqrt(math.pi)
    return record("erf", out, (input, lambda grad, x: grad * peak * exp(-x * x), input))


def sin(input: Tensor) -> Tensor:
    """The sine."""
    out = _core.sin(unwrap("sin", input))
    return record("sin", out, (input, lambda grad, x: grad * cos(x), input))


def cos(input: Tensor) -> Tensor:
    """The cosine."""
    out = _core.cos(unwrap("cos", input))
    return record("cos", out, (input, lambda grad, x: -grad * sin(x), input))
