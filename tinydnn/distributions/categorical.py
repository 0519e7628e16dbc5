"""The distribution of a choice among indices."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from tinydnn._autograd.replay import replayed
from tinydnn._ops.arguments import check_range
from tinydnn._ops.creation import arange
from tinydnn._ops.views import broadcast_tensors
from tinydnn._tensor import Tensor
from tinydnn._types import Size
from tinydnn.distributions import constraints
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.utils import probs_to_logits

__all__ = ["Categorical"]
_NO_CHANCE = -1000  # its exponential is 0 in every dtype


@replayed
def _from_probs(weights: Tensor) -> tuple[Tensor, Tensor]:
    probs = weights / weights.sum(-1, keepdim=True)
    return probs, probs_to_logits(probs)


@replayed
def _from_logits(logits: Tensor) -> tuple[Tensor, Tensor]:
    return logits.softmax(-1), logits.log_softmax(-1)


@replayed
def _draw(probs: Tensor, *sample_shape: int) -> Tensor:
    rows = probs.detach().reshape(-1, probs.size(-1))
    drawn = rows.multinomial(math.prod(sample_shape), replacement=True)
    return drawn.T.reshape((*sample_shape, *probs.shape[:-1]))


@replayed
def _pick(logits: Tensor, value: Tensor) -> Tensor:
    index = value.long().unsqueeze(-1)
    if index.shape[:-1] != logits.shape[:-1]:
        logits, index = broadcast_tensors(logits, index)
    return logits.gather(-1, index[..., :1]).squeeze(-1)


@replayed
def _entropy(probs: Tensor, logits: Tensor) -> Tensor:
    # A mask's huge logit would make the gradient NaN. That of a weight of 0 is clamped, and stays.
    return -(probs * logits.masked_fill(logits < _NO_CHANCE, 0)).sum(-1)


_indices = functools.lru_cache(64)(lambda count: constraints.integer_interval(0, count - 1))


class _Parameter:
    """`logits` or `probs`. Changing the one that was given, as to mask actions, updates both."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, owner: Any, kind: type | None = None) -> Tensor:
        if owner is None:
            return self  # type: ignore[return-value]
        state: dict[str, Any] = vars(owner)
        if (source := owner._source) and source != self._name:
            given = state[source]
            if given._array.version != owner._version:
                owner._version = given._array.version
                state[self._name] = (
                    given.softmax(-1) if source == "logits" else probs_to_logits(given)
                )
        return state[self._name]  # type: ignore[no-any-return]

    def __set__(self, owner: Any, value: Tensor) -> None:
        vars(owner)[self._name], owner._version = value, -1
        if owner._source != self._name:
            owner._source = None


class Categorical(Distribution):
    """A choice of index along the last dim, by weights or by their logarithms."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    _source: str | None = None  # "probs" or "logits", while the other is derived from it
    _version = -1  # of the source, when the other was derived
    probs, logits = _Parameter("probs"), _Parameter("logits")

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = logits if probs is None else probs
        if given is None or (probs is not None and logits is not None):
            raise ValueError("Categorical: give either probs or logits")
        if not given.ndim:
            raise ValueError("Categorical: got a scalar; give a weight for each class")
        self.probs, self.logits = _from_logits(given) if probs is None else _from_probs(given)
        super().__init__(given._array.shape[:-1], (), validate_args)
        self._source = "logits" if probs is None else "probs"
        self._version = vars(self)[self._source]._array.version

    def _validate_parameters(self, owner: str = "") -> None:
        # They were just normalized, and a bad logit has made them NaN.
        message = (
            f"{owner or type(self).__name__}: got a probability of {{}}; give weights that are not "
            "negative and have a positive sum, or logits whose largest is finite"
        )
        check_range(self.probs, 0, math.inf, message, ValueError)
        if self.arg_constraints is not Categorical.arg_constraints:  # a subclass has its own
            super()._validate_parameters()

    @property
    def batch_shape(self) -> Size:
        return Size(self.probs._array.shape[:-1])  # old pickles hold no shape

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self.probs.shape

    @property
    def _num_events(self) -> int:
        return self.probs._array.shape[-1]

    @property
    def support(self) -> Constraint:
        return _indices(self._num_events)

    @property
    def mean(self) -> Tensor:
        """NaN, since the classes have no order."""
        return self.probs.new_full(self.batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        """NaN, since the classes have no order."""
        return self.probs.new_full(self.batch_shape, math.nan)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return _draw(self.probs, *sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _pick(self.logits, self._checked(value))

    def entropy(self) -> Tensor:
        return _entropy(self.probs, self.logits)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(arange(self._num_events), expand)
