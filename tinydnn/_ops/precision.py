"""The casts that ops make under autocast, and to stay within float16's range.

An op tests ``mode.autocast`` itself before it casts, which is all that it pays when autocast
is off. A cast is an ordinary op, so backward returns a gradient to its input's dtype.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tinydnn._autograd.modes import mode
from tinydnn._autograd.tape import Tensor
from tinydnn._core import dtype
from tinydnn._ops.convert import cast

Value = TypeVar("Value")
_F32, _BF16, _F16 = dtype.float32, dtype.bfloat16, dtype.float16
_CASTABLE = (_F32, _BF16, _F16)


def _recast(value: Any, new: dtype) -> Any:
    is_castable = isinstance(value, Tensor) and value._array.dtype in _CASTABLE
    return cast(value, new) if is_castable else value


def lowered(value: Value) -> Value:
    """A float32 or float16 tensor as bfloat16. Any other value as it is."""
    return _recast(value, _BF16)  # type: ignore[no-any-return]


def widened(value: Value) -> Value:
    """A tensor of 16-bit floats as float32. Any other value as it is."""
    return _recast(value, _F32)  # type: ignore[no-any-return]


def accepts(given: dtype, wanted: dtype) -> bool:
    """Whether an operand can stand in for one of `wanted`, as it is or through autocast."""
    return given is wanted or (mode.autocast and given in _CASTABLE and wanted in _CASTABLE)


def in_float16(input: object, *others: object) -> bool:
    """Whether the result is float16, whose range is too small for the steps on the way to it."""
    if not isinstance(input, Tensor) or input.dtype is not _F16:
        return False
    tensors = [each for each in others if isinstance(each, Tensor)]
    return all(each.dtype is _F16 or each.ndim == 0 < input.ndim for each in tensors)


def through_float32(op: Callable[..., Tensor], *operands: object, **settings: object) -> Tensor:
    """`op` of operands that are ``in_float16``, rounded only at the end."""
    return cast(op(*map(widened, operands), **settings), _F16)
