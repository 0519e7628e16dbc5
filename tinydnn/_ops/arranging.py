"""Less common ways to join, cut and turn tensors, most of them NumPy's."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import axis_of, numpy_keywords, tensor_list, unwrap
from tinydnn._ops.creation import zeros
from tinydnn._ops.from_data import tensor
from tinydnn._ops.join import cat, stack
from tinydnn._ops.promotion import promote_types
from tinydnn._ops.rearrange import diag, flip, hstack, meshgrid


def _each(op: str, given: tuple[Any, ...], change: Callable[[Tensor], Tensor]) -> Any:
    for each in tensor_list(given):
        unwrap(op, each)
    results = tuple(map(change, tensor_list(given)))
    return results[0] if len(given) == 1 and isinstance(given[0], Tensor) else results


def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least one dim: a scalar becomes a vector."""
    return _each("atleast_1d", tensors, lambda x: x if x.ndim else x[None])


def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least two dims: a scalar or a vector becomes a row."""
    return _each("atleast_2d", tensors, lambda x: x if x.ndim > 1 else atleast_1d(x)[None])


def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least three dims: smaller ones become a matrix with a last dim of 1."""
    return _each("atleast_3d", tensors, lambda x: x if x.ndim > 2 else atleast_2d(x)[..., None])


@replayed
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dim 1, taking vectors as columns."""
    return hstack([x if unwrap("column_stack", x).ndim > 1 else x.view(-1, 1) for x in tensors])


@replayed
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dim 2, after ``atleast_3d``."""
    return cat(atleast_3d(tensors), 2)


@replayed
@numpy_keywords
def tensor_split(
    input: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: int = 0
) -> tuple[Tensor, ...]:
    """Cut into so many views of nearly one size, or at the listed indices."""
    axis, size = axis_of("tensor_split", unwrap("tensor_split", input), dim), input.size(dim)
    cuts = indices_or_sections
    cuts = cuts.tolist() if isinstance(cuts, Tensor) else cuts
    if isinstance(cuts, Sequence):
        pairs = itertools.pairwise([0, *cuts, size])
        return tuple(input[(slice(None),) * axis + (slice(*pair),)] for pair in pairs)
    if (count := operator.index(cuts)) < 1:
        raise RuntimeError(f"tensor_split: sections must be at least 1, got {count}")
    return input.split([size // count + (i < size % count) for i in range(count)], axis)


def _even_split(op: str, input: Tensor, cuts: int | Sequence[int], dim: int) -> tuple[Tensor, ...]:
    if isinstance(cuts, int) and (not cuts or input.size(dim) % cuts):
        raise RuntimeError(f"{op}: {cuts} does not divide dim {dim} of shape {tuple(input.shape)}")
    return tensor_split(input, cuts, dim)


def hsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """``tensor_split`` across the columns, or along a vector. Sections must be equal."""
    return _even_split("hsplit", input, indices_or_sections, int(input.ndim > 1))


def vsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """``tensor_split`` across the rows. Sections must be equal."""
    return _even_split("vsplit", input, indices_or_sections, 0)


def fliplr(input: Tensor) -> Tensor:
    """``flip`` of dim 1."""
    return flip(input, 1)


def flipud(input: Tensor) -> Tensor:
    """``flip`` of dim 0."""
    return flip(input, 0)


@replayed
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy, turned `k` times by a right angle from the first of two dims towards the second."""
    array = unwrap("rot90", input)
    if len({axis_of("rot90", array, dim) for dim in dims}) != 2 or len(dims) != 2:
        raise RuntimeError(f"rot90: expected two different dims, got {tuple(dims)}")
    if k % 2:
        return flip(input, dims[k % 4 == 1]).transpose(*dims)
    return flip(input, dims) if k % 4 else input.contiguous().clone()


@replayed
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices in two new dims, with the vectors of the last dim as their diagonals."""
    size, shape = input.size(-1) + abs(offset), list(input.shape[:-1])
    axes = [axis_of("diag_embed", input._array.unsqueeze(0), dim) for dim in (dim1, dim2)]
    for axis in sorted(axes):
        shape.insert(axis, size)
    result = input.new_zeros(shape)
    result.diagonal(offset, dim1, dim2).copy_(input)
    return result


def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix with the flattened tensor as its diagonal."""
    return diag(input.reshape(-1), offset)


@replayed
def block_diag(*tensors: Tensor) -> Tensor:
    """The matrix with these along its diagonal."""
    blocks: tuple[Tensor, ...] = atleast_2d(tensors)
    if any(block.ndim > 2 for block in blocks):
        raise RuntimeError("block_diag: expected tensors of at most 2 dims")
    if not blocks:
        return zeros(1, 0)
    dtype = DType.bool
    for block in blocks:
        dtype = promote_types(dtype, block.dtype)
    result = zeros([sum(block.size(dim) for block in blocks) for dim in (0, 1)], dtype=dtype)
    top = left = 0
    for block in blocks:
        result[top : (top := top + block.size(0)), left : (left := left + block.size(1))] = block
    return result


@replayed
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector."""
    grids = meshgrid(tensors)
    return tensors[0] if len(grids) == 1 else stack(grids, -1).view(-1, len(grids))


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` elements of a vector."""
    if unwrap("combinations", input).ndim != 1 or r < 1:
        raise RuntimeError(f"combinations: cannot choose {r} from shape {tuple(input.shape)}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return input[tensor(list(choose(range(len(input)), r)), dtype=DType.int64).view(-1, r)]
