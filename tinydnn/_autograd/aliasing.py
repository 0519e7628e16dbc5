"""Keeping the tape true when tensors share memory and one of them is written.

A view remembers its base. A write through a view becomes an op on the base, and a view whose base
has a new node rebuilds its own from where it lies within the base.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, NamedTuple, ParamSpec

from tinydnn import _core
from tinydnn._autograd.forward_mode import forward_mode
from tinydnn._autograd.modes import TANGENTS_ONLY, enable_grad, mode
from tinydnn._autograd.tape import Node, node_of, record

if TYPE_CHECKING:
    from tinydnn._core import Array
    from tinydnn._tensor import Tensor

Arguments = ParamSpec("Arguments")
_UNTRACKED = "this view was made under no_grad() or by a custom Function"


def refresh_view(view: Tensor) -> None:
    """The tape calls this when it finds that a view's base has a new node."""
    base = view._base
    assert base is not None
    if view._follows_base and base._node and base._array.shares_storage(view._array):
        with enable_grad():
            fresh = record("view", view._array, (base, _unwindow, _Window.of(view, base)))
        _replace_node(view, fresh._node)
    elif not view._follows_base and base.grad_fn:
        if not mode.enabled:
            return
        raise RuntimeError(f"{_UNTRACKED}, and its base has since been written; clone() it")
    view._base_node = base._node


def begin_write(name: str, target: Tensor, *sources: object) -> bool:
    """Check that `target` may be written, and tell whether the write belongs on the tape."""
    is_view = target._base is not None
    base = target if target._base is None else target._base
    if base.is_sparse:
        raise NotImplementedError(f"{name}: not defined for sparse tensors; use to_dense()")
    if run := forward_mode.run:
        run.keep_saved(target._array)
        if mode.recording == TANGENTS_ONLY:
            _core.refuse_replay()  # a fingerprint does not tell a storage's age
            if _core.storage_id(target._array) < run.first_storage:
                return False  # state from outside, such as a running average, has no tangent
            if base._node and not base._node._tangents_only:
                raise RuntimeError(
                    f"{name}: in forward mode, no_grad() cannot hide a write to a tensor that "
                    "requires grad; use an op that is not in place"
                )
    if not mode.enabled or not target._array.is_float:
        return False
    if base._node and base._node._is_leaf:
        raise RuntimeError(
            f"{name}: {'a view of ' if is_view else ''}a leaf tensor that requires grad cannot be "
            "used in an in-place operation; change it under no_grad()"
        )
    tracked = bool(base._node) or any(node_of(source) for source in sources)
    if tracked and is_view and not target._follows_base:
        raise RuntimeError(f"{name}: {_UNTRACKED}, so it cannot be written; clone() it")
    return tracked


def finish_write(target: Tensor, value: Tensor) -> None:
    """Make the tape say that `target` now holds `value`."""
    base = target._base
    if base is None or not base._array.shares_storage(target._array):
        return _replace_node(target, value._node)
    window = _Window.of(target, base)
    written = record("write", base._array, (base, _erase, window), (value, _window, window))
    _replace_node(base, written._node)


def store(target: Tensor, result: Tensor) -> None:
    """Copy an op's result over `target`. It is a function so that export can intercept it."""
    _core.copy_into(target._array, result._array)


def in_place(
    op: Callable[Concatenate[Tensor, Arguments], Tensor], op_name: str = ""
) -> Callable[Concatenate[Tensor, Arguments], Tensor]:
    """The in-place form of an op whose result has its first argument's shape."""
    name = (op_name or op.__name__) + "_"

    @functools.wraps(op, assigned=())
    def method(input: Tensor, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Tensor:
        tracked = begin_write(name, input, *args, *kwargs.values())
        start = Node._made()
        result = op(input, *args, **kwargs)
        array, new = input._array, result._array
        if (
            new.shape != array.shape
            or (new.is_float and not array.is_float)
            or (array.dtype is _core.dtype.bool and new.dtype is not array.dtype)
        ):
            raise RuntimeError(
                f"{name}: a {new.dtype.name} result of shape {new.shape} does not fit in place "
                f"into a {array.dtype.name} tensor of shape {array.shape}"
            )
        if tracked:
            _keep_old_values(result._node, array, start)
        store(input, result)
        if tracked:
            finish_write(input, record(name, array, (result, None)))
        return input

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"``{name[:-1]}``, in place."
    return method


def _keep_old_values(node: Node | None, array: Array, start: int) -> None:
    """Give the nodes made since `start` copies of whatever they saved of `array`'s storage."""
    if node is None or node._order < start:
        return
    node._copy_saved(array)
    for earlier in node._inputs():
        _keep_old_values(earlier, array, start)


def _replace_node(tensor: Tensor, node: Node | None) -> None:
    old, tensor._node = tensor._node, node
    if old and node and old._sink:  # retain_grad follows the tensor to its new value
        node._sink, old._sink = old._sink, None


class _Window(NamedTuple):
    """Where a view lies within its base."""

    base_shape: tuple[int, ...]
    base_strides: tuple[int, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(view: Tensor, base: Tensor) -> _Window:
        inner, outer = view._array, base._array
        offset = inner.offset - outer.offset
        return _Window(outer.shape, outer.strides, inner.shape, inner.strides, offset)

    def extent(self) -> int:
        axes = zip(self.base_shape, self.base_strides, strict=True)
        return 1 + sum(max(size - 1, 0) * stride for size, stride in axes)

    def may_overlap(self) -> bool:
        """Other than by a stride of 0. Only ``unfold`` and ``as_strided`` make views that do."""
        span = 0
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and 0 < stride <= span:
                return True
            span += (size - 1) * stride
        return False

    def lay_out(self, values: Array) -> tuple[Array, Array]:
        """A copy of `values` with the strides of the base, and the window into it."""
        whole = _core.empty((self.extent(),), values.dtype)
        whole = whole.as_strided(self.base_shape, self.base_strides, 0)
        _core.copy_into(whole, values)
        return whole, whole.as_strided(self.shape, self.strides, self.offset)


def _window(values: Tensor, window: _Window) -> Tensor:
    array = values._array
    if (array.shape, array.strides) == (window.base_shape, window.base_strides):
        inside = array.as_strided(window.shape, window.strides, window.offset)
        inside = _core.copy(inside, array.dtype)
    else:
        inside = window.lay_out(array)[1]
    return record("view", inside, (values, _unwindow, window))


def _unwindow(values: Tensor, window: _Window) -> Tensor:
    """Zeros like the base, with `values` added inside the window."""
    array = values._array
    zero = _core.empty((), array.dtype)
    _core.fill(zero, 0)
    whole, inside = window.lay_out(zero)
    if window.may_overlap():
        extent = window.extent()
        addresses = _core.iota(extent).as_strided(window.shape, window.strides, window.offset)
        _core.fill(memory := whole.as_strided((extent,), (1,), 0), 0)
        _core.scatter(memory, [addresses], array, True)
        return record("view", whole, (values, _window, window))
    repeated = [
        axis for axis, size in enumerate(window.shape) if size > 1 and not inside.strides[axis]
    ]
    if repeated:
        array = _core.sum(array, repeated, True, False)
    _core.copy_into(inside.as_strided(array.shape, inside.strides, 0), array)
    return record("view", whole, (values, _window, window))


def _erase(values: Tensor, window: _Window) -> Tensor:
    whole, inside = window.lay_out(values._array)
    _core.fill(inside, 0)
    return record("write", whole, (values, _erase, window))
