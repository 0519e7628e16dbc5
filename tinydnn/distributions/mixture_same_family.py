"""A mixture of distributions of one class."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.views import broadcast_shapes
from tinydnn._tensor import Tensor
from tinydnn.distributions.categorical import Categorical
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.distribution import Distribution

__all__ = ["MixtureSameFamily"]


class _InEveryComponent(Constraint):
    _words = "in the support of every component"

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)


class MixtureSameFamily(Distribution):
    """A Categorical chooses among the components, which lie along their batch's last dim."""

    _batched = ("mixture_distribution", "component_distribution")

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        mixture, parts = mixture_distribution, component_distribution
        if not isinstance(mixture, Categorical) or not isinstance(parts, Distribution):
            raise ValueError(
                "MixtureSameFamily: expected a Categorical and a Distribution, got "
                f"{type(mixture).__name__} and {type(parts).__name__}"
            )
        if mixture.param_shape[-1:] != parts.batch_shape[-1:]:
            raise ValueError(
                f"MixtureSameFamily: the components' batch shape {tuple(parts.batch_shape)} must "
                f"end in the number of weights, {mixture.param_shape[-1]}"
            )
        shape = broadcast_shapes(mixture.param_shape, parts.batch_shape)
        # Each member of the batch must make a choice of its own.
        self.mixture_distribution = (
            mixture if mixture.param_shape == shape else mixture.expand(shape[:-1])
        )
        self.component_distribution = parts if parts.batch_shape == shape else parts.expand(shape)
        self._axis = -1 - len(parts.event_shape)  # of the components, in their samples
        super().__init__(shape[:-1], parts.event_shape, validate_args)

    def _average(self, values: Tensor) -> Tensor:
        probs = self.mixture_distribution.probs
        return (probs.reshape(*probs.shape, *[1] * len(self.event_shape)) * values).sum(self._axis)

    @property
    def support(self) -> Constraint:
        return _InEveryComponent(self.component_distribution.support)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._average(
            parts.variance + (parts.mean - self.mean.unsqueeze(self._axis)).square()
        )

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        choice = self.mixture_distribution.sample(sample_shape)
        index = choice.reshape(*choice.shape, *[1] * -self._axis).expand(
            *choice.shape, 1, *self.event_shape
        )
        drawn = self.component_distribution.sample(sample_shape)
        return drawn.gather(self._axis, index).squeeze(self._axis)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(self._checked(value).unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(
            self.component_distribution.cdf(self._checked(value).unsqueeze(self._axis))
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.mixture_distribution}, {self.component_distribution})"
