"""Bases for the distributions that share their kind of parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from tinydnn._ops.activation import logsigmoid
from tinydnn._tensor import Tensor
from tinydnn._types import Size, finfo
from tinydnn.distributions import constraints
from tinydnn.distributions.categorical import Categorical
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.transformed_distribution import TransformedDistribution
from tinydnn.distributions.utils import (
    _open_uniform,
    _times_log,
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)


class LocationScale(Distribution):
    """``loc + scale * z``, for a standard variable z that a subclass describes."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    # Of z. The three functions are its log-density, its cdf and the inverse of that.
    _mean, _variance, _entropy = 0.0, 1.0, 0.0
    _log_density: Callable[[Tensor], Tensor]
    _cdf: Callable[[Tensor], Tensor]
    _icdf: Callable[[Tensor], Tensor]

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc._array.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + self._mean * self.scale if self._mean else self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._variance * self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self._icdf(_open_uniform(self._extended_shape(sample_shape)))
        return self.loc + noise.to((self.scale * 1.0).dtype) * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density((self._checked(value) - self.loc) / self.scale) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._cdf((self._checked(value) - self.loc) / self.scale)

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._icdf(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + self._entropy


class Binary(Distribution):
    """Has a chance of success, which is given as `probs` or as `logits`."""

    arg_constraints: Mapping[str, Constraint] = {
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }
    _batched = ("_param",)

    def _take(
        self, probs: Tensor | float | None, logits: Tensor | float | None, *others: Tensor | float
    ) -> list[Tensor]:
        """Keep the one that is given, and return `others` broadcast with it."""
        given = logits if probs is None else probs
        if given is None or (probs is not None and logits is not None):
            raise ValueError(f"{type(self).__name__}: give either probs or logits")
        self._param, *rest = broadcast_all(given, *others)
        self._has_logits = probs is None
        setattr(self, "logits" if self._has_logits else "probs", self._param)
        return rest

    @lazy_property
    def probs(self) -> Tensor:
        """The chance of success."""
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of the odds of success."""
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self._param.shape

    def _log_chances(self) -> tuple[Tensor, Tensor]:
        """Of success and of failure. They are finite, so that a weight of 0 removes them."""
        largest = finfo(self.logits.dtype).max
        logits = self.logits.clamp(-largest, largest)
        return logsigmoid(logits), logsigmoid(-logits)

    def _log_chance_of(self, successes: Tensor, failures: Tensor) -> Tensor:
        """Of these outcomes in one order. An impossible outcome counts only if it came up."""
        yes, no = logsigmoid(self.logits), logsigmoid(-self.logits)
        return _times_log(successes, yes) + _times_log(failures, no)


class OfCategorical(Distribution):
    """Its events are vectors with an element for each class of a Categorical."""

    arg_constraints = Categorical.arg_constraints
    _batched = ("_categorical",)

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args=False)
        shape = self._categorical.param_shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    def _validate_parameters(self) -> None:
        self._categorical._validate_parameters(type(self).__name__)

    @property
    def probs(self) -> Tensor:
        """The probability of each class."""
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        """The logarithms of `probs`."""
        return self._categorical.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self._categorical.param_shape


class Relaxed(TransformedDistribution):
    """A continuous stand-in for a discrete variable. Its base holds the parameters."""

    base_dist: Any

    def _validate_parameters(self) -> None:
        """The base has done it."""

    @property
    def temperature(self) -> Tensor:
        """How far the samples are from the discrete variable's values."""
        return cast(Tensor, self.base_dist.temperature)

    @property
    def probs(self) -> Tensor:
        """The discrete variable's probabilities."""
        return cast(Tensor, self.base_dist.probs)

    @property
    def logits(self) -> Tensor:
        """The discrete variable's logits."""
        return cast(Tensor, self.base_dist.logits)
