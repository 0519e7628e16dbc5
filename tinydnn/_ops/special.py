"""Less common functions of each element, composed from the common ones."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import RESULT, Tensor, record, wrap
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import number, unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.creation import full
from tinydnn._ops.elementary import zero_gradient
from tinydnn._types import finfo

if TYPE_CHECKING:
    from tinydnn._ops.compare import Operand

_LARGE = 1e9  # beside its square, 1 is lost even in float64


def _float_dtype(input: Operand, other: Operand = False) -> DType:
    kind = _core.result_type(input, other)
    return kind if kind.is_floating_point else _core.default_float()


def _plain(op: str, value: Operand, kind: DType) -> Tensor:
    """Off the tape, and in at least float32, for the steps towards a result of dtype `kind`."""
    wide = DType.float64 if kind is DType.float64 else DType.float32
    if isinstance(value, Tensor):
        return value.detach().to(wide)
    return full((), number(op, value), dtype=wide)


def _operand(op: str, input: Tensor) -> tuple[Tensor, DType]:
    kind = _float_dtype(wrap(unwrap(op, input)))
    return _plain(op, input, kind), kind


@replayed
def asinh(input: Tensor) -> Tensor:
    """The inverse hyperbolic sine."""
    x, kind = _operand("asinh", input)
    size = x.abs()
    small = size.clamp(max=_LARGE)
    squared = small.square()
    result = (small + squared / (squared + 1).sqrt_().add_(1)).log1p_()
    result = result.add_((size / _LARGE).clamp_(min=1).log_()).mul_(x.sign())
    slope = (input, lambda grad, x: grad * (x * x + 1).rsqrt(), input)
    return record("asinh", result.to(kind)._array, slope)


@replayed
def acosh(input: Tensor) -> Tensor:
    """The inverse hyperbolic cosine."""
    x, kind = _operand("acosh", input)
    above = x.clamp(max=_LARGE).sub_(1)
    result = (above + above.sqrt().mul_((above + 2).sqrt_())).log1p_()
    result = result.add_((x / _LARGE).clamp_(min=1).log_())
    slope = (input, lambda grad, x: grad * ((x.abs() - 1) * (x.abs() + 1)).rsqrt(), input)
    return record("acosh", result.to(kind)._array, slope)


@replayed
def exp2(input: Tensor) -> Tensor:
    """``2 ** input``"""
    x = input.to(_float_dtype(wrap(unwrap("exp2", input))))
    return record("exp2", _core.pow(2, x), (x, lambda grad, y: grad * y * math.log(2), RESULT))


@replayed
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """``log(p / (1 - p))``, with p first limited to [eps, 1 - eps]."""
    p, kind = _operand("logit", input)
    p = p if eps is None else p.clamp(eps, 1 - eps)
    return record("logit", (p / (1 - p)).log_().to(kind)._array, (input, _logit_slope, input, eps))


def _logit_slope(grad: Tensor, p: Tensor, eps: float | None) -> Tensor:
    if eps is None:
        spread = p * (1 - p)
        return grad / where(spread < 0, math.nan, spread)
    outside = (p < eps) | (p > 1 - eps)
    return where(outside, 0, grad / where(outside, 1, p * (1 - p)))


@replayed
def xlogy(input: Operand, other: Operand) -> Tensor:
    """``input * log(other)``, but 0 where `input` is 0 and `other` is a number."""
    kind = _float_dtype(input, other)
    x, y = _plain("xlogy", input, kind), _plain("xlogy", other, kind)
    factor = other if isinstance(other, Tensor) else y
    return record(
        "xlogy",
        where((x == 0) & (y == y), 1, y).log_().mul_(x).to(kind)._array,
        (input, lambda grad, x, y: xlogy(grad, where((x == 0) & (y <= 0), 1, y)), x, factor),
        (other, lambda grad, x, y: grad * x / y, input, other),
    )


@replayed
def erfinv(input: Tensor) -> Tensor:
    """The inverse of ``erf``."""
    x, kind = _operand("erfinv", input)
    y = where(at_pole := x.abs() == 1, 0, x).double()
    # Winitzki's approximation is within 0.2%, and each step of Halley's method triples the digits.
    logs = y.square().neg_().log1p_()
    middle = logs / 2 + 2 / (math.pi * 0.147)
    guess = (logs / -0.147).div_((middle.square() - logs / 0.147).sqrt_().add_(middle))
    guess = guess.sqrt_().mul_(y.sign())
    for _ in range(2 if kind is DType.float64 else 1):
        step = (guess.erf() - y).mul_(guess.square().exp_()).mul_(math.sqrt(math.pi) / 2)
        guess = guess.sub_(step / (guess * step).add_(1))
    result = where(at_pole, where(x > 0, math.inf, -math.inf), guess.to(x.dtype)).to(kind)
    slope = (input, lambda grad, y: grad * (y * y).exp() * (math.sqrt(math.pi) / 2), RESULT)
    return record("erfinv", result._array, slope)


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


@replayed
def lgamma(input: Tensor) -> Tensor:
    """The logarithm of the gamma function's absolute value."""
    kind = _operand("lgamma", input)[1]
    x = input.detach().double()
    z = where(x.isinf(), 1, where(x < 0, 1 - x, x))
    small = z.clamp(max=_SHIFT)
    product = small.clone()
    for step in range(1, _SHIFT):
        product.mul_(small + step)
    far = where(is_small := z < _SHIFT, z + _SHIFT, z)
    terms = [each / (2 * n * (2 * n - 1)) for n, each in enumerate(_BERNOULLI, 1)]
    series = _polynomial(far**-2, terms[1:]).add_(terms[0]).div_(far)
    result = series.add_((far - 0.5).mul_(far.log())).sub_(far).add_(math.log(2 * math.pi) / 2)
    result = where((z == 1) | (z == 2), 0, result.sub_(where(is_small, product, 1).log_()))
    result = where(x < 0, (math.pi / _turn(x).sin_().abs_()).log_().sub_(result), result)
    result = where(x.isinf(), math.inf, result).to(kind)
    return record("lgamma", result._array, (input, lambda grad, x: grad * digamma(x), input))


