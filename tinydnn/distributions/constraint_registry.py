"""Transforms from unconstrained numbers into a constraint's set."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tinydnn.distributions import constraints
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StickBreakingTransform,
    Transform,
    identity_transform,
)

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Called with a constraint, it returns a transform into that set."""

    def __init__(self) -> None:
        self._registry: dict[type, Factory] = {}

    def register(
        self, constraint: Constraint | type[Constraint], factory: Factory | None = None
    ) -> Any:
        """Say which function makes the transform for a class of constraints. Also a decorator."""
        if factory is None:
            return functools.partial(self.register, constraint)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, Constraint):
            raise TypeError(f"register: expected a Constraint or its class, got {kind.__name__}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(
                f"there is no transform to {type(constraint).__name__.lstrip('_')}; add one with "
                "biject_to.register or transform_to.register"
            )
        return self._registry[type(constraint)](constraint)


def _above(constraint: Any) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(constraint.lower_bound, 1)])


def _below(constraint: Any) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(constraint.upper_bound, -1)])


def _between(constraint: Any) -> Transform:
    if constraint is constraints.unit_interval:
        return SigmoidTransform()
    low, high = constraint.lower_bound, constraint.upper_bound
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _registry(simplex: type[Transform]) -> ConstraintRegistry:
    new = ConstraintRegistry()
    new.register(constraints.real, lambda _: identity_transform)
    new.register(constraints.greater_than, _above)
    new.register(constraints.greater_than_eq, _above)
    new.register(constraints.less_than, _below)
    new.register(constraints.interval, _between)
    new.register(constraints.half_open_interval, _between)
    new.register(constraints.simplex, lambda _: simplex())
    new.register(
        constraints.independent,
        lambda c: IndependentTransform(new(c.base_constraint), c.reinterpreted_batch_ndims),
    )
    return new


# The first gives bijections, which have Jacobians. The second gives what is best to optimize.
biject_to, transform_to = _registry(StickBreakingTransform), _registry(SoftmaxTransform)
transform_to.register(constraints.lower_cholesky, lambda _: LowerCholeskyTransform())
