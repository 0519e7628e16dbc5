"""Draws whose rejection loops run natively, in float64, from a random key for each element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.tape import RESULT, record, wrap
from tinydnn._core import dtype as DType
from tinydnn._ops.random import rand

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def log_gamma_draw(concentration: Tensor, shape: Sequence[int]) -> Tensor:
    """Logarithms of gamma variates of rate 1. The gradient holds each one's quantile fixed."""
    a = concentration.double()
    drawn = _core.log_gamma_draw(a, rand(shape, dtype=DType.float64))
    return record("log_gamma_draw", drawn, (a, lambda grad, a, y: grad * _slope(a, y), a, RESULT))


def _slope(a: Tensor, drawn: Tensor) -> Tensor:
    """An op of its own, so that the rule above can still be differentiated by its `grad`."""
    slope = _core.log_gamma_draw_slope(a, drawn)
    return record("log_gamma_draw_slope", slope, (a, _no_second_derivative))


def _no_second_derivative(grad: Tensor) -> Tensor:
    raise NotImplementedError(
        "rsample: tinydnn lacks the second derivative of a Gamma, Chi2, Beta, Dirichlet or "
        "StudentT sample by its concentration or df; detach that parameter, or use sample()"
    )


def poisson_draw(rate: Tensor, shape: Sequence[int]) -> Tensor:
    """Poisson counts."""
    return wrap(_core.poisson_draw(rate.detach().double(), rand(shape, dtype=DType.float64)))


def binomial_draw(count: Tensor, probs: Tensor, shape: Sequence[int]) -> Tensor:
    """Numbers of successes in `count` trials."""
    keys = rand(shape, dtype=DType.float64)
    return wrap(_core.binomial_draw(count.detach().double(), probs.detach().double(), keys))
