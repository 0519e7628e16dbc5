"""Dropout."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor, wrap
from tinydnn._core import Distribution, dtype
from tinydnn._ops.arguments import python_scalar, unwrap
from tinydnn._ops.random import draw


def check_probability(op: str, p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: the probability must be between 0 and 1, got {p}")
    return p


def _drop(op: str, input: Tensor, p: float, training: bool, inplace: bool, shared: int) -> Tensor:
    """One draw serves all of the last `shared` dims."""
    array = unwrap(op, input)
    if not check_probability(op, p) or not training:
        return input
    shape: Sequence[int] = array.shape[: max(array.ndim - shared, 0)] + (1,) * shared
    precise = dtype.float64 if array.dtype is dtype.float64 else dtype.float32
    mask = draw(None, Distribution.uniform, shape, precise)
    if not shared and array.is_dense():  # laid out like the input, so that both are read in order
        mask = mask.as_strided(shape, array.strides, 0)
    # The draws follow the strides, so the order in which the input is stored does not matter.
    out = _core.empty_like(array, precise) if not shared and array.is_reordered() else mask
    factors = wrap(_core.keep(mask, p, 1 / (1 - python_scalar(p)) if p < 1 else 0, out))
    return input.mul_(factors) if inplace else (input * factors).to(array.dtype)


@replayed
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p`, and scale the rest by 1 / (1 - p)."""
    return _drop("dropout", input, p, training, inplace, 0)


@replayed
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """``dropout`` of whole channels of (batch, channels, length)."""
    return _drop("dropout1d", input, p, training, inplace, 1)


@replayed
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """``dropout`` of whole channels of (batch, channels, height, width)."""
    return _drop(
        "dropout2d", input, p, training, inplace, max(unwrap("dropout2d", input).ndim - 2, 0)
    )
