"""The base class of transforms, and the transforms that are made of others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from tinydnn._ops.creation import zeros_like
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.utils import _sum_rightmost


class Transform:
    """A function with an inverse and a Jacobian determinant.

    A subclass sets `domain`, `codomain` and `bijective`, and defines ``_call``, ``_inverse`` and
    ``log_abs_det_jacobian``. With ``cache_size=1`` the latest pair of tensors is remembered, so
    inverting the latest result is exact.
    """

    bijective = False
    domain: Constraint
    codomain: Constraint

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None
        super().__init__()  # a subclass may be a Module too

    @property
    def event_dim(self) -> int:
        """How many of the last dims it acts on together."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError(
                f"{type(self).__name__} changes the rank; use the event_dim of domain or codomain"
            )
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse, which shares the cache."""
        return _InverseTransform(self)

    @property
    def sign(self) -> Tensor | int:
        """1 where an elementwise transform rises, and -1 where it falls."""
        raise self._lacks("sign")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same transform with this size of cache."""
        if cache_size == self._cache_size:
            return self
        new = object.__new__(type(self))
        vars(new).update(
            vars(self), _cache_size=Transform(cache_size)._cache_size, _cached_x_y=(None, None)
        )
        return new

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        pair = self._cached_x_y
        if x is not pair[0]:
            self._cached_x_y = pair = x, self._call(x)
        return cast(Tensor, pair[1])

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        pair = self._cached_x_y
        if y is not pair[1]:
            self._cached_x_y = pair = self._inverse(y), y
        return cast(Tensor, pair[0])

    def _call(self, x: Tensor) -> Tensor:
        raise self._lacks("_call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise self._lacks("_inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """``log |det dy/dx|`` for each event, where `y` is the transform of `x`."""
        raise self._lacks("log_abs_det_jacobian")

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The result's shape for an input of this shape."""
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The input's shape for a result of this shape."""
        return shape

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Comparable(Transform):
    """Equal to one of its class with the same settings. Tensors count by identity, not value."""

    _settings: tuple[str, ...] = ()

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        if not type(self).__module__.startswith("tinydnn."):  # it may have more settings
            return self is other
        pairs = ((getattr(self, name), getattr(other, name)) for name in self._settings)
        return all(
            a is b if isinstance(a, Tensor) or isinstance(b, Tensor) else a == b for a, b in pairs
        )

    def __hash__(self) -> int:
        return hash(type(self))


def with_event_dim(constraint: Constraint, event_dim: int) -> Constraint:
    more = event_dim - constraint.event_dim
    return constraints.independent(constraint, more) if more else constraint


class _InverseTransform(Comparable):
    _settings = ("_inv",)

    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self._inv, self.bijective = transform, transform.bijective

    @property
    def domain(self) -> Constraint:  # type: ignore[override]
        return self._inv.codomain

    @property
    def codomain(self) -> Constraint:  # type: ignore[override]
        return self._inv.domain

    @property
    def inv(self) -> Transform:
        return self._inv

    @property
    def sign(self) -> Tensor | int:
        return self._inv.sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def _call(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"{self._inv}.inv"


class ComposeTransform(Comparable):
    """Transforms applied one after another."""

    _settings = ("parts",)

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__()
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else list(parts)
        self.bijective = all(part.bijective for part in self.parts)

    def _event_dims(self) -> tuple[int, int]:
        """Of the input and the result: the fewest that give each part the dims that it needs."""
        taken = gained = 0
        for part in self.parts:
            taken = max(taken, part.domain.event_dim - gained)
            gained += part.codomain.event_dim - part.domain.event_dim
        return taken, taken + gained

    @property
    def domain(self) -> Constraint:  # type: ignore[override]
        """The set of inputs."""
        first = self.parts[0].domain if self.parts else constraints.real
        return with_event_dim(first, self._event_dims()[0])

    @property
    def codomain(self) -> Constraint:  # type: ignore[override]
        """The set of results."""
        last = self.parts[-1].codomain if self.parts else constraints.real
        return with_event_dim(last, self._event_dims()[1])

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    @property
    def sign(self) -> Tensor | int:
        sign: Tensor | int = 1
        for part in self.parts:
            sign = sign * part.sign
        return sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        return ComposeTransform([part.with_cache(cache_size) for part in self.parts])

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        return self.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        if not self.parts:
            return zeros_like(x)
        events, terms = self._event_dims()[0], []
        for number, part in enumerate(self.parts, 1):
            result, summed = (
                y if number == len(self.parts) else part(x),
                events - part.domain.event_dim,
            )
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(x, result), summed))
            x, events = result, summed + part.codomain.event_dim
        return sum(terms[1:], terms[0])

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.parts})"


class IndependentTransform(Comparable):
    """Another transform, whose Jacobian determinant is taken over more of the last dims."""

    _settings = ("base_transform", "reinterpreted_batch_ndims")

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__()
        self.base_transform = (
            base_transform.with_cache(cache_size) if cache_size else base_transform
        )
        self.reinterpreted_batch_ndims, self.bijective = (
            reinterpreted_batch_ndims,
            base_transform.bijective,
        )
        self.domain = constraints.independent(base_transform.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(base_transform.codomain, reinterpreted_batch_ndims)

    @property
    def sign(self) -> Tensor | int:
        return self.base_transform.sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        return IndependentTransform(
            self.base_transform.with_cache(cache_size), self.reinterpreted_batch_ndims
        )

    def _call(self, x: Tensor) -> Tensor:
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(
            self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims
        )

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform}, {self.reinterpreted_batch_ndims})"
