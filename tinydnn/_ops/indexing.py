"""``tensor[key]``, read and written.

A key is taken in two steps, as PyTorch takes it. Integers, slices and None make a view; index
tensors then gather from that view or scatter into it.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinydnn import _core
from tinydnn._autograd.aliasing import begin_write, finish_write
from tinydnn._autograd.replay import replayed, warn
from tinydnn._autograd.tape import Tensor, node_of, record, record_view, wrap
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import axis_of, number, unwrap
from tinydnn._ops.convert import cast, clone
from tinydnn._ops.creation import full, zeros
from tinydnn._ops.foreign import refuse_other_library
from tinydnn._ops.from_data import as_numpy_data, tensor
from tinydnn._ops.views import permute, reshape
from tinydnn._ops.write import copy_

# What ``Array.index`` takes: Python's ints, slices of them, None and an Ellipsis.
BasicKey = Any


def _viewed(array: Array, key: BasicKey) -> Array:
    view = array.index(key)
    assert view is not None, "the key was checked"
    return view


def _view(input: Tensor, key: BasicKey) -> Tensor:
    array = input._array
    return record_view("index", _viewed(array, key), input, _unview, array.shape, key)


def _part(input: Tensor, key: BasicKey) -> Tensor:
    """The view for a parsed key, or the tensor itself if that would show all of it."""
    array = input._array
    return input if _viewed(array, key).shape == array.shape else _view(input, key)


def _unview(grad: Tensor, shape: Sequence[int], key: BasicKey) -> Tensor:
    whole = zeros(shape, dtype=grad.dtype)._array
    _core.copy_into(_viewed(whole, key), grad._array)
    return record("index", whole, (grad, _view, key))


def _arrays(indices: Sequence[Tensor | None]) -> list[Array | None]:
    return [None if index is None else index._array for index in indices]


def take(table: Tensor, *indices: Tensor | None) -> Tensor:
    """Index with integer tensors that broadcast together. Leading Nones keep their dims whole."""
    out = _core.gather(table._array, _arrays(indices), False)
    return record("index", out, (table, untake, table._array.shape, *indices))


def untake(rows: Tensor, shape: Sequence[int], *indices: Tensor | None) -> Tensor:
    """Zeros of `shape`, with `rows` added at the indices."""
    table = zeros(shape, dtype=rows.dtype)._array
    _core.scatter(table, _arrays(indices), rows._array, True)
    return record("index", table, (rows, take, *indices))


def put_(
    table: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool
) -> Tensor:
    """Write or add `values` where ``take(table, *indices)`` would read."""
    tracked = begin_write("index_put_", table, values)
    _core.scatter(table._array, _arrays(indices), values._array, accumulate)
    if tracked:
        kept = (table, None) if accumulate else (table, _without, *indices)
        finish_write(table, record("index_put", table._array, kept, (values, take, *indices)))
    return table


def _without(grad: Tensor, *indices: Tensor | None) -> Tensor:
    return put_(clone(grad), indices, zeros((), dtype=grad.dtype), False)


def true_positions(mask: Tensor) -> list[Tensor]:
    """For each dim, the indices of the elements that are not zero."""
    found = _core.nonzero(mask._array, True)
    return [wrap(found.select(0, dim)) for dim in range(found.shape[0])]


def _index_tensor(item: Any) -> Tensor:
    """A list or an array as int64 indices, or as the mask that bool and uint8 stand for."""
    values = np.asarray(as_numpy_data(item))
    if values.dtype.kind not in "biu" and (values.size or isinstance(item, np.ndarray)):
        raise IndexError(f"index: indices must be integers or bool, got {values.dtype}")
    if values.dtype == np.uint64 and values.size and values.max() >= 2**63:
        raise IndexError(f"index: {values.max()} is out of range")
    return tensor(values, dtype=dtype.bool if values.dtype in (bool, np.uint8) else dtype.int64)


def _list_items(key: list[Any]) -> Sequence[Any]:
    """As in PyTorch, a short list that holds more than numbers has an item for each dim."""
    per_dim = (Tensor, Sequence, np.ndarray, slice, type(None), type(...))
    if len(key) >= 32 or not any(type(x) is not int and isinstance(x, per_dim) for x in key):
        return (key,)
    warn(
        "index: a list of tensors, lists or slices is read as a tuple, with an item for each dim; "
        "write x[tuple(key)] for that, or x[tensor(key)] to index the first dim"
    )
    return key


def _normalised(item: Any) -> Any:
    """One item of a key as None, Ellipsis, a slice, an int, or a mask or index tensor."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, (list, tuple, range, np.ndarray, bool, np.bool_)):
        item = _index_tensor(item)
    if isinstance(item, Tensor):
        if item._array.is_float:
            raise IndexError(f"index: indices must be integers or bool, got {item.dtype.name}")
        if item.dtype in (dtype.bool, dtype.uint8):
            return cast(item, dtype.bool)
        return item if item.ndim or _core.levels_of(item._array) else int(item)
    try:
        return operator.index(item)
    except TypeError:
        refuse_other_library("index", item)
        raise IndexError(
            f"index: expected integers, slices, ..., None, lists or tensors, got {item!r}"
        ) from None


