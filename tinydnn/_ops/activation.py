"""Activations. The first derivative of each is a kernel; its `curvature` gives all later ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.aliasing import begin_write, finish_write, in_place
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import RESULT, record
from tinydnn._core import dtype
from tinydnn._ops.arguments import number, numpy_keywords, unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.convert import cast
from tinydnn._ops.destination import into
from tinydnn._ops.elementary import exp, zero_gradient
from tinydnn._ops.precision import widened

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def _activation(name: str, curvature: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The op ``(input, inplace, *constants)`` for the formulas `name` and `name`_backward.

    The second formula is ``(grad, saved, *constants) -> grad * slope``, where `saved` is the input
    or the result. ``curvature(saved, *constants)`` is the slope's derivative by `saved`.
    """
    formula = next(each for each in _core.formulas() if each.name == name)
    assert formula.gradient
    forward, backward = getattr(_core, name), getattr(_core, formula.gradient.name)
    saves_result, name_ = formula.gradient_takes_result, name + "_"

    def apply(input: Tensor, inplace: bool = False, *constants: float) -> Tensor:
        if inplace and saves_result and unwrap(name, input).is_float:
            tracked, array = begin_write(name_, input), input._array
            forward(array, *constants, array)
            if tracked:
                finish_write(input, record(name_, array, (input, gradient, RESULT, *constants)))
            return input
        if inplace:
            return in_place(apply, name)(input, False, *constants)
        array, saved = unwrap(name, input), RESULT if saves_result else input
        if not constants:  # unpacking even none of them takes a fifth of a small op's time
            return record(name, forward(array), (input, gradient, saved))
        return record(name, forward(array, *constants), (input, gradient, saved, *constants))

    def gradient(grad: Tensor, saved: Tensor, *constants: float) -> Tensor:
        return record(
            name,
            backward(grad._array, saved._array, *constants),
            (grad, gradient, saved, *constants),
            (saved, second_gradient, grad, saved, *constants),
        )

    def second_gradient(outer: Tensor, grad: Tensor, *saved: Tensor) -> Tensor:
        return outer * grad * curvature(*saved)

    return apply


def _flat(x: Tensor, *constants: float) -> Tensor:
    return zero_gradient(x)


def _bell(x: Tensor) -> Tensor:
    """The derivative of the sigmoid."""
    return sigmoid(x) * sigmoid(-x)


def _gelu_curvature(x: Tensor) -> Tensor:
    return exp(-0.5 * x * x) * (2 - x * x) / math.sqrt(2 * math.pi)


def _gelu_tanh_curvature(x: Tensor) -> Tensor:
    linear = math.sqrt(8 / math.pi)
    cubic = 0.044715 * linear
    u, slope = x * (linear + cubic * x * x), linear + 3 * cubic * x * x
    return _bell(u) * (2 * slope + x * (6 * cubic * x - tanh(u / 2) * slope * slope))


def _mish_curvature(x: Tensor) -> Tensor:
    gate, slope = tanh(softplus(x)), sigmoid(x)
    return (1 - gate * gate) * slope * (2 + x * (1 - slope - 2 * gate * slope))


def _huber_curvature(x: Tensor, delta: float, factor: float) -> Tensor:
    return cast(x.abs() <= delta, x.dtype) * factor


def _softplus_curvature(x: Tensor, beta: float, threshold: float) -> Tensor:
    return where(x * beta > threshold, 0, beta * _bell(x * beta))


SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805

