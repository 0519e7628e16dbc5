"""Elementwise functions that are a line or two of others."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.arithmetic import add, atan2, clamp, div, maximum, mul, sub
from tinydnn._ops.compare import eq, ne, where
from tinydnn._ops.elementary import cos, exp, expm1, log, log1p, sin, sqrt
from tinydnn._types import finfo

if TYPE_CHECKING:
    from tinydnn._ops.compare import Operand
    from tinydnn._tensor import Tensor


def log2(input: Tensor) -> Tensor:
    """The base-2 logarithm."""
    return _log_to_base(input, 2)


def log10(input: Tensor) -> Tensor:
    """The base-10 logarithm."""
    return _log_to_base(input, 10)


def _log_to_base(input: Tensor, base: int) -> Tensor:
    # In float64, so that a power of the base gives a whole number.
    kind = _core.result_type(unwrap(f"log{base}", input), 1.0)
    return (log(input.double()) / math.log(base)).to(kind)


def tan(input: Tensor) -> Tensor:
    """The tangent."""
    return sin(input) / cos(input)


def atan(input: Tensor) -> Tensor:
    """The inverse tangent."""
    return atan2(input, 1.0)


def asin(input: Tensor) -> Tensor:
    """The inverse sine."""
    return atan2(input, sqrt((1 - input) * (1 + input)))


def acos(input: Tensor) -> Tensor:
    """The inverse cosine."""
    return atan2(sqrt((1 - input) * (1 + input)), input)


def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return (expm1(input) - expm1(-input)) / 2


def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return (exp(input) + exp(-input)) / 2


def atanh(input: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    return (log1p(input) - log1p(-input)) / 2


def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """``log(exp(input) + exp(other))``, without overflow."""
    top = maximum(input, other).detach()
    top = where(isinf(top), 0, top)
    return log(exp(input - top) + exp(other - top)) + top


def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """``input + weight * (end - input)``"""
    return add(input, mul(weight, sub(end, input)))


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """``input + value * tensor1 * tensor2``"""
    return add(input, mul(tensor1, tensor2), alpha=value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """``input + value * tensor1 / tensor2``"""
    return add(input, div(tensor1, tensor2), alpha=value)


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """``clamp`` from below."""
    return clamp(input, min)


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """``clamp`` from above."""
    return clamp(input, None, max)


def isinf(input: Tensor) -> Tensor:
    """Whether each element is infinite."""
    return eq(input, math.inf) | eq(input, -math.inf)


def isfinite(input: Tensor) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return eq(mul(input, 0), 0)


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


def logical_not(input: Tensor) -> Tensor:
    """Whether each element is zero."""
    return eq(input, 0)


def logical_and(input: Tensor, other: Tensor) -> Tensor:
    """Whether neither element is zero."""
    return ne(input, 0) & ne(other, 0)


def logical_or(input: Tensor, other: Tensor) -> Tensor:
    """Whether either element is not zero."""
    return ne(input, 0) | ne(other, 0)


def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    """Whether just one of the elements is zero."""
    return ne(input, 0) ^ ne(other, 0)


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether ``|input - other| <= atol + rtol * |other|``."""
    unwrap("isclose", input), unwrap("isclose", other)
    a, b = input.detach().double(), other.detach().double()
    close = (a == b) | (((a - b).abs() <= atol + rtol * b.abs()) & isfinite(b))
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
