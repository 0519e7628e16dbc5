"""The multivariate normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._ops.creation import eye
from tinydnn._ops.random import randn
from tinydnn._ops.views import broadcast_shapes
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.utils import lazy_property
from tinydnn.linalg import cholesky, solve_triangular

__all__ = ["MultivariateNormal"]


def _solve(factor: Tensor, vectors: Tensor) -> Tensor:
    """``inverse(factor) @ vector`` for each vector. One factor serves all in a single solve."""
    vectors = vectors.to(factor.dtype)
    if factor.ndim > 2:
        return solve_triangular(factor, vectors.unsqueeze(-1), upper=False).squeeze(-1)
    columns = vectors.reshape(-1, vectors.size(-1)).mT
    return solve_triangular(factor, columns, upper=False).mT.reshape(vectors.shape)


def _inverse(factor: Tensor) -> Tensor:
    return solve_triangular(factor, eye(factor.size(-1), dtype=factor.dtype), upper=False)


class MultivariateNormal(Distribution):
    """Normal vectors around `loc`.

    Give their covariance, its inverse, or its lower Cholesky factor, which is the fastest.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        forms = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = [(name, matrix) for name, matrix in forms.items() if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"MultivariateNormal: give exactly one of {', '.join(forms)}")
        name, matrix = given[0]
        if (
            not loc.ndim
            or matrix.ndim < 2
            or loc.size(-1) not in (1, matrix.size(-1))
            or matrix.size(-1) != matrix.size(-2)
        ):
            raise ValueError(
                f"MultivariateNormal: loc and {name} must have the shapes (..., n) and "
                f"(..., n, n), got {tuple(loc.shape)} and {tuple(matrix.shape)}"
            )
        batch, size = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2]), matrix.size(-1)
        self.loc = loc.expand(*batch, size)
        # The matrix is checked and factored before it is broadcast, so only once.
        setattr(self, name, matrix)
        super().__init__(batch, (size,), validate_args)
        setattr(self, name, matrix.expand(*batch, size, size))
        if name == "precision_matrix":
            # Reversed, the precision's factor is the transposed inverse of the covariance's.
            self._factor = _inverse(cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)
        else:
            self._factor = matrix if name == "scale_tril" else cholesky(matrix)

    def _for_each(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, *matrix.shape[-2:])

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._for_each(self._factor)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self._for_each(self._factor @ self._factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = _inverse(self._factor)
        return self._for_each(inverse.mT @ inverse)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self.loc.shape)

    def _log_scale(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self._factor.dtype)
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        squares = _solve(self._factor, self._checked(value) - self.loc).square().sum(-1)
        return (squares + self.event_shape[0] * math.log(math.tau)) / -2 - self._log_scale()

    def entropy(self) -> Tensor:
        standard = self.event_shape[0] * (1 + math.log(math.tau)) / 2
        return (self._log_scale() + standard).expand(self.batch_shape)