def _dims_used(item: Any) -> int:
    if isinstance(item, Tensor):
        return item.ndim if item.dtype is dtype.bool else 1
    return item is not None and item is not ...


def _parse(shape: tuple[int, ...], key: Any) -> tuple[BasicKey, dict[int, Tensor]]:
    """The key that makes the view, and each index tensor or mask under its first axis there."""
    if not isinstance(key, tuple):
        key = _list_items(key) if isinstance(key, list) else (key,)
    items = [_normalised(item) for item in key]
    spare = len(shape) - sum(map(_dims_used, items))
    if spare < 0:
        raise IndexError(f"index: too many indices ({len(shape) - spare}) for shape {shape}")
    basic: list[int | slice | None] = []
    indices: dict[int, Tensor] = {}
    dim = axis = 0  # of the tensor, and of the view
    for item in items:
        if type(item) is int:
            if not -shape[dim] <= item < shape[dim]:
                raise IndexError(f"index: {item} is out of range for dim {dim} of shape {shape}")
            basic.append(item)
            dim += 1
        elif type(item) is slice:
            start, stop, step = item.indices(shape[dim])
            if step < 0:
                raise ValueError(f"index: a slice's step must be positive, got {step}; use flip")
            basic.append(slice(start, stop, step))
            dim, axis = dim + 1, axis + 1
        elif item is ...:
            basic += [slice(None)] * spare
            dim, axis, spare = dim + spare, axis + spare, 0
        elif item is None or (item.ndim == 0 and item.dtype is dtype.bool):
            basic.append(None)
            if item is not None:
                indices[axis] = zeros(int(item), dtype=dtype.int64)
            axis += 1
        else:
            is_mask = item.dtype is dtype.bool
            if is_mask and item.shape != shape[dim : dim + item.ndim]:
                raise IndexError(
                    f"index: a mask of shape {tuple(item.shape)} does not match shape {shape} "
                    f"from dim {dim}"
                )
            used = _dims_used(item)
            basic += [slice(None)] * used
            indices[axis] = item
            dim, axis = dim + used, axis + used
    return tuple(basic), indices


def _merge_masked(view: Tensor, items: dict[int, Tensor]) -> tuple[Tensor, dict[int, Tensor]]:
    """Merge the axes under each mask where the strides allow it, so that one index does for all."""
    merged, lost = {}, 0
    for first, item in items.items():
        axis, mask = first - lost, item._array
        if mask.dtype is dtype.bool and mask.ndim > 1 and item.is_contiguous():
            shape, strides, end = view._array.shape, view._array.strides, axis + mask.ndim
            if all(strides[i - 1] == strides[i] * shape[i] for i in range(axis + 1, end)):
                view = reshape(view, (*shape[:axis], mask.numel, *shape[end:]))
                item, lost = wrap(mask.view((mask.numel,))), lost + mask.ndim - 1
        merged[axis] = item
    return view, merged


