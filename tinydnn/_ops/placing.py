"""Less common ways to read and write at indices, built on ``gather``, ``scatter`` and indexing."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import RESULT, Tensor, record
from tinydnn._core import dtype as DType
from tinydnn._ops import gather, indexing
from tinydnn._ops.arguments import (
    axis_of,
    check_range,
    common_shape,
    layout_keywords,
    numpy_keywords,
    unwrap,
)
from tinydnn._ops.compare import where
from tinydnn._ops.creation import ones, zeros_like
from tinydnn._ops.join import stack
from tinydnn._ops.precision import accepts, in_float16, through_float32
from tinydnn._ops.promotion import promote_types
from tinydnn._types import Device, as_dtype, check_device
from tinydnn._types import memory_format as MemoryFormat

if TYPE_CHECKING:
    from tinydnn._ops.compare import Operand


def _matched(op: str, input: Tensor, source: Tensor) -> Tensor:
    """`source` in the dtype of `input`, from which only autocast may have made it differ."""
    if not accepts(unwrap(op, source).dtype, unwrap(op, input).dtype):
        raise RuntimeError(f"{op}: the source is {source.dtype.name}, not {input.dtype.name}")
    return source.to(input.dtype)


@replayed
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements of the flattened tensor at `index`."""
    if unwrap("take", index).dtype is not DType.int64:
        raise RuntimeError(f"take: expected int64 indices, got {index.dtype.name}")
    return indexing.take(input.reshape(-1), index)


@replayed
@numpy_keywords
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """``gather``, with the other dims broadcast. Without `dim`, both are flattened."""
    array, places = unwrap("take_along_dim", input), unwrap("take_along_dim", indices)
    if dim is None:
        return take(input, indices.reshape(-1))
    if array.ndim != places.ndim:
        raise RuntimeError(
            f"take_along_dim: shapes {array.shape} and {places.shape} differ in rank"
        )
    axis = axis_of("take_along_dim", array, dim)
    flat = ((*each.shape[:axis], 1, *each.shape[axis + 1 :]) for each in (array, places))
    shape = list(common_shape("take_along_dim", *flat))
    shape[axis] = -1
    indices = where(indices < 0, indices + array.shape[axis], indices)
    return gather.gather(input.expand(shape), axis, indices.expand(shape))


