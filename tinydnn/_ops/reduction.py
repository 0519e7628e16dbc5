"""Sums, means and extremes over dims."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import RESULT, Tensor, record, wrap
from tinydnn._core import Array
from tinydnn._core import dtype as DType
from tinydnn._ops.along import untake_along
from tinydnn._ops.arguments import Dims, axis_of, dim_list, numpy_keywords, unwrap
from tinydnn._ops.arithmetic import maximum, minimum
from tinydnn._ops.compare import isnan, where
from tinydnn._ops.convert import cast
from tinydnn._ops.precision import widened

Shape = tuple[int, ...]


class ValuesIndices(NamedTuple):
    """Values chosen along a dim, and where they stood."""

    values: Tensor
    indices: Tensor


def kept_shape(shape: Shape, dims: Sequence[int]) -> Shape:
    """The shape of a reduction over `dims`, which have been checked, with ``keepdim``."""
    kept = list(shape) if dims else [1] * len(shape)
    for dim in dims if shape else ():
        kept[dim] = 1
    return tuple(kept)


def _total(name: str, input: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
    array, mean = unwrap(name, input), name == "mean"
    out = _core.sum(array, dims, bool(keepdim), mean)
    scale = out.numel / array.numel if mean and array.numel else 1.0
    # As in PyTorch, a sum's gradient is an expanded view. A mean's may be one too if it goes to a
    # product, whose rules broadcast as they multiply.
    expands = not mean or (input._node and input._node._name == "mul")
    rule = _expand if expands else _broadcast
    return record(name, out, (input, rule, array.shape, tuple(dims), scale))


def _expand(grad: Tensor, shape: Shape, dims: Sequence[int], scale: float) -> Tensor:
    if mode.enabled:
        return _broadcast(grad, shape, dims, scale)
    array = grad._array if scale == 1 else _core.mul(grad, scale)
    return wrap(array.view(kept_shape(shape, dims)).expand(shape))


def _broadcast(grad: Tensor, shape: Shape, dims: Sequence[int], scale: float) -> Tensor:
    def gather_back(outer: Tensor, reduced: Shape) -> Tensor:
        return _total("sum", outer, dims, True).view(reduced) * scale

    array = grad._array
    out = _core.broadcast(array.view(kept_shape(shape, dims)), shape, scale)
    return record("broadcast", out, (grad, gather_back, array.shape))


@replayed
@numpy_keywords
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum over `dim`, or over everything. Integers and bool sum to int64."""
    if dtype is None:
        input = widened(input) if mode.autocast else input
        return _total("sum", input, dim_list("sum", dim), keepdim)
    return cast(_total("sum", cast(input, dtype), dim_list("sum", dim), keepdim), dtype)


@replayed
@numpy_keywords
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean over `dim`, or over everything."""
    if dtype is not None:
        input = cast(input, dtype)
    elif mode.autocast:
        input = widened(input)
    return _total("mean", input, dim_list("mean", dim), keepdim)


def sum_to(input: Tensor, shape: Shape) -> Tensor:
    """Sum away the broadcasting that turned `shape` into the input's."""
    full = input._array.shape
    padded = (1,) * (len(full) - len(shape)) + shape
    dims = [axis for axis, size in enumerate(full) if size != padded[axis]]
    if len(padded) != len(full) or any(padded[axis] != 1 for axis in dims):
        raise RuntimeError(f"backward: a gradient of shape {full} does not fit shape {shape}")
    total = _total("sum", input, dims, True) if dims else input
    return total if padded == shape else total.view(shape)


def among_ties(grad: Tensor, name: str, x: Tensor, y: Tensor, dims: Sequence[int]) -> Tensor:
    """The gradient of a reduction that picked `y`, shared by the elements that equal it."""
    kept = kept_shape(x.shape, dims)
    ties = x == y.view(kept)
    if name in ("amax", "amin"):  # as in PyTorch, NaN spreads only in these
        return grad.view(kept) / ties.sum(dims, keepdim=True) * ties
    ties = ties | isnan(x)
    return where(ties, grad.view(kept) / ties.sum(dims, keepdim=True), 0)


def extreme(name: str, input: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
    out = _core.extreme(unwrap(name, input), dims, bool(keepdim), name.endswith("max"))
    return record(name, out, (input, among_ties, name, input, RESULT, tuple(dims)))


@replayed
@numpy_keywords
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest value over `dim`, or over everything. Ties share the gradient."""
    return extreme("amax", input, tuple(dim_list("amax", dim)), keepdim)


@replayed
@numpy_keywords
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest value over `dim`, or over everything. Ties share the gradient."""
    return extreme("amin", input, tuple(dim_list("amin", dim)), keepdim)


def _located(array: Array, dim: int, keepdim: bool, largest: bool) -> tuple[Array, Array]:
    values = _core.extreme(array, (dim,), bool(keepdim), largest)
    return values, _core.locate(array, values, dim)


def _to_chosen(grad: Tensor, indices: Tensor, shape: Shape, axis: int) -> Tensor:
    if not shape:
        return grad
    kept = kept_shape(shape, (axis,))
    return untake_along(grad.view(kept), "max", axis, indices.view(kept), shape)


def _choose(name: str, input: Tensor, dim: Any, keepdim: bool, other: Tensor | None) -> Any:
    if other is not None or isinstance(dim, Tensor):
        return (maximum if name == "max" else minimum)(input, dim if other is None else other)
    if dim is None:
        return extreme(name, input, (), keepdim)
    array = unwrap(name, input)
    axis = axis_of(name, array, dim)
    values, positions = _located(array, axis, keepdim, name == "max")
    indices = wrap(positions)
    return ValuesIndices(
        record(name, values, (input, _to_chosen, indices, array.shape, axis)), indices
    )


@overload
def max(input: Tensor, other: Tensor | None = None, /) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesIndices: ...
@replayed
@numpy_keywords
def max(
    input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None
) -> Any:
    """The largest element; along `dim`, ``(values, indices)``; with a tensor, ``maximum``."""
    return _choose("max", input, dim, keepdim, other)


@overload
def min(input: Tensor, other: Tensor | None = None, /) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesIndices: ...
@replayed
@numpy_keywords
def min(
    input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None
) -> Any:
    """The smallest element; along `dim`, ``(values, indices)``; with a tensor, ``minimum``."""
    return _choose("min", input, dim, keepdim, other)


def _position(name: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    array, largest = unwrap(name, input), name == "argmax"
    if dim is not None:
        return wrap(_located(array, axis_of(name, array, dim), keepdim, largest)[1])
    flat = _located(array.reshape((math.prod(array.shape),)), 0, False, largest)[1]
    return wrap(flat.view((1,) * array.ndim) if keepdim else flat)


@replayed
@numpy_keywords
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest value, along `dim` or in the flattened tensor."""
    return _position("argmax", input, dim, keepdim)


@replayed
@numpy_keywords
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest value, along `dim` or in the flattened tensor."""
    return _position("argmin", input, dim, keepdim)
