"""Less common functions of each element."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import RESULT, Tensor, record, wrap
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.creation import full
from tinydnn._ops.elementary import zero_gradient
from tinydnn._types import HALVES, finfo, get_default_dtype

if TYPE_CHECKING:
    from tinydnn._ops.compare import Operand


def asinh(input: Tensor) -> Tensor:
    """The inverse hyperbolic sine."""
    slope = (input, lambda grad, x: grad * (x * x + 1).rsqrt(), input)
    return record("asinh", _core.asinh(unwrap("asinh", input)), slope)


def acosh(input: Tensor) -> Tensor:
    """The inverse hyperbolic cosine."""
    slope = (input, lambda grad, x: grad * ((x.abs() - 1) * (x.abs() + 1)).rsqrt(), input)
    return record("acosh", _core.acosh(unwrap("acosh", input)), slope)


def exp2(input: Tensor) -> Tensor:
    """``2 ** input``"""
    slope = (input, lambda grad, y: grad * y * math.log(2), RESULT)
    return record("exp2", _core.exp2(unwrap("exp2", input)), slope)


@replayed
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """``log(p / (1 - p))``, with p first limited to [eps, 1 - eps]."""
    p = unwrap("logit", input)
    if eps is None:
        result = _core.logit(p)
    else:  # 1 - eps may round to 1 in 16 bits
        wide = _core.copy(p, DType.float32) if p.dtype in HALVES else p
        result = _core.logit(_core.clamp(wide, float(eps), 1.0 - eps))
        result = _core.copy(result, p.dtype) if p.dtype in HALVES else result
    return record("logit", result, (input, _logit_slope, input, eps))


def _logit_slope(grad: Tensor, p: Tensor, eps: float | None) -> Tensor:
    if eps is None:
        spread = p * (1 - p)
        return grad / where(spread < 0, math.nan, spread)
    outside = (p < eps) | (p > 1 - eps)
    return where(outside, 0, grad / where(outside, 1, p * (1 - p)))


def xlogy(input: Operand, other: Operand) -> Tensor:
    """``input * log(other)``, but 0 where `input` is 0 and `other` is a number."""
    return record(
        "xlogy",
        _core.xlogy(input, other),
        (input, _xlogy_slope, input, other),
        (other, lambda grad, x, y: grad * x / y, input, other),
    )


def _xlogy_slope(grad: Tensor, x: Tensor, y: Operand) -> Tensor:
    y = y if isinstance(y, Tensor) else full((), y, dtype=DType.float64)
    return xlogy(grad, where((x == 0) & (y <= 0), 1, y)).to(grad.dtype)


def erfinv(input: Tensor) -> Tensor:
    """The inverse of ``erf``."""
    slope = (input, lambda grad, y: grad * (y * y).exp() * (math.sqrt(math.pi) / 2), RESULT)
    return record("erfinv", _core.erfinv(unwrap("erfinv", input)), slope)


# The Bernoulli numbers B2, B4, ..., for Stirling's series, which is exact in float64 from 10 up.
_BERNOULLI, _SHIFT = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6), 10


def _polynomial(x: Tensor, coefficients: list[float]) -> Tensor:
    """Its coefficients rise from the first power."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total.add_(coefficient).mul_(x)
    return total


def _turn(x: Tensor) -> Tensor:
    """Pi times the distance of a negative x from an integer, for the reflection formulas."""
    x = where((x < 0) & (x > -math.inf), x, 0.25)
    return (x - x.round()) * math.pi


def lgamma(input: Tensor) -> Tensor:
    """The logarithm of the gamma function's absolute value."""
    slope = (input, lambda grad, x: grad * digamma(x), input)
    return record("lgamma", _core.lgamma(unwrap("lgamma", input)), slope)


def digamma(input: Tensor) -> Tensor:
    """The derivative of ``lgamma``."""
    slope = (input, lambda grad, x: grad * _polygamma(x, 1), input)
    return record("digamma", _core.digamma(unwrap("digamma", input)), slope)


def polygamma(n: int, input: Tensor) -> Tensor:
    """The `n`th derivative of ``digamma``."""
    if operator.index(n) < 0:
        raise RuntimeError(f"polygamma: n must not be negative, got {n}")
    kind = input.dtype if unwrap("polygamma", input).is_float else get_default_dtype()
    return _polygamma(input, int(n)).to(kind) if n else digamma(input)