@replayed
def digamma(input: Tensor) -> Tensor:
    """The derivative of ``lgamma``."""
    return _polygamma(input, 0).to(_operand("digamma", input)[1])


def _polygamma(input: Tensor, n: int) -> Tensor:
    """The nth derivative of ``digamma``, in float64."""
    x = input.detach().double()
    z = where(x < 0, 1 - x, x)
    inverse = (z + _SHIFT).reciprocal_()
    terms = [b * math.gamma(2 * k + n) / math.gamma(2 * k + 1) for k, b in enumerate(_BERNOULLI, 1)]
    total = _polynomial(inverse.square(), terms).add_(inverse, alpha=math.factorial(n) / 2)
    total = total.add_(math.gamma(n)).mul_(inverse**n) if n else total.add_(inverse.log())
    for step in range(_SHIFT):
        total.add_((z + step if step else z) ** -(n + 1), alpha=math.factorial(n))
    # Each derivative of the cotangent is a polynomial in it.
    powers = [0.0, 1.0]
    for _ in range(n):
        slopes = [-math.pi * k * each for k, each in enumerate(powers)][1:]
        powers = [a + b for a, b in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)]
    mirror = _polynomial(_turn(x).tan_().reciprocal_(), powers[1:]).add_(powers[0])
    result = where(x < 0, -total - math.pi * mirror, total * (-1) ** (n + 1))
    result = where(x == -math.inf if n else (x < 0) & (x == x.floor()), math.nan, result)
    slope = (input, lambda grad, x, n: grad * _polygamma(x, n + 1), input, n)
    return record("digamma", result._array, slope)


