"""Checking the matrices that linalg's functions are given, and lining up their batches."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, cast

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.tape import Tensor
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import Function, unwrap
from tinydnn._ops.destination import into
from tinydnn._ops.precision import widened


def in_full_precision(op: Function) -> Function:
    """Under autocast, `op` gets float32 for 16-bit floats and stays in it. It also takes `out=`."""

    @functools.wraps(op)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if not mode.autocast:
            result = op(*args, **kwargs)
        else:
            before, mode.autocast = mode.autocast, False
            try:
                result = op(*map(widened, args), **{k: widened(v) for k, v in kwargs.items()})
            finally:
                mode.autocast = before
        return result if out is None else stored(f"linalg.{op.__name__}", out, result)

    return cast(Function, call)


def with_out(op: Function) -> Function:
    """`op` also takes `out=`."""

    @functools.wraps(op)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        return result if out is None else stored(f"linalg.{op.__name__}", out, result)

    return cast(Function, call)


def stored(op: str, out: Any, result: Any) -> Any:
    """Copy a tensor, or a named tuple of them, to `out`."""
    if isinstance(result, Tensor):
        return into(op, out, result)
    if not isinstance(out, (tuple, list)) or len(out) != len(result):
        raise TypeError(f"{op}: out must hold a tensor for each of the {len(result)} results")
    return type(result)(*(into(op, *pair) for pair in zip(out, result, strict=True)))


def matrices(op: str, A: Tensor, *, square: bool = False, any_dtype: bool = False) -> Array:
    """The array of a batch of matrices that LAPACK can take."""
    array = unwrap(op, A)
    shape = array.shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        wanted = "a square matrix" if square else "a matrix"
        raise RuntimeError(f"{op}: expected {wanted} or a batch of them, got shape {shape}")
    if not any_dtype and array.dtype is not dtype.float32 and array.dtype is not dtype.float64:
        raise RuntimeError(
            f"{op}: expected float32 or float64, got {array.dtype.name}; convert it with float()"
        )
    return array


def are_vectors(op: str, A: Tensor, B: Tensor) -> bool:
    """Whether the right-hand side is one vector, or a vector for each matrix."""
    shape = unwrap(op, B).shape
    return len(shape) == 1 or shape == A._array.shape[:-1]


def check_sides(op: str, A: Tensor, B: Tensor, left: bool = True) -> None:
    """Raise unless ``A @ X = B``, or ``X @ A = B`` if not `left`, is a system of equations."""
    a, b, dim = A._array, unwrap(op, B), -2 if left else -1
    if b.ndim < 2 or a.shape[dim] != b.shape[dim]:
        raise RuntimeError(
            f"{op}: for {'A @ X' if left else 'X @ A'} = B with A of shape {a.shape}, B must be a "
            f"matrix with {a.shape[dim]} {'rows' if left else 'columns'}, got shape {b.shape}"
        )
    if a.dtype is not b.dtype:
        raise RuntimeError(
            f"{op}: A is {a.dtype.name} but B is {b.dtype.name}; convert one of them with to()"
        )


def as_columns(op: str, A: Tensor, B: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """`B` with the batch dims of `A`, and the function that gives a solution the broadcast ones.

    Right-hand sides that share a matrix become more columns, so it is neither copied nor factored
    twice.
    """
    own, shape = A._array.shape[:-2], B._array.shape
    if own == shape[:-2]:
        return B, lambda X: X
    batch = _core.broadcast_shapes(op, own, shape[:-2])
    rank = len(batch)
    padded = (1,) * (rank - len(own)) + own
    shared = [i for i in range(rank) if padded[i] != batch[i]]
    kept = [i for i in range(rank) if i not in shared]
    order, columns = [*kept, rank, *shared, rank + 1], [*(batch[i] for i in shared), shape[-1]]

    def restore(X: Tensor) -> Tensor:
        X = X.reshape(*(batch[i] for i in kept), X.shape[-2], *columns)
        return X.permute([order.index(i) for i in range(rank + 2)]).contiguous()

    B = B.expand(*batch, *shape[-2:]).permute(order)
    return B.reshape(*own, shape[-2], math.prod(columns)), restore
