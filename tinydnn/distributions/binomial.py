"""The binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.creation import arange
from tinydnn._ops.samplers import binomial_draw
from tinydnn._tensor import Tensor
from tinydnn._types import finfo
from tinydnn.distributions import constraints
from tinydnn.distributions._families import Binary
from tinydnn.distributions.constraints import Constraint

__all__ = ["Binomial"]


class Binomial(Binary):
    """The number of successes in `total_count` trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **Binary.arg_constraints}
    has_enumerate_support = True

    def __init__(
        self,
        total_count: Tensor | int = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (count,) = self._take(probs, logits, total_count)
        self.total_count = count.to(self._param.dtype)
        self._count = None if isinstance(total_count, Tensor) else int(total_count)
        super().__init__(self.param_shape, (), validate_args)

    @property
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self._param.double().sigmoid() if self._has_logits else self.probs
        drawn = binomial_draw(self.total_count, probs, self._extended_shape(sample_shape))
        return drawn.to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        n, k = self.total_count, self._checked(value)
        k = k if k.is_floating_point() else k.to(n.dtype)
        ways = (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()
        return ways + self._log_chance_of(k, n - k)

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(False))
        return -(logs.exp() * logs.clamp(min=finfo(logs.dtype).min)).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self._count is None:
            raise NotImplementedError(
                "Binomial: the size of the support would depend on the values in total_count; for "
                "enumerate_support and entropy, give total_count as an int"
            )
        return self._enumerated(arange(self._count + 1, dtype=self._param.dtype), expand)
