"""The distribution of a function of a random variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar, cast

from tinydnn._autograd.modes import no_grad
from tinydnn._ops.compare import where
from tinydnn._tensor import Tensor
from tinydnn._types import Size
from tinydnn.distributions import constraints
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.independent import Independent
from tinydnn.distributions.transforms import ComposeTransform, Transform
from tinydnn.distributions.utils import _sum_rightmost

__all__ = ["TransformedDistribution"]
Kind = TypeVar("Kind", bound="TransformedDistribution")


class TransformedDistribution(Distribution):
    """Samples of another distribution, passed through one transform or a list of them."""

    _batched = ("base_dist",)

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = (
            list(transforms)
            if isinstance(transforms, (list, tuple))
            else [cast(Transform, transforms)]
        )
        for each in self.transforms:
            if not isinstance(each, Transform):
                raise ValueError(
                    f"{type(self).__name__}: expected a Transform or a list of them, got "
                    f"{type(each).__name__}"
                )
        base, whole = base_distribution, ComposeTransform(self.transforms)
        given, taken = Size((*base.batch_shape, *base.event_shape)), whole.domain.event_dim
        if len(given) < taken:
            raise ValueError(
                f"{type(self).__name__}: the transforms act on {taken} dims, but the base "
                f"distribution's samples have the shape {tuple(given)}"
            )
        shape = whole.forward_shape(given)
        needed, events = whole.inverse_shape(shape), len(base.event_shape)
        if needed != given:  # a transform's parameters broadcast
            if needed[len(needed) - events :] != base.event_shape:
                raise ValueError(
                    f"{type(self).__name__}: the transforms would broadcast the event shape "
                    f"{tuple(base.event_shape)} to fit {tuple(needed)}; give the base that size"
                )
            base = base.expand(needed[: len(needed) - events])
        self.base_dist = Independent(base, taken - events) if taken > events else base
        rank = len(self.base_dist.batch_shape)
        super().__init__(shape[:rank], shape[rank:], validate_args)

    @property
    def has_rsample(self) -> bool:  # type: ignore[override]
        """Whether the base distribution has ``rsample``."""
        return self.base_dist.has_rsample

    @property
    def support(self) -> Constraint:
        last = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        more = len(self.event_shape) - last.event_dim
        return constraints.independent(last, more) if more > 0 else last

    def _forward(self, value: Tensor) -> Tensor:
        for transform in self.transforms:
            value = transform(value)
        return value

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():  # not detach(), whose new tensor a transform's cache would not know
            return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, events, stretches = self._checked(value), len(self.event_shape), []
        for transform in reversed(self.transforms):
            x, summed = transform.inv(y), events - transform.codomain.event_dim
            stretches.append(_sum_rightmost(transform.log_abs_det_jacobian(x, y), summed))
            y, events = x, summed + transform.domain.event_dim
        total = self.base_dist.log_prob(y)
        for stretch in stretches:
            total = total - stretch
        return total

    def _mirrored(self, probability: Tensor) -> Tensor:
        """A falling transform swaps the two tails."""
        sign = ComposeTransform(self.transforms).sign
        if isinstance(sign, Tensor):
            return where(sign > 0, probability, 1 - probability)
        return probability if sign > 0 else 1 - probability

    def cdf(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        for transform in reversed(self.transforms):
            value = transform.inv(value)
        return self._mirrored(self.base_dist.cdf(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._mirrored(value)))
