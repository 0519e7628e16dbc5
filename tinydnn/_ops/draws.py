"""Filling a tensor from the less common distributions, by transforming uniform or normal draws."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.generators import Generator
from tinydnn._ops.random import rand, randn
from tinydnn._ops.write import copy_

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def _check(op: str, input: Tensor, name: str, value: float) -> None:
    if not unwrap(op, input).is_float:
        raise RuntimeError(f"{op}: expected a floating-point tensor, got {input.dtype.name}")
    if not value > 0:
        raise RuntimeError(f"{op}: {name} must be positive, got {value}")


def _uniform(input: Tensor, generator: Generator | None) -> Tensor:
    """Strictly between 0 and 1, and in float64, so that the tails are long but finite."""
    return rand(input.shape, generator=generator, dtype=DType.float64).clamp_(min=2.0**-54)


def exponential_(input: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with exponential random numbers whose mean is ``1 / lambd``."""
    _check("exponential_", input, "lambd", lambd)
    return copy_(input, _uniform(input, generator).log_().div_(-lambd))


def geometric_(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill with the number of trials up to the first success, whose probability is `p`."""
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_: p must be between 0 and 1, got {p}")
    return copy_(input, _uniform(input, generator).log_().div_(math.log1p(-p)).ceil_())


def cauchy_(
    input: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with Cauchy random numbers, half of which lie within `sigma` of `median`."""
    _check("cauchy_", input, "sigma", sigma)
    angles = _uniform(input, generator).sub_(0.5).mul_(math.pi)
    return copy_(input, angles.tan_().mul_(sigma).add_(median))


def log_normal_(
    input: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    """Fill with random numbers whose logarithms are normal, with this `mean` and `std`."""
    _check("log_normal_", input, "std", std)
    logs = randn(input.shape, generator=generator, dtype=DType.float64).mul_(std).add_(mean)
    return copy_(input, logs.exp_())
