"""The Laplace distribution."""

from __future__ import annotations

import math

from tinydnn._ops.compare import where
from tinydnn._tensor import Tensor
from tinydnn.distributions._families import LocationScale

__all__ = ["Laplace"]


class Laplace(LocationScale):
    """Its density falls as ``exp(-|x - loc| / scale)``."""

    _variance, _entropy = 2.0, 1 + math.log(2)
    _log_density = staticmethod(lambda z: -z.abs() - math.log(2))

    # Both choose a side with `where`, since abs and sign would lose the slope at the median.
    @staticmethod
    def _cdf(z: Tensor) -> Tensor:
        tail = where(z < 0, z, -z).exp() / 2
        return where(z < 0, tail, 1 - tail)

    @staticmethod
    def _icdf(p: Tensor) -> Tensor:
        depth = (2 * where(p < 0.5, p, 1 - p)).log()
        return where(p < 0.5, depth, -depth)