@replayed
def hypot(input: Tensor, other: Tensor) -> Tensor:
    """``sqrt(input ** 2 + other ** 2)``, without overflow."""
    kind = _float_dtype(wrap(unwrap("hypot", input)), wrap(unwrap("hypot", other)))
    a, b = _plain("hypot", input, kind).abs(), _plain("hypot", other, kind).abs()
    limits = finfo(a.dtype)
    scale = a.maximum(b).clamp_(limits.tiny, limits.max)
    result = (a / scale).square_().add_((b / scale).square_()).sqrt_().mul_(scale)
    return record(
        "hypot",
        where(a.isinf() | b.isinf(), math.inf, result).to(kind)._array,
        (input, lambda grad, x, y: grad * (x / y), input, RESULT),
        (other, lambda grad, x, y: grad * (x / y), other, RESULT),
    )


@replayed
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    """The neighbour of each floating-point number in the direction of `other`."""
    kind = _core.result_type(unwrap("nextafter", input), unwrap("nextafter", other))
    if not kind.is_floating_point:
        raise RuntimeError(f"nextafter: expected floating-point tensors, got {kind.name}")
    x, goal, limits = (
        _plain("nextafter", input, kind),
        _plain("nextafter", other, kind),
        finfo(kind),
    )
    # A step of just over half the gap rounds to the neighbour. Scaling keeps small steps exact.
    scale = where(x.abs() < 1, full((), 2.0**60, dtype=x.dtype), 1)
    scaled = (finite := x.clamp(limits.min, limits.max)) * scale
    step = (scaled.abs() * (limits.eps / 2 * (1 + limits.eps))).maximum(
        scale * limits.tiny * limits.eps
    )
    result = where(goal > x, scaled + step, scaled - step).div_(scale)
    result = where((x == goal) | goal.isnan(), goal, where(x.isinf(), finite, result))
    return record("nextafter", result.to(kind)._array, (input, _unless_equal, input, other))


def _unless_equal(grad: Tensor, x: Tensor, goal: Tensor) -> Tensor:
    return where(x == goal, 0, grad)


@replayed
def signbit(input: Tensor) -> Tensor:
    """Whether each element is negative or -0.0."""
    x = _operand("signbit", input)[0]
    return (x < 0) | (1 / x < 0)


@replayed
def copysign(input: Tensor, other: Operand) -> Tensor:
    """The size of `input` with the sign of `other`."""
    kind = _float_dtype(wrap(unwrap("copysign", input)), other)
    size = input.to(kind).abs()
    result = where(signbit(_plain("copysign", other, kind)), -size, size)
    return record("copysign", result._array, (result, None), (other, zero_gradient))


@replayed
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """``maximum``, but a number wins over NaN."""
    return where(other.isnan() | (input >= other), input, other)


@replayed
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """``minimum``, but a number wins over NaN."""
    return where(other.isnan() | (input <= other), input, other)


@replayed
def frac(input: Tensor) -> Tensor:
    """What ``trunc`` drops."""
    return input - wrap(unwrap("frac", input)).trunc()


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


def _shift(op: str, input: Operand, other: Operand) -> tuple[Tensor, DType]:
    """The number of places in int64, where a negative one counts as all, and the result's dtype."""
    kind = _core.result_type(input, other)
    if kind.is_floating_point or kind is DType.bool:
        raise RuntimeError(f"{op}: expected integers, got {kind.name}")
    places = (other if isinstance(other, Tensor) else full((), other)).long()
    return where(places < 0, 64, places.clamp(max=64)), kind


@replayed
def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    """``input << other``"""
    places, kind = _shift("bitwise_left_shift", input, other)
    return ((input.long() if isinstance(input, Tensor) else input) * 2**places).to(kind)


@replayed
def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    """``input >> other``"""
    places, kind = _shift("bitwise_right_shift", input, other)
    shifted = (input.long() if isinstance(input, Tensor) else input) // 2 ** places.clamp(max=62)
    return where(places > 62, shifted // 2, shifted).to(kind)
