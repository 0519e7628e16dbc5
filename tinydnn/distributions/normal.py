"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._autograd.replay import replayed
from tinydnn._ops.random import randn
from tinydnn._tensor import Tensor
from tinydnn._types import Size
from tinydnn.distributions._families import LocationScale

__all__ = ["Normal"]
_LOG_ROOT_TAU = math.log(math.tau) / 2


@replayed
def _draw(loc: Tensor, scale: Tensor, *sample_shape: int) -> Tensor:
    return loc + randn((*sample_shape, *loc.shape), dtype=loc.dtype) * scale


@replayed
def _log_prob(value: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    return ((value - loc) / scale).square() / -2 - scale.log() - _LOG_ROOT_TAU


class Normal(LocationScale):
    """A normal distribution for each element of `loc` and `scale`, which broadcast."""

    _entropy = 0.5 + _LOG_ROOT_TAU
    _cdf = staticmethod(lambda z: (1 + (z / math.sqrt(2)).erf()) / 2)
    _icdf = staticmethod(lambda p: (2 * p - 1).erfinv() * math.sqrt(2))

    @property
    def batch_shape(self) -> Size:
        return self.loc.shape  # programs assign to loc, and old pickles hold no shape

    @property
    def stddev(self) -> Tensor:
        return self.scale

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return _draw(self.loc, self.scale, *sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _log_prob(self._checked(value), self.loc, self.scale)
