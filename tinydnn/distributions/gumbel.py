"""The Gumbel distribution."""

from __future__ import annotations

import math

from tinydnn.distributions._families import LocationScale

__all__ = ["Gumbel"]
_EULER = 0.5772156649015329


class Gumbel(LocationScale):
    """The distribution of a maximum, whose cdf is ``exp(-exp(-(x - loc) / scale))``."""

    _mean, _variance, _entropy = _EULER, math.pi**2 / 6, 1 + _EULER
    _log_density = staticmethod(lambda z: -z - (-z).exp())
    _cdf = staticmethod(lambda z: (-(-z).exp()).exp())
    _icdf = staticmethod(lambda p: -(-p.log()).log())
