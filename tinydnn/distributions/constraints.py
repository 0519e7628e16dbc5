"""The sets in which parameters and samples lie."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import check_range
from tinydnn._ops.compare import where
from tinydnn._tensor import Tensor
from tinydnn._types import finfo
from tinydnn.linalg import cholesky_ex

__all__ = [
    "Constraint", "boolean", "dependent", "dependent_property", "greater_than", "greater_than_eq",
    "half_open_interval", "independent", "integer_interval", "interval", "is_dependent",
    "less_than", "lower_cholesky", "lower_triangular", "multinomial", "nonnegative",
    "nonnegative_integer", "one_hot", "positive", "positive_definite", "positive_integer", "real",
    "real_vector", "simplex", "square", "symmetric", "unit_interval",
]  # fmt: skip

_REMEDY = "; correct it, or pass validate_args=False to skip the check"


class Constraint:
    """A set of values, each of which takes up the last `event_dim` dims of a tensor."""

    is_discrete = False
    event_dim = 0
    _words = ""  # what follows "must be" in an error

    def check(self, value: Tensor) -> Tensor:
        """Whether each value lies in the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define check")

    def _require(self, value: Tensor, subject: str) -> None:
        """Raise a ValueError unless all lies in the set. Kernels do it, so replays check too."""
        value = value.detach()
        valid = self.check(value)
        message = f"{subject} must be {self._words or 'in ' + type(self).__name__}"
        if not self.event_dim:  # so that the error can show the value, unless that is infinite
            shown = where(valid, math.inf, value)
            check_range(shown, math.inf, math.inf, f"{message}, got {{}}{_REMEDY}", ValueError)
        message += f", but its tensor of shape {tuple(value.shape)} is not{_REMEDY}"
        check_range(valid, 1, 1, message, ValueError)

    def __repr__(self) -> str:
        fields = (f"{name}={value}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__.lstrip('_')}({', '.join(fields)})"


class _Dependent(Constraint):
    """Stands for a set that depends on other values, and so cannot be checked."""

    def __init__(self, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, **traits: Any) -> _Dependent:
        return _Dependent(**{**vars(self), **traits})

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint cannot be checked; ask an instance for its own")


class _DependentProperty(property, _Dependent):
    """A property that, on the class, is a dependent constraint."""

    def __init__(self, fn: Callable[[Any], Any] | None = None, **traits: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **traits)

    def __call__(self, fn: Callable[[Any], Any]) -> _DependentProperty:  # type: ignore[override]
        return _DependentProperty(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


def is_dependent(constraint: object) -> bool:
    """Whether the constraint only stands for one that depends on other values."""
    return isinstance(constraint, _Dependent)


class _IndependentConstraint(Constraint):
    """Another constraint, with more of the last dims counted as one value."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"{self} needs {self.event_dim} dims, got {value.ndim}")
        valid, dims = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        return valid.flatten(-dims).all(-1) if dims else valid

    def _require(self, value: Tensor, subject: str) -> None:
        self.base_constraint._require(value, subject)

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


class _Range(Constraint):
    """The numbers between two bounds, which may be tensors."""

    lower_bound: Tensor | float = -math.inf
    upper_bound: Tensor | float = math.inf
    _brackets = "[]"

    def check(self, value: Tensor) -> Tensor:
        low, high = self.lower_bound, self.upper_bound
        above = value > low if self._brackets[0] == "(" else value >= low
        valid = above & (value < high if self._brackets[1] == ")" else value <= high)
        return valid & (value % 1 == 0) if self.is_discrete else valid

    @functools.cached_property
    def _words(self) -> str:  # type: ignore[override]
        low, high = (
            name if isinstance(bound, Tensor) else str(bound)
            for name, bound in (("low", self.lower_bound), ("high", self.upper_bound))
        )
        words = f"in {self._brackets[0]}{low}, {high}{self._brackets[1]}"
        plain = {"in (0.0, inf]": "positive", "in [-inf, inf]": "a number"}
        return f"an integer {words}" if self.is_discrete else plain.get(words, words)

    @functools.cached_property
    def _closed(self) -> tuple[float, float] | None:
        """Inclusive bounds for one range check, unless a dtype might round them."""
        low, high = self.lower_bound, self.upper_bound
        if isinstance(low, Tensor) or isinstance(high, Tensor):
            return None
        exact = all(math.isinf(x) or (x % 1 == 0 and abs(x) <= 256) for x in (low, high))
        if not (exact or self.is_discrete):
            return None
        return (
            math.nextafter(low, math.inf) if self._brackets[0] == "(" else low,
            math.nextafter(high, -math.inf) if self._brackets[1] == ")" else high,
        )

    def _require(self, value: Tensor, subject: str) -> None:
        if self._closed is None or (self.is_discrete and value._array.is_float):
            return super()._require(value, subject)
        low, high = self._closed
        message = f"{subject} must be {self._words}, got {{}}{_REMEDY}"
        check_range(value, low, high, message, ValueError)


class _Real(_Range):
    """Anything but NaN."""


class _Boolean(_Range):
    """0 and 1."""

    lower_bound, upper_bound, is_discrete = 0, 1, True

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


class _GreaterThanEq(_Range):
    """The numbers from a bound up."""

    def __init__(self, lower_bound: Tensor | float) -> None:
        self.lower_bound = lower_bound


class _GreaterThan(_GreaterThanEq):
    """The numbers above a bound."""

    _brackets = "(]"


class _IntegerGreaterThan(_GreaterThanEq):
    """The whole numbers from a bound up."""

    is_discrete = True


class _LessThan(_Range):
    """The numbers below a bound."""

    _brackets = "[)"

    def __init__(self, upper_bound: Tensor | float) -> None:
        self.upper_bound = upper_bound


class _Interval(_Range):
    """The numbers from one bound to another, with both."""

    def __init__(self, lower_bound: Tensor | float, upper_bound: Tensor | float) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound


class _HalfOpenInterval(_Interval):
    """The numbers from one bound to another, without the upper one."""

    _brackets = "[)"


class _IntegerInterval(_Interval):
    """The whole numbers from one bound to another, with both."""

    is_discrete = True


class _Simplex(Constraint):
    event_dim, _words = 1, "vectors that are not negative and sum to 1"

    def check(self, value: Tensor) -> Tensor:
        slack = max(1e-6, 2 * finfo(value.dtype).eps) if value.is_floating_point() else 1e-6
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < slack)


class _OneHot(Constraint):
    is_discrete, event_dim, _words = True, 1, "one-hot vectors"

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Multinomial(Constraint):
    """Vectors of counts whose sum is at most a bound."""

    is_discrete, event_dim, _words = True, 1, "counts whose sum is at most total_count"

    def __init__(self, upper_bound: Tensor | int) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _Square(Constraint):
    event_dim, _words = 2, "square"

    def check(self, value: Tensor) -> Tensor:
        is_square = value.size(-1) == value.size(-2)
        return value.new_full(value.shape[:-2], is_square, dtype=DType.bool)


class _Symmetric(_Square):
    _words = "symmetric"

    def check(self, value: Tensor) -> Tensor:
        if value.size(-1) != value.size(-2):
            return super().check(value)
        return value.isclose(value.mT, atol=1e-6).flatten(-2).all(-1)


class _PositiveDefinite(_Symmetric):
    _words = "symmetric and positive definite"

    def check(self, value: Tensor) -> Tensor:
        valid = super().check(value)
        if value.size(-1) != value.size(-2):
            return valid
        return valid & (cholesky_ex(value.detach())[1] == 0)


class _LowerTriangular(Constraint):
    event_dim, _words = 2, "lower triangular"

    def check(self, value: Tensor) -> Tensor:
        return (value == value.tril()).flatten(-2).all(-1)


class _LowerCholesky(_LowerTriangular):
    _words = "lower triangular with a positive diagonal"

    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


dependent, dependent_property, independent = (
    _Dependent(),
    _DependentProperty,
    _IndependentConstraint,
)
greater_than, greater_than_eq, less_than = _GreaterThan, _GreaterThanEq, _LessThan
interval, half_open_interval, integer_interval = _Interval, _HalfOpenInterval, _IntegerInterval
real, positive, nonnegative = _Real(), _GreaterThan(0.0), _GreaterThanEq(0.0)
real_vector, unit_interval, boolean = independent(real, 1), _Interval(0.0, 1.0), _Boolean()
nonnegative_integer, positive_integer = _IntegerGreaterThan(0), _IntegerGreaterThan(1)
simplex, one_hot, multinomial = _Simplex(), _OneHot(), _Multinomial
square, symmetric, positive_definite = _Square(), _Symmetric(), _PositiveDefinite()
lower_triangular, lower_cholesky = _LowerTriangular(), _LowerCholesky()
