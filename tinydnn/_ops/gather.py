"""Indexing spelled as functions: gather, scatter and their kin."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tinydnn import _core
from tinydnn._autograd.aliasing import in_place
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._core import dtype
from tinydnn._ops.along import put_along_, take_along
from tinydnn._ops.arguments import axis_of, check_range, numpy_keywords, unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.creation import full, zeros
from tinydnn._ops.indexing import put_, take
from tinydnn._ops.precision import accepts
from tinydnn._types import memory_format as MemoryFormat

if TYPE_CHECKING:
    from tinydnn._ops.compare import Operand


def _as_rows(op: str, input: Tensor, dim: int, index: Tensor) -> Tensor | None:
    """The vector that `index` expands, if it picks whole rows of `input`, as in graph networks."""
    array, places = unwrap(op, input), unwrap(op, index)
    if axis_of(op, array, dim) or array.ndim < 2 or places.shape[1:] != array.shape[1:]:
        return None
    if any(places.strides[1:]) or not places.numel:
        return None
    rows = index[(slice(None), *[0] * (array.ndim - 1))]
    _check_indices(op, rows, array.shape[0], RuntimeError)
    return rows


def _check_indices(op: str, index: Tensor, size: int, error: type[Exception]) -> None:
    """Unlike ``tensor[index]``, these ops take no negative indices."""
    if unwrap(op, index).dtype not in (dtype.int64, dtype.int32):
        raise RuntimeError(f"{op}: expected int64 or int32 indices, got {index.dtype.name}")
    message = f"{op}: index {{}} is out of range for a dim of size {size}"
    check_range(index, 0, size - 1, message, error)


@replayed
@numpy_keywords
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """``out[i][j] = input[i][index[i][j]]`` for dim 1, and likewise for any dim."""
    if sparse_grad:
        raise NotImplementedError("gather: tinydnn lacks sparse_grad=True")
    if not unwrap("gather", input).ndim or not unwrap("gather", index).ndim:
        source, places = (each if each.ndim else each.view(1) for each in (input, index))
        return gather(source, dim, places).view(index.shape)
    rows = _as_rows("gather", input, dim, index)
    return take_along(input, "gather", dim, index) if rows is None else take(input, rows)


def _flat(values: Operand) -> Any:
    return values.view(-1) if isinstance(values, Tensor) else values


def _scatter(op: str, input: Tensor, dim: int, index: Tensor, src: Operand, add: bool) -> Tensor:
    if not unwrap(op, input).ndim:
        _scatter(op, input.view(1), dim, index.view(-1), _flat(src), add)
        return input
    rows = _as_rows(op, input, dim, index)
    if not isinstance(src, Tensor):
        src = full((), src, dtype=input.dtype)
    elif not accepts(src.dtype, input.dtype):
        raise RuntimeError(f"{op}: src is {src.dtype.name}, but the tensor is {input.dtype.name}")
    elif src.ndim != index.ndim or any(a > b for a, b in zip(index.shape, src.shape, strict=True)):
        raise RuntimeError(f"{op}: src {tuple(src.shape)} is smaller than {tuple(index.shape)}")
    elif src.shape != index.shape:
        src = src[tuple(map(slice, index.shape))]
    if rows is not None:
        return put_(input, (rows,), src.to(input.dtype), add)
    return put_along_(input, op, dim, index, src.to(input.dtype), add)


@replayed
@numpy_keywords
def scatter_(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    """Write `src`, or one number, where ``gather`` would read. With `reduce` "add", add it."""
    if reduce not in (None, "add"):
        raise NotImplementedError(f"scatter_: reduce must be None or 'add', got {reduce!r}")
    source = value if src is None else src
    if source is None:
        raise TypeError("scatter_: src or value is missing")
    return _scatter("scatter_", input, dim, index, source, reduce == "add")


@replayed
@numpy_keywords
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    """``scatter_`` into a copy."""
    return scatter_(
        input.clone(memory_format=MemoryFormat.contiguous_format),
        dim,
        index,
        src,
        value=value,
        reduce=reduce,
    )


@replayed
@numpy_keywords
def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Add `src` where ``gather`` would read."""
    return _scatter("scatter_add_", input, dim, index, src, True)


@replayed
@numpy_keywords
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """``scatter_add_`` into a copy."""
    return scatter_add_(input.clone(memory_format=MemoryFormat.contiguous_format), dim, index, src)


def index_vector(op: str, input: Tensor, dim: int, index: Tensor) -> tuple[int, Tensor]:
    array = unwrap(op, input)
    axis = axis_of(op, array, dim)
    if unwrap(op, index).ndim > 1:
        raise IndexError(f"{op}: the index must be a vector, got shape {tuple(index.shape)}")
    _check_indices(op, index, array.shape[axis] if array.ndim else 1, IndexError)
    return axis, index.view(-1)


@replayed
@numpy_keywords
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """A copy of the slices at `index` along `dim`."""
    axis, vector = index_vector("index_select", input, dim, index)
    if not input.ndim:
        return input.view(1)[vector].view(())
    return input[(slice(None),) * axis + (vector,)]


@replayed
@numpy_keywords
def index_add_(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """Add the slices of `source` along `dim` to those at `index`. Repeats add up."""
    axis, vector = index_vector("index_add_", input, dim, index)
    if not input.ndim:
        index_add_(input.view(1), axis, vector, _flat(source), alpha=alpha)
        return input
    expected = (*input.shape[:axis], vector.numel(), *input.shape[axis + 1 :])
    if unwrap("index_add_", source).shape != expected:
        raise RuntimeError(f"index_add_: source has shape {tuple(source.shape)}, not {expected}")
    scaled = source if alpha == 1 else source * alpha
    return put_(input, (*[None] * axis, vector), scaled, True)


@replayed
@numpy_keywords
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """``index_add_`` into a copy."""
    return index_add_(
        input.clone(memory_format=MemoryFormat.contiguous_format), dim, index, source, alpha=alpha
    )


def index_fill_(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """Fill the slices at `index` along `dim`."""
    target = input if input.ndim else input.view(1)
    place = (slice(None),) * axis_of("index_fill_", input._array, dim) + (index,)
    if isinstance(value, Tensor) and value.requires_grad and not value.ndim:
        # An index that repeats must count once in the value's gradient.
        chosen = zeros(target.shape, dtype=dtype.bool)
        chosen[place] = True
        masked_fill_(target, chosen, value)
    else:
        target[place] = value
    return input


@replayed
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`value` where the mask is True, and `input` elsewhere."""
    return _filled(input, mask, value).contiguous()


def _filled(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    kind = unwrap("masked_fill", input).dtype
    filler = value.to(kind) if isinstance(value, Tensor) else full((), value, dtype=kind)
    return where(mask, filler, input)


def masked_fill_(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """``masked_fill``, in place."""
    return _masked_fill_(input, mask, value)


_filled.__name__ = "masked_fill"  # errors name the op by it
_masked_fill_ = in_place(_filled)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where the mask is True, as a vector."""
    array, chosen = unwrap("masked_select", input), unwrap("masked_select", mask)
    if array.shape != chosen.shape:
        shape = _core.broadcast_shapes("masked_select", array.shape, chosen.shape)
        input, mask = input.expand(shape), mask.expand(shape)
    return input[mask]


@replayed
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """For each int64 class, a row of zeros with a 1 in that place."""
    if num_classes == -1:
        num_classes = int(tensor.max()) + 1
    rows = zeros(*unwrap("one_hot", tensor).shape, num_classes, dtype=dtype.int64)
    return put_along_(rows, "one_hot", -1, tensor.unsqueeze(-1), full((), 1), False)
