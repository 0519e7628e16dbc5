"""What distributions do to their parameters, under PyTorch's names."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, cast

from tinydnn._autograd.modes import enable_grad
from tinydnn._autograd.replay import replayed
from tinydnn._core import dtype as DType
from tinydnn._ops.compare import where
from tinydnn._ops.from_data import as_tensor
from tinydnn._ops.random import rand, randn
from tinydnn._ops.views import broadcast_tensors
from tinydnn._tensor import Tensor
from tinydnn._types import finfo, get_default_dtype

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]
Value = TypeVar("Value")


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype of the first floating-point tensor."""
    first = values[0] if values else None
    shape = first._array.shape if isinstance(first, Tensor) else None
    for each in values:
        if not isinstance(each, Tensor) or each._array.shape != shape:
            break
    else:
        return cast("tuple[Tensor, ...]", values)
    kinds = [each.dtype for each in values if isinstance(each, Tensor) and each._array.is_float]
    kind = kinds[0] if kinds else get_default_dtype()
    return _broadcast(*[x if isinstance(x, Tensor) else as_tensor(x, kind) for x in values])


@replayed
def _broadcast(*tensors: Tensor) -> tuple[Tensor, ...]:
    return broadcast_tensors(*tensors)


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities kept one epsilon from 0 and 1, so that their logarithms are finite."""
    eps = finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The logarithms of the probabilities, or with `is_binary` of their odds."""
    probs = clamp_probs(probs)
    return probs.logit() if is_binary else probs.log()


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """The softmax along the last dim, or with `is_binary` the sigmoid."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


class lazy_property(Generic[Value]):
    """A property that is computed once, with gradients enabled whoever asks first."""

    def __init__(self, wrapped: Callable[[Any], Value]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        with enable_grad():
            value = vars(instance)[self.wrapped.__name__] = self.wrapped(instance)
        return value


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _times_log(count: Tensor, logarithm: Tensor) -> Tensor:
    """Their product, in which 0 times -inf is 0."""
    return count * where((count == 0) & (logarithm == -math.inf), 0, logarithm)


def _standard_normal(shape: Sequence[int], dtype: DType, device: Any = None) -> Tensor:
    """Private in PyTorch too, but the truncated normals of many RL programs import it."""
    return randn(shape, dtype=dtype, device=device)


def _open_uniform(shape: Sequence[int]) -> Tensor:
    """Strictly between 0 and 1, and in float64, so that the tails are long but finite."""
    return rand(shape, dtype=DType.float64).clamp(min=2.0**-54)


def _inside_unit_interval(value: Tensor) -> Tensor:
    """What rounded to 0 or 1, where densities may be infinite, moves just inside."""
    limits = finfo(value.dtype)
    return value.clamp(limits.tiny, 1 - limits.eps / 2)
