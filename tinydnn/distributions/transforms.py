"""Invertible functions, from which to build distributions and constrained parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._ops.activation import logsigmoid
from tinydnn._ops.creation import arange
from tinydnn._ops.from_data import as_tensor
from tinydnn._ops.join import cat
from tinydnn._ops.views import broadcast_shapes
from tinydnn._tensor import Tensor
from tinydnn._types import Size, finfo
from tinydnn.distributions import constraints
from tinydnn.distributions._transform import (
    Comparable,
    ComposeTransform,
    IndependentTransform,
    Transform,
    with_event_dim,
)
from tinydnn.distributions.utils import _sum_rightmost

__all__ = [
    "AbsTransform", "AffineTransform", "ComposeTransform", "ExpTransform", "IndependentTransform",
    "LowerCholeskyTransform", "PowerTransform", "ReshapeTransform", "SigmoidTransform",
    "SoftmaxTransform", "SoftplusTransform", "StickBreakingTransform", "TanhTransform", "Transform",
    "identity_transform",
]  # fmt: skip

identity_transform = ComposeTransform([])


class _Rising(Comparable):
    domain = constraints.real
    bijective = True
    sign = 1


class ExpTransform(_Rising):
    """``exp(x)``"""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Rising):
    """``sigmoid(x)``, kept strictly between 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return self._inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return self._inside(y).logit()

    @staticmethod
    def _inside(y: Tensor) -> Tensor:
        limits = finfo(y.dtype)
        return y.clamp(limits.tiny, 1 - limits.eps)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x) + logsigmoid(-x)


class TanhTransform(_Rising):
    """``tanh(x)``. It rounds to 1 from about 9 up in float32, so give it ``cache_size=1``."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (logsigmoid(2 * x) - x + math.log(2))


class SoftplusTransform(_Rising):
    """``log(1 + exp(x))``"""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return -logsigmoid(-x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x)


class AbsTransform(Comparable):
    """``abs(x)``, which is not a bijection."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class _Broadcasting(Comparable):
    """An elementwise bijection whose settings may be tensors."""

    bijective = True

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        shapes = (getattr(getattr(self, name), "shape", ()) for name in self._settings)
        return Size(broadcast_shapes(shape, *shapes))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.forward_shape(shape)


def _sign(value: Tensor | float) -> Tensor | int:
    return value.sign() if isinstance(value, Tensor) else int(value > 0) - int(value < 0)


class PowerTransform(_Broadcasting):
    """``x ** exponent``, for positive x."""

    domain = codomain = constraints.positive
    _settings = ("exponent",)

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.exponent = exponent

    @property
    def sign(self) -> Tensor | int:
        return _sign(self.exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()


class AffineTransform(_Broadcasting):
    """``loc + scale * x``. The last `event_dim` dims count as one event."""

    _settings = ("loc", "scale", "event_dim")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = with_event_dim(constraints.real, event_dim)

    @property
    def sign(self) -> Tensor | int:
        return _sign(self.scale)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale
        if not isinstance(scale, Tensor):  # in the dtype of an integer x, it would be truncated
            scale = as_tensor(float(scale), x.dtype if x.is_floating_point() else None)
        return _sum_rightmost(scale.abs().log().expand(self.forward_shape(x.shape)), self.event_dim)


class ReshapeTransform(Comparable):
    """Gives the last dims, of `in_shape`, the shape `out_shape`."""

    bijective = True
    _settings = ("in_shape", "out_shape")

    def __init__(
        self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(
                f"ReshapeTransform: {tuple(in_shape)} and {tuple(out_shape)} must hold the same "
                "number of elements"
            )
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    @staticmethod
    def _batch(shape: Sequence[int], event: Size) -> Size:
        rank = len(shape) - len(event)
        if tuple(shape[rank:]) != event:
            raise ValueError(f"ReshapeTransform: {tuple(shape)} must end in {tuple(event)}")
        return Size(shape[:rank])

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._batch(x.shape, self.in_shape))

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._batch(shape, self.in_shape) + self.out_shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._batch(shape, self.out_shape) + self.in_shape


class SoftmaxTransform(Comparable):
    """The softmax along the last dim, which is not a bijection."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class StickBreakingTransform(Comparable):
    """From n numbers to n + 1 probabilities: each number takes its share of what is left."""

    domain, codomain = constraints.real_vector, constraints.simplex
    bijective = True

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        """With these, zeros give equal probabilities."""
        return arange(x.size(-1), 0, -1, dtype=x.dtype).log()

    def _log_probs(self, x: Tensor) -> Tensor:
        odds, whole = x - self._offsets(x), x.new_zeros(*x.shape[:-1], 1)
        return cat([logsigmoid(odds), whole], -1) + cat([whole, logsigmoid(-odds).cumsum(-1)], -1)

    def _call(self, x: Tensor) -> Tensor:
        return self._log_probs(x).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        y = y.clamp(min=finfo(y.dtype).tiny)
        left = y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return y[..., :-1].log() - left.log() + self._offsets(left)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._log_probs(x).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return Size((*shape[:-1], shape[-1] - 1))


class LowerCholeskyTransform(Comparable):
    """Keeps a matrix's lower triangle, and takes the exponential of its diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()