huber = _activation("huber", _huber_curvature)
_relu = _activation("relu", _flat)
_hardtanh = _activation("hardtanh", _flat)
_leaky_relu = _activation("leaky_relu", _flat)
_hardsigmoid = _activation("hardsigmoid", _flat)
_hardswish = _activation("hardswish", lambda x: cast(x.abs() < 3, x.dtype) / 3)
_elu = _activation("elu", lambda x, alpha: where(x > 0, 0, alpha * exp(x.clamp(max=0))))
_scaled_elu = _activation(
    "scaled_elu", lambda x, alpha, scale: where(x > 0, 0, alpha * scale * exp(x.clamp(max=0)))
)
_celu = _activation("celu", lambda x, alpha: where(x > 0, 0, exp(x.clamp(max=0) / alpha) / alpha))
_threshold = _activation("threshold", _flat)
_shrink = _activation("shrink", _flat)
_sigmoid = _activation("sigmoid", lambda y: 1 - 2 * y)
_tanh = _activation("tanh", lambda y: -2 * y)
_softplus = _activation("softplus", _softplus_curvature)
_logsigmoid = _activation("logsigmoid", lambda x: -_bell(x))
_silu = _activation("silu", lambda x: _bell(x) * (2 - x * tanh(x / 2)))
_mish = _activation("mish", _mish_curvature)
_GELUS = {
    "none": _activation("gelu", _gelu_curvature),
    "tanh": _activation("gelu_tanh", _gelu_tanh_curvature),
}


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """``max(x, 0)``"""
    return _relu(input, inplace)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """``clamp(x, min_val, max_val)``, with a gradient of 0 at the bounds."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} exceeds max_val {max_val}")
    if not unwrap("hardtanh", input).is_float:  # the kernel's bounds are floats
        clamp = input.clamp_ if inplace else input.clamp
        return clamp(int(min_val), int(max_val))
    return _hardtanh(input, inplace, min_val, max_val)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """``clamp(x, 0, 6)``"""
    return _hardtanh(input, inplace, 0.0, 6.0)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """``x`` where it is positive, else ``negative_slope * x``."""
    return _leaky_relu(input, inplace, number("leaky_relu", negative_slope))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """``x`` where it is positive, else ``alpha * (exp(x) - 1)``."""
    return _elu(input, inplace, number("elu", alpha))


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """``elu``, scaled so that it keeps a mean of 0 and a variance of 1."""
    return _scaled_elu(input, inplace, SELU_ALPHA, SELU_SCALE)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """``x`` where it is positive, else ``alpha * (exp(x / alpha) - 1)``."""
    if not alpha:
        raise RuntimeError("celu: alpha must not be 0")
    return _celu(input, inplace, number("celu", alpha))


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """``x`` where it exceeds `threshold`, else `value`."""
    if not unwrap("threshold", input).is_float:
        fill = input.masked_fill_ if inplace else input.masked_fill
        return fill(input <= int(threshold), int(value))
    return _threshold(input, inplace, number("threshold", threshold), number("threshold", value))


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 within `lambd` of zero, else ``x``."""
    return _shrink(input, False, number("hardshrink", lambd), 0.0)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """``x``, moved towards zero by up to `lambd`."""
    if (step := number("softshrink", lambd)) < 0:
        raise RuntimeError(f"softshrink: lambd must not be negative, got {lambd}")
    return _shrink(input, False, step, step)


@replayed
def tanhshrink(input: Tensor) -> Tensor:
    """``x - tanh(x)``"""
    return input - tanh(input)


@replayed
def softsign(input: Tensor) -> Tensor:
    """``x / (1 + abs(x))``"""
    unwrap("softsign", input)
    return input / (input.abs() + 1)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """``clamp(x + 3, 0, 6) / 6``"""
    return _hardsigmoid(input, inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """``x * clamp(x + 3, 0, 6) / 6``"""
    return _hardswish(input, inplace)


def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """``1 / (1 + exp(-x))``"""
    return _sigmoid(input) if out is None else into("sigmoid", out, _sigmoid(input))


def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent."""
    return _tanh(input) if out is None else into("tanh", out, _tanh(input))


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """``log(1 + exp(beta * x)) / beta``, and ``x`` where ``beta * x`` exceeds `threshold`."""
    return _softplus(input, False, number("softplus", beta), number("softplus", threshold))


def logsigmoid(input: Tensor) -> Tensor:
    """``log(sigmoid(x))``, accurate in both tails."""
    return _logsigmoid(input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """``x * sigmoid(x)``"""
    return _silu(input, inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """``x * tanh(softplus(x))``"""
    return _mish(input, inplace)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """``x`` times the normal distribution's CDF, or its "tanh" approximation."""
    if approximate not in _GELUS:
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}")
    return _GELUS[approximate](input)


@replayed
@numpy_keywords
def softmax(input: Tensor, dim: int | None = None, dtype: dtype | None = None) -> Tensor:
    """``exp(x)``, scaled so that it sums to 1 along `dim`."""
    return _softmax("softmax", input, dim, dtype)


@replayed
@numpy_keywords
def log_softmax(input: Tensor, dim: int | None = None, dtype: dtype | None = None) -> Tensor:
    """``log(softmax(x))``, without overflow or underflow."""
    input = widened(input) if mode.autocast else input
    return _softmax("log_softmax", input, dim, dtype)


def _softmax(name: str, input: Tensor, dim: int | None, dtype: dtype | None) -> Tensor:
    input = input if dtype is None else cast(input, dtype)
    array, log = unwrap(name, input), name == "log_softmax"
    if dim is None:  # PyTorch's old default, which programs still rely on
        dim = 0 if array.ndim in (0, 1, 3) else 1
    out = _core.softmax(array, dim, log)
    return record(name, out, (input, _softmax_gradient, RESULT, dim, log))


def _softmax_gradient(grad: Tensor, y: Tensor, dim: int, log: bool) -> Tensor:
    def by_grad(outer: Tensor, y: Tensor) -> Tensor:
        if log:
            return outer - (outer * exp(y)).sum(dim, keepdim=True)
        return _softmax_gradient(outer, y, dim, log)

    def by_result(outer: Tensor, grad: Tensor, y: Tensor) -> Tensor:
        if log:
            return -outer * exp(y) * grad.sum(dim, keepdim=True)
        inner = (grad * y).sum(dim, keepdim=True)
        return outer * (grad - inner) - grad * (outer * y).sum(dim, keepdim=True)

    out = _core.softmax_backward(grad._array, y._array, dim, log)
    return record("softmax", out, (grad, by_grad, y), (y, by_result, grad, y))
