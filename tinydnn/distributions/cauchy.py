"""The Cauchy distribution."""

from __future__ import annotations

import math

from tinydnn.distributions._families import LocationScale

__all__ = ["Cauchy"]


class Cauchy(LocationScale):
    """Half of its samples lie within `scale` of `loc`. It has no mean."""

    _mean, _variance, _entropy = math.nan, math.inf, math.log(4 * math.pi)
    _log_density = staticmethod(lambda z: -z.square().log1p() - math.log(math.pi))
    _cdf = staticmethod(lambda z: z.atan() / math.pi + 0.5)
    _icdf = staticmethod(lambda p: ((p - 0.5) * math.pi).tan())
