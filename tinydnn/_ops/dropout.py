"""Dropout."""

from __future__ import annotations

import math

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor, record, wrap
from tinydnn._core import Distribution
from tinydnn._ops.activation import SELU_ALPHA, SELU_SCALE
from tinydnn._ops.arguments import python_scalar, unwrap
from tinydnn._ops.random import draw
from tinydnn._ops.statistics import precise


def check_probability(op: str, p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: the probability must be between 0 and 1, got {p}")
    return p


def draw_key() -> Tensor:
    """What determines one mask."""
    return wrap(draw(None, Distribution.integer, (), bound=2**63 - 1))


def masked(input: Tensor, key: Tensor, p: float, shared: int = 0) -> Tensor:
    """Dropout with the mask that `key` determines. One draw serves the last `shared` dims."""
    dropped = _core.dropout(input._array, key._array, p, shared)
    return record("dropout", dropped, (input, masked, key, p, shared))


def _drop(op: str, input: Tensor, p: float, training: bool, inplace: bool, shared: int) -> Tensor:
    array = unwrap(op, input)
    if not check_probability(op, p) or not training:
        return input
    real = input if array.is_float or inplace else input.float()
    dropped = masked(real, draw_key(), python_scalar(p), shared)
    if inplace:
        return input.copy_(dropped)
    return dropped if real is input else dropped.to(array.dtype)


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


@replayed
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """``dropout`` of whole channels of (batch, channels, depth, height, width)."""
    rank = unwrap("dropout3d", input).ndim
    return _drop("dropout3d", input, p, training, inplace, max(rank - 1 - (rank == 5), 0))


def _alpha(op: str, input: Tensor, p: float, training: bool, inplace: bool, shared: int) -> Tensor:
    if not check_probability(op, p) or not training:
        return input
    # Dropout about selu's lowest value, and then the scale that restores the variance.
    lowest = -SELU_ALPHA * SELU_SCALE
    kept = _drop(op, precise(op, input) - lowest, p, True, False, shared)
    result = (kept + lowest) * math.sqrt((1 - p) / (1 + p * lowest**2))
    return input.copy_(result) if inplace else result.to(input.dtype)


@replayed
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """The dropout that suits ``selu``: it keeps a mean of 0 and a variance of 1."""
    return _alpha("alpha_dropout", input, p, training, inplace, 0)


@replayed
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """``alpha_dropout`` of whole channels (dim 1)."""
    op = "feature_alpha_dropout"
    return _alpha(op, input, p, training, inplace, max(unwrap(op, input).ndim - 2, 0))
