"""PyTorch's ways to describe a tensor in a pickle, with every argument checked.

A storage is held as a tensor of one dim.
"""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from tinydnn._autograd.tape import wrap
from tinydnn._core import Array
from tinydnn._tensor import Tensor
from tinydnn.nn.parameter import Parameter
from tinydnn.serialization._plain import count, counts, expect, set_attributes
from tinydnn.serialization._safetensors import Unreadable


def _view(storage: Any, offset: Any, shape: Any, strides: Any) -> Array:
    array: Array = expect(storage, Tensor)._array
    return array.as_strided(counts(shape), counts(strides), count(offset))


def _leaf(tensor: Tensor, requires_grad: Any, hooks: Any) -> Tensor:
    if hooks is not None and expect(hooks, OrderedDict, dict):
        raise Unreadable("holds a tensor with hooks. Remove them in PyTorch, and save it again")
    return tensor.requires_grad_() if expect(requires_grad, bool) else tensor


def tensor(
    storage: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any = False,
    hooks: Any = None,
    flags: Any = None,
) -> Tensor:
    if flags is not None and any(expect(flags, dict).values()):
        raise Unreadable(
            "holds a tensor that is negated lazily. In PyTorch, save its resolve_neg() instead"
        )
    return _leaf(wrap(_view(storage, offset, shape, strides)), requires_grad, hooks)


def parameter(data: Any, requires_grad: Any = True, hooks: Any = None, state: Any = None) -> Tensor:
    made = _leaf(Parameter(dense(data), False), requires_grad, hooks)
    return made if state is None else with_attributes(made, state)


def variable(data: Any) -> Tensor:
    return wrap(dense(data)._array)


def with_attributes(made: Tensor, state: Any) -> Tensor:
    attributes, slots = state if type(state) is tuple else (state, None)
    if slots is not None:
        raise Unreadable("holds a tensor with slots. In PyTorch, save a plain tensor instead")
    if attributes is not None:
        set_attributes(made, attributes)
    return made


def restore_old(target: Tensor, state: Any) -> None:
    """Before PyTorch 0.4, a tensor or a Variable could be made first and given its state later."""
    dense(target).requires_grad_(False)
    if len(expect(state, tuple)) == 4:
        target.data = wrap(_view(*state))
        return
    data, _, hooks, requires_grad, _ = state
    target.data = dense(data)
    _leaf(target, requires_grad, hooks)


def dense(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"expected a tensor, got {type(value).__name__}")
    if value.is_sparse:
        raise Unreadable(
            "holds a sparse tensor that is a Parameter or has attributes. In PyTorch, save its "
            "detach() instead"
        )
    return value
