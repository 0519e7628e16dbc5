"""Checking and unwrapping what callers pass to ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from tinydnn import _core
from tinydnn._autograd.replay import standing_for
from tinydnn._autograd.tape import Tensor
from tinydnn._numpy import array_from_numpy
from tinydnn._ops.foreign import refuse_other_library
from tinydnn._types import check_strided, integers, sizes

if TYPE_CHECKING:
    from tinydnn._core import Array

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")
Dims = int | Sequence[int] | None


class OperandError(TypeError):
    """A value that is neither a tensor nor a number. Operators turn it into NotImplemented."""


def unwrap(op: str, value: Tensor) -> Array:
    try:
        return value._array
    except AttributeError:
        refuse_other_library(op, value)
        raise OperandError(f"{op}: expected a tensor, got {type(value).__name__}") from None


def number(op: str, value: object) -> float:
    """A Python number, from one of those, a NumPy scalar or a tensor of one element."""
    if isinstance(value, float):
        return value
    if isinstance(value, (np.generic, Tensor)):
        value = value.item()
    if not isinstance(value, (int, float)):
        refuse_other_library(op, value)
        raise OperandError(f"{op}: expected a tensor or a number, got {type(value).__name__}")
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise OverflowError(f"{op}: {value} does not fit in int64")
    return value


def python_scalar(value: Value) -> Value:
    """A NumPy scalar as Python's. In its own type ``1 - p`` would round and ``-p`` could wrap."""
    return cast(Value, value.item()) if isinstance(value, np.generic) else value


def operand(op: str, value: object) -> Array | float:
    if isinstance(value, Tensor):
        return value._array
    if isinstance(value, np.ndarray):
        return array_from_numpy(op, value.copy())
    return number(op, value)


# Elementwise kernels take tensors and numbers as they are, and ask here about anything else.
_core.set_operand_reader(operand)


_ERROR_TYPES: dict[type[Exception], _core.ErrorType] = {
    error: _core.ErrorType[error.__name__] for error in (RuntimeError, IndexError, ValueError)
}


def check_range(
    input: Tensor, low: float, high: float, message: str, error: type[Exception] = RuntimeError
) -> None:
    """Raise unless all is in [low, high]. It is a kernel, so a replay makes the check too.

    The first value outside takes the place of "{}" in the message.
    """
    _core.check_range(input._array, low, high, _ERROR_TYPES[error], message)


def dim_list(op: str, dim: Dims) -> Sequence[int]:
    """One dim, several or None as a sequence, which is empty for None."""
    return () if dim is None else (dim,) if type(dim) is int else sizes(op, (dim,))


def axis_of(op: str, array: Array, dim: int) -> int:
    if type(dim) is int and 0 <= dim < array.ndim:
        return dim
    return _core.wrap_dim(op, integers(op, (dim,))[0], array.ndim)


def common_shape(op: str, a: Sequence[int], b: Sequence[int]) -> tuple[int, ...]:
    """What two shapes broadcast to. It is a function so that export can intercept it."""
    return _core.broadcast_shapes(op, a, b)


def tensor_list(given: tuple[Any, ...]) -> Sequence[Tensor]:
    """The tensors of a call that takes them either one by one or as one sequence."""
    return given[0] if len(given) == 1 and isinstance(given[0], (tuple, list)) else given


def numpy_keywords(op: Function) -> Function:
    """Let `op` take NumPy's ``axis=`` and ``keepdims=``, as PyTorch's ops do."""

    @functools.wraps(op)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            return op(*args)
        if "axis" in kwargs and "dim" not in kwargs:
            kwargs["dim"] = kwargs.pop("axis")
        if "keepdims" in kwargs and "keepdim" not in kwargs:
            kwargs["keepdim"] = kwargs.pop("keepdims")
        return op(*args, **kwargs)

    return cast(Function, call)


def layout_keywords(op: Function) -> Function:
    """Let a factory take ``layout=strided`` and ``pin_memory=``, as PyTorch's do."""

    def call(*args: Any, layout: Any = None, pin_memory: bool = False, **kwargs: Any) -> Any:
        if layout is not None:
            check_strided(op.__name__, layout)
        return op(*args, **kwargs)

    return standing_for(op, call)