def _resolved(items: dict[int, Tensor]) -> dict[int, Tensor]:
    """The index tensor for each indexed axis."""
    indices: dict[int, Tensor] = {}
    for axis, item in items.items():
        is_mask = item._array.dtype is dtype.bool
        indices.update(enumerate(true_positions(item) if is_mask else (item,), axis))
    return indices


def _adjacent(view: Tensor, indices: dict[int, Tensor]) -> tuple[Tensor, list[Tensor | None]]:
    """The arguments for ``take``. Indexed axes that are not adjacent move to the front."""
    axes = list(indices)
    # Under vmap an integer may be a tensor without dims. Like an int, it parts no other indices.
    single = [axis for axis in axes if not indices[axis]._array.ndim]
    if 0 < len(single) < len(axes):
        order = [axis for axis in range(view.ndim) if axis not in single]
        first = next(place for place, axis in enumerate(order) if axis in indices)
        order[first:first] = single
        view = permute(view, order)
        indices = {place: indices[axis] for place, axis in enumerate(order) if axis in indices}
        axes = list(indices)
    if axes[-1] - axes[0] == len(axes) - 1:
        return view, [indices.get(axis) for axis in range(axes[-1] + 1)]
    others = [axis for axis in range(view.ndim) if axis not in indices]
    return permute(view, axes + others), list(indices.values())


def getitem(input: Tensor, key: Any) -> Tensor:
    array = input._array
    if (view := array.index(key)) is not None:
        return record_view("index", view, input, _unview, array.shape, key)
    return _gathered(input, key)


@replayed
def _gathered(input: Tensor, key: Any) -> Tensor:
    array = input._array
    basic, indices = _parse(array.shape, key)
    if not indices:
        return _view(input, basic)
    view, indices = _merge_masked(_part(input, basic), indices)
    table, picks = _adjacent(view, _resolved(indices))
    return take(table, *picks)


def setitem(input: Tensor, key: Any, value: Any) -> None:
    is_mask = isinstance(key, Tensor) and key.dtype is dtype.bool
    if is_mask and isinstance(value, (int, float)) and key.shape == input.shape[: key.ndim]:
        input.masked_fill_(key[(..., *[None] * (input.ndim - key.ndim))], value)  # and can replay
    else:
        write_at(input, key, value, False)


def write_at(input: Tensor, key: Any, value: Any, accumulate: bool) -> None:
    basic, indices = _parse(input._array.shape, key)
    view, indices = _part(input, basic), _resolved(indices)
    if isinstance(value, (list, tuple, np.ndarray)):
        if not isinstance(value, np.ndarray) and any(map(node_of, value)):
            raise TypeError("index_put_: a list would lose its tensors' gradients; stack() them")
        value = tensor(value, dtype=input.dtype)
    elif not isinstance(value, Tensor):
        value = full((), number("index_put_", value), dtype=input.dtype)
    rank = view.ndim - len(indices) + max((index.ndim for index in indices.values()), default=0)
    extra = value.ndim - rank
    if extra > 0 and set(value.shape[:extra]) == {1}:
        value = value.view(value.shape[extra:])
    if indices:
        put_(*_adjacent(view, indices), cast(value, input.dtype), accumulate)
    elif accumulate:
        view.add_(value)
    else:
        copy_(view, value)


def _at(axis: int, item: int | slice) -> BasicKey:
    return (slice(None),) * axis + (item,)


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """The view of `length` elements from `start` along `dim`."""
    array = unwrap("narrow", input)
    axis, start, length = (
        axis_of("narrow", array, dim),
        operator.index(start),
        operator.index(length),
    )
    if start < 0 and array.ndim:
        start += array.shape[axis]
    view, key = array.slice(axis, start, length, 1), _at(axis, slice(start, start + length))
    return record_view("index", view, input, _unview, array.shape, key)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The view at one index along `dim`."""
    array, index = unwrap("select", input), operator.index(index)
    view, key = array.select(dim, index), _at(dim % array.ndim, index)
    return record_view("index", view, input, _unview, array.shape, key)