def index_put_(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """``input[indices] = values``. With `accumulate` they are added, and repeats add up."""
    values = _matched("index_put_", input, values)
    if not isinstance(indices, (tuple, list)):
        raise TypeError(f"index_put_: expected a tuple of tensors, got {type(indices).__name__}")
    indexing.write_at(input, tuple(indices), values, bool(accumulate))
    return input


@replayed
def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """``index_put_`` into a copy."""
    return index_put_(input.clone(), indices, values, accumulate)


@replayed
def index_copy_(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Copy the slices of `source` along `dim` to those at `index`."""
    source = _matched("index_copy_", input, source)
    axis, vector = gather.index_vector("index_copy_", input, dim, index)
    target, source = (each if each.ndim else each.view(1) for each in (input, source))
    expected = (*input.shape[:axis], vector.numel(), *input.shape[axis + 1 :])
    if source.shape != expected:
        raise RuntimeError(f"index_copy_: source has shape {tuple(source.shape)}, not {expected}")
    indexing.put_(target, (*[None] * axis, vector), source, False)
    return input


@replayed
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """``index_copy_`` into a copy."""
    if mode.autocast and accepts(source.dtype, input.dtype):  # as in PyTorch, the wider one wins
        input = input.to(promote_types(input.dtype, source.dtype))
    return index_copy_(
        input.clone(memory_format=MemoryFormat.contiguous_format), dim, index, source
    )


@replayed
def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """``index_fill_`` into a copy."""
    return gather.index_fill_(input.clone(), dim, index, value)


@replayed
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """`input`, with the elements of `source`, one after another, where the mask is True."""
    source = _matched("masked_scatter", input, source)
    if unwrap("masked_scatter", mask).dtype is not DType.bool:
        raise RuntimeError(f"masked_scatter: the mask must be a bool tensor, got {mask.dtype.name}")
    shape = _core.broadcast_shapes("masked_scatter", input.shape, mask.shape)
    counts, size = mask.expand(shape).reshape(-1).cumsum(0), source.numel()
    message = f"masked_scatter: the mask takes {{}} elements, but the source has {size}"
    check_range(counts[-1:], 0, size, message)
    places = counts.sub_(1).view(shape)
    chosen = indexing.take(source.reshape(-1), places) if size else source.sum(dtype=source.dtype)
    return where(mask, chosen, input).contiguous()


@replayed
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """``scatter``, taking the "sum", "mean", "amax" or "amin" of what arrives at one place."""
    src = _matched("scatter_reduce", input, src)
    if reduce not in ("sum", "mean", "amax", "amin"):
        raise NotImplementedError(
            f"scatter_reduce: reduce must be 'sum', 'mean', 'amax' or 'amin', got {reduce!r}"
        )
    if not input.ndim:
        input, index, src = (each.view(-1) for each in (input, index, src))
        return scatter_reduce(input, dim, index, src, reduce, include_self=include_self).view(())
    if reduce in ("amax", "amin"):
        if src.ndim != index.ndim or any(map(operator.gt, index.shape, src.shape)):
            raise RuntimeError(
                f"scatter_reduce: src {tuple(src.shape)} is smaller than {tuple(index.shape)}"
            )
        src = src[tuple(map(slice, index.shape))]
        return _scatter_extreme(input, dim, index, src, reduce == "amax", include_self)
    if reduce == "mean" and in_float16(input):
        operands = input, dim, index, src, reduce
        return through_float32(scatter_reduce, *operands, include_self=include_self)
    start = input if include_self else gather.scatter(input, dim, index, 0)
    total = gather.scatter_add(start, dim, index, src)
    if reduce == "sum":
        return total
    counts = zeros_like(total, dtype=DType.int64).add_(int(include_self))
    counts = gather.scatter_add_(counts, dim, index, counts.new_ones(()).expand(index.shape))
    rounding = None if total._array.is_float else "floor"
    return total.div(counts.clamp_(min=1), rounding_mode=rounding).to(input.dtype)


def _scatter_extreme(
    input: Tensor, dim: int, index: Tensor, src: Tensor, largest: bool, include_self: bool
) -> Tensor:
    """Of several writes to one place the last stays, so they are sorted to end with the extreme."""
    own, values = input.detach(), src.detach()
    order = (values if largest else -values if values._array.is_float else ~values).argsort(dim)
    result = gather.scatter(own, dim, index.gather(dim, order), values.gather(dim, order))
    if include_self:
        result = result.maximum(own) if largest else result.minimum(own)
    saved = (own, values, RESULT, dim, index, include_self)
    return record(
        "scatter_reduce",
        result._array,
        (input, _among_winners, False, *saved),
        (src, _among_winners, True, *saved),
    )


def _among_winners(
    grad: Tensor,
    for_src: bool,
    own: Tensor,
    values: Tensor,
    result: Tensor,
    dim: int,
    index: Tensor,
    include_self: bool,
) -> Tensor:
    """The elements that equal the extreme at a place share its gradient."""
    wins = values == result.detach().gather(dim, index)
    if include_self:
        stays = own == result
    else:
        stays = gather.scatter_(ones(own.shape, dtype=DType.bool), dim, index, False)
    share = grad / gather.scatter_add_(stays.to(grad.dtype), dim, index, wins.to(grad.dtype))
    return share.gather(dim, index) * wins if for_src else share * stays


def fill_diagonal_(input: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    """Fill the main diagonal. With `wrap`, it starts again after a gap in a tall matrix."""
    shape = unwrap("fill_diagonal_", input).shape
    if len(shape) < 2 or (len(shape) > 2 and len(set(shape)) > 1):
        raise RuntimeError(f"fill_diagonal_: expected a matrix or equal sizes, got shape {shape}")
    for start in range(0, shape[0], shape[1] + 1) if wrap else (0,):
        diagonal = input[start:]
        while diagonal.ndim > 1:
            diagonal = diagonal.diagonal()
        diagonal.fill_(fill_value)
    return input


def _indices_of(mask: Tensor, dtype: DType | None, device: Device) -> Tensor:
    check_device(device)
    return stack(indexing.true_positions(mask)).to(as_dtype(dtype, DType.int64))


@layout_keywords
def tril_indices(
    row: int, col: int, offset: int = 0, *, dtype: DType | None = None, device: Device = None
) -> Tensor:
    """The rows and the columns of the elements that ``tril`` keeps."""
    return _indices_of(ones(row, col, dtype=DType.bool).tril(offset), dtype, device)


@layout_keywords
def triu_indices(
    row: int, col: int, offset: int = 0, *, dtype: DType | None = None, device: Device = None
) -> Tensor:
    """The rows and the columns of the elements that ``triu`` keeps."""
    return _indices_of(ones(row, col, dtype=DType.bool).triu(offset), dtype, device)