def _polygamma(input: Tensor, n: int) -> Tensor:
    """The nth derivative of ``digamma``, from the first on, in float64."""
    x = input.detach().double()
    z = where(x < 0, 1 - x, x)
    inverse = (z + _SHIFT).reciprocal_()
    terms = [b * math.gamma(2 * k + n) / math.gamma(2 * k + 1) for k, b in enumerate(_BERNOULLI, 1)]
    total = _polynomial(inverse.square(), terms).add_(inverse, alpha=math.factorial(n) / 2)
    total = total.add_(math.gamma(n)).mul_(inverse**n)
    for step in range(_SHIFT):
        total.add_((z + step if step else z) ** -(n + 1), alpha=math.factorial(n))
    # Each derivative of the cotangent is a polynomial in it.
    powers = [0.0, 1.0]
    for _ in range(n):
        slopes = [-math.pi * k * each for k, each in enumerate(powers)][1:]
        powers = [a + b for a, b in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)]
    mirror = _polynomial(_turn(x).tan_().reciprocal_(), powers[1:]).add_(powers[0])
    result = where(x < 0, -total - math.pi * mirror, total * (-1) ** (n + 1))
    result = where(x == -math.inf, math.nan, result)
    slope = (input, lambda grad, x, n: grad * _polygamma(x, n + 1), input, n)
    return record("digamma", result._array, slope)


def hypot(input: Tensor, other: Tensor) -> Tensor:
    """``sqrt(input ** 2 + other ** 2)``, without overflow."""
    return record(
        "hypot",
        _core.hypot(unwrap("hypot", input), unwrap("hypot", other)),
        (input, lambda grad, x, y: grad * (x / y), input, RESULT),
        (other, lambda grad, x, y: grad * (x / y), other, RESULT),
    )


@replayed
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    """The neighbour of each floating-point number in the direction of `other`."""
    kind = _core.result_type(unwrap("nextafter", input), unwrap("nextafter", other))
    if not kind.is_floating_point:
        raise RuntimeError(f"nextafter: expected floating-point tensors, got {kind.name}")
    limits = finfo(kind)
    result = _core.nextafter(input.to(kind), other.to(kind), limits.max, limits.eps, limits.tiny)
    return record("nextafter", result, (input, _unless_equal, input, other))


def _unless_equal(grad: Tensor, x: Tensor, goal: Tensor) -> Tensor:
    return where(x == goal, 0, grad)


@replayed
def signbit(input: Tensor) -> Tensor:
    """Whether each element's sign bit is set, as that of -0.0 is."""
    return wrap(_core.lt(_core.copysign(1, unwrap("signbit", input)), 0))


def copysign(input: Tensor, other: Operand) -> Tensor:
    """The magnitude of `input` with the sign of `other`."""
    return record(
        "copysign",
        _core.copysign(unwrap("copysign", input), other),
        (input, lambda grad, x, y: grad * (x.detach().sign() * y.detach().sign()), input, RESULT),
        (other, zero_gradient),
    )


@replayed
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """``maximum``, but a number wins over NaN."""
    return where(other.isnan() | (input >= other), input, other)


@replayed
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """``minimum``, but a number wins over NaN."""
    return where(other.isnan() | (input <= other), input, other)


def frac(input: Tensor) -> Tensor:
    """The fractional part, ``input - trunc(input)``."""
    return record("frac", _core.frac(unwrap("frac", input)), (input, None))


def deg2rad(input: Tensor) -> Tensor:
    """Degrees to radians."""
    return input * (math.pi / 180)


def rad2deg(input: Tensor) -> Tensor:
    """Radians to degrees."""
    return input * (180 / math.pi)


def isposinf(input: Tensor) -> Tensor:
    """Whether each element is positive infinity."""
    return input == math.inf


def isneginf(input: Tensor) -> Tensor:
    """Whether each element is negative infinity."""
    return input == -math.inf


def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    """``input << other``"""
    return wrap(_core.bitwise_left_shift(input, other))


def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    """``input >> other``"""
    return wrap(_core.bitwise_right_shift(input, other))
