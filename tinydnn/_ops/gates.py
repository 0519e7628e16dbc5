"""Activations that take a second tensor, work along a dim, or draw random numbers."""

from __future__ import annotations

from tinydnn import _core
from tinydnn._autograd.aliasing import in_place
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor, record
from tinydnn._core import dtype as DType
from tinydnn._ops.activation import leaky_relu, softmax
from tinydnn._ops.arguments import axis_of, unwrap
from tinydnn._ops.creation import zeros_like
from tinydnn._ops.precision import lowered
from tinydnn._ops.random import rand
from tinydnn._ops.statistics import precise
from tinydnn._types import finfo


def _leak(value: Tensor, x: Tensor, slope: Tensor | float) -> Tensor:
    """`value` where `x` is positive, else ``value * slope``."""
    out = _core.leak(value, x, slope)
    return record("prelu", out, (value, _leak, x, slope), (slope, _slope_gradient, value, x))


def _slope_gradient(grad: Tensor, value: Tensor, x: Tensor) -> Tensor:
    return grad * value.masked_fill(x > 0, 0)


@replayed
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """``leaky_relu`` with a learned slope: one for all, or one for each channel (dim 1)."""
    if mode.autocast:
        input, weight = lowered(input), lowered(weight)
    x, w = unwrap("prelu", input), unwrap("prelu", weight)
    if w.ndim > 1 or w.numel not in (1, *x.shape[1:2]):
        raise RuntimeError(
            f"prelu: a weight of shape {w.shape} is not one slope, nor one for each channel of "
            f"shape {x.shape}"
        )
    if x.dtype is not w.dtype:
        raise RuntimeError(f"prelu: the input is {x.dtype.name}, but the weight is {w.dtype.name}")
    slope = weight.reshape(() if w.numel == 1 else (-1, *[1] * (x.ndim - 2)))
    out = _core.leak(input, input, slope)
    return record("prelu", out, (input, _leak, input, slope), (slope, _by_negatives, input))


def _by_negatives(grad: Tensor, x: Tensor) -> Tensor:
    return x.clamp(max=0).mul_(grad)


@replayed
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """``leaky_relu`` with random slopes in training, and their mean otherwise."""
    if lower > upper:
        raise RuntimeError(f"rrelu: lower {lower} exceeds upper {upper}")
    if not training:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    if inplace:
        return in_place(rrelu, "rrelu")(input, lower, upper, True)
    slopes = input.new_empty(unwrap("rrelu", input).shape).uniform_(lower, upper)
    return _leak(input, input, slopes)


def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    """``rrelu`` in place."""
    return rrelu(input, lower, upper, training, True)


@replayed
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    x = unwrap("glu", input)
    if not x.ndim or (size := x.shape[axis_of("glu", x, dim)]) % 2:
        raise RuntimeError(f"glu: dim {dim} of shape {x.shape} does not have two halves")
    values, gates = input.split([size // 2] * 2, dim)
    return values * gates.sigmoid()


@replayed
def softmin(input: Tensor, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    """``softmax(-x)``"""
    unwrap("softmin", input)
    return softmax(-input, dim, dtype)


@replayed
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A sample of the Gumbel-softmax distribution at the temperature `tau`.

    With `hard` it is one-hot, but has the soft sample's gradient. As in PyTorch, `eps` is unused.
    """
    x = precise("gumbel_softmax", logits)
    waits = rand(x.shape, dtype=x.dtype).clamp_(min=finfo(x.dtype).tiny).log_().neg_()
    soft = softmax((x - waits.log_()) / tau, dim).to(logits.dtype)
    if not hard:
        return soft
    chosen = zeros_like(soft).scatter_(dim, soft.argmax(dim, keepdim=True), 1)
    return record("gumbel_softmax", chosen._array, (soft, None))
