"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._ops.arguments import check_range
from tinydnn._ops.creation import as_tensor
from tinydnn._ops.random import randn
from tinydnn._ops.views import broadcast_tensors
from tinydnn._tensor import Tensor
from tinydnn._types import Size, get_default_dtype

__all__ = ["Normal"]

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal:
    """A normal distribution for each element of `loc` and `scale`, which broadcast."""

    def __init__(self, loc: Tensor | float, scale: Tensor | float) -> None:
        kinds = [each.dtype for each in (loc, scale) if isinstance(each, Tensor)]
        kind = kinds[0] if kinds else get_default_dtype()
        self.loc, self.scale = broadcast_tensors(
            *(each if isinstance(each, Tensor) else as_tensor(each, kind) for each in (loc, scale))
        )
        message = "Normal: scale must be positive, got {}"
        check_range(self.scale, math.ulp(0), math.inf, message, ValueError)

    @property
    def batch_shape(self) -> Size:
        """The shape of one sample."""
        return self.loc.shape

    @property
    def mean(self) -> Tensor:
        """`loc`"""
        return self.loc

    @property
    def stddev(self) -> Tensor:
        """`scale`"""
        return self.scale

    @property
    def variance(self) -> Tensor:
        """The square of `scale`."""
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Samples through which gradients reach `loc` and `scale`."""
        noise = randn((*sample_shape, *self.batch_shape), dtype=self.loc.dtype)
        return self.loc + noise * self.scale

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Samples that carry no gradient."""
        return self.rsample(sample_shape).detach()

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at `value`."""
        return ((value - self.loc) / self.scale).square() / -2 - self.scale.log() - _LOG_ROOT_TAU

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return self.scale.log() + (0.5 + _LOG_ROOT_TAU)
