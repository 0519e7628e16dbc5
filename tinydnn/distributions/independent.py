"""A batch of distributions as one distribution."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.utils import _sum_rightmost

__all__ = ["Independent"]


class Independent(Distribution):
    """Counts the last dims of another distribution's batch as part of its event."""

    _batched = ("base_dist",)

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch = base_distribution.batch_shape
        if not 0 <= reinterpreted_batch_ndims <= len(batch):
            raise ValueError(
                f"Independent: reinterpreted_batch_ndims must be from 0 to {len(batch)} for the "
                f"batch shape {tuple(batch)}, got {reinterpreted_batch_ndims}"
            )
        self.base_dist, self.reinterpreted_batch_ndims = (
            base_distribution,
            reinterpreted_batch_ndims,
        )
        self.has_rsample = base_distribution.has_rsample
        self.has_enumerate_support = (
            base_distribution.has_enumerate_support and not reinterpreted_batch_ndims
        )
        kept = len(batch) - reinterpreted_batch_ndims
        super().__init__(
            batch[:kept], (*batch[kept:], *base_distribution.event_shape), validate_args
        )

    @property
    def support(self) -> Constraint:
        base, dims = self.base_dist.support, self.reinterpreted_batch_ndims
        return constraints.independent(base, dims) if dims else base

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise self._lacks("enumerate_support")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
