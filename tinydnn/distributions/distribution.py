"""The base class of distributions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from tinydnn._core import dtype as DType
from tinydnn._ops.from_data import as_tensor
from tinydnn._ops.views import broadcast_shapes
from tinydnn._tensor import Tensor
from tinydnn._types import Size
from tinydnn.distributions import constraints
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.utils import lazy_property

__all__ = ["Distribution"]
Kind = TypeVar("Kind", bound="Distribution")


class Distribution:
    """A batch of probability distributions.

    A sample has the shape ``sample_shape + batch_shape + event_shape``, and ``log_prob`` gives one
    number for each event. With `validate_args`, parameters and values outside their constraints
    raise a ValueError.
    """

    has_rsample = False
    has_enumerate_support = False
    _validate_args = __debug__
    _batch_shape = _event_shape = Size()
    # The tensors and distributions that `expand` expands, besides those in arg_constraints.
    _batched: tuple[str, ...] = ()

    def __init__(
        self,
        batch_shape: Sequence[int] = Size(),
        event_shape: Sequence[int] = Size(),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turn validation on or off, for all distributions that were not given `validate_args`."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: expected True or False, got {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape of the batch of distributions."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one distribution."""
        return self._event_shape

    @property
    def arg_constraints(self) -> Mapping[str, Constraint]:
        """The constraint on each parameter, by name."""
        return {}

    @property
    def support(self) -> Constraint:
        """The set in which samples lie."""
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        """The mean."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Samples that carry no gradient."""
        return self.rsample(sample_shape).detach()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Samples through which gradients reach the parameters, where `has_rsample` is true."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        """``sample((n,))``"""
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or the probability of `value`."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample up to `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of ``cdf``."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All possible values along dim 0. Without `expand`, the batch's dims have size 1."""
        raise self._lacks("enumerate_support")

    def expand(self: Kind, batch_shape: Sequence[int], _instance: Kind | None = None) -> Kind:
        """The same distribution with a larger batch, without a copy of its parameters."""
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("tinydnn."))
        if ours is Distribution:
            raise self._lacks("expand")
        new, batch_shape = self._get_checked_instance(ours, _instance), Size(batch_shape)
        if broadcast_shapes(self.batch_shape, batch_shape) != batch_shape:
            raise RuntimeError(
                f"{type(self).__name__}: cannot expand the batch shape {tuple(self.batch_shape)} "
                f"to {tuple(batch_shape)}; only dims of size 1 and new first dims can grow"
            )
        batched, rank = (*self.arg_constraints, *self._batched), len(self.batch_shape)
        for name, part in vars(self).items():
            if name in batched and isinstance(part, (Tensor, Distribution)):
                shape = part.shape if isinstance(part, Tensor) else part.batch_shape
                vars(new).setdefault(name, part.expand(batch_shape + shape[rank:]))
            elif not isinstance(getattr(type(self), name, None), lazy_property):
                vars(new).setdefault(name, part)
        new._batch_shape = batch_shape
        return new

    def _get_checked_instance(self: Kind, cls: type, _instance: Kind | None = None) -> Kind:
        """An empty instance for `expand` to fill, unless a subclass may hold more than `cls`."""
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise NotImplementedError(
                f"{type(self).__name__} has an __init__ of its own, so it must define expand too"
            )
        return object.__new__(type(self))

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self._event_shape))

    def _enumerated(self, values: Tensor, expand: bool) -> Tensor:
        """A list of events, in the shape that `enumerate_support` returns."""
        values = values.view(len(values), *[1] * len(self.batch_shape), *self.event_shape)
        return values.expand(self._extended_shape((len(values),))) if expand else values

    def _is_pending(self, name: str) -> bool:
        """Whether it is a lazy property that nothing has asked for."""
        return name not in vars(self) and isinstance(getattr(type(self), name, None), lazy_property)

    def _validate_parameters(self) -> None:
        for name, constraint in self.arg_constraints.items():
            if not self._is_pending(name) and not constraints.is_dependent(constraint):
                value = getattr(self, name)
                value = value if isinstance(value, Tensor) else as_tensor(value)
                constraint._require(value, f"{type(self).__name__}: {name}")

    def _checked(self, value: Tensor) -> Tensor:
        """The argument of ``log_prob`` or ``cdf``, validated. A number becomes a tensor."""
        if not isinstance(value, Tensor):
            given, value = value, as_tensor(value)
            if value.is_floating_point():
                value = as_tensor(given, self._dtype())
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _dtype(self) -> DType | None:
        """Of the first floating-point parameter."""
        for part in vars(self).values():
            if isinstance(part, Distribution):
                return part._dtype()
            if isinstance(part, Tensor) and part.is_floating_point():
                return part.dtype
        return None

    def _validate_sample(self, value: Tensor) -> None:
        name = type(self).__name__
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: the value must be a tensor, got {type(value).__name__}")
        shape, event = value._array.shape, self._event_shape
        whole = (*self.batch_shape, *event)
        if shape != whole and (
            shape[len(shape) - len(event) :] != event
            or any(
                a != b and 1 not in (a, b) for a, b in zip(shape[::-1], whole[::-1], strict=False)
            )
        ):
            raise ValueError(
                f"{name}: a value of shape {shape} must end in the event shape {tuple(event)}, and "
                f"before that broadcast with the batch shape {tuple(self.batch_shape)}"
            )
        try:
            support = self.support
        except NotImplementedError:
            return
        support._require(value, f"{name}: the value")

    def __repr__(self) -> str:
        names = [name for name in self.arg_constraints if not self._is_pending(name)]
        shown = [(name, getattr(self, name, None)) for name in names]
        fields = (
            f"{name}: {x.shape if isinstance(x, Tensor) and x.numel() != 1 else x}"
            for name, x in shown
        )
        return f"{type(self).__name__}({', '.join(fields)})"
