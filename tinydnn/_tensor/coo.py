"""Sparse tensors with an index in several dims, such as a graph's adjacency matrix."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._core import dtype as DType
from tinydnn._ops.along import take_along, untake_along
from tinydnn._ops.arguments import check_range
from tinydnn._ops.creation import arange, ones, zeros
from tinydnn._ops.embedding import bag_sums
from tinydnn._ops.from_data import as_tensor
from tinydnn._ops.indexing import take, untake
from tinydnn._ops.join import stack
from tinydnn._ops.precision import accepts
from tinydnn._tensor import Tensor
from tinydnn._tensor.sparse import Sparse, SparseTensor
from tinydnn._types import Device, integers
from tinydnn._types import memory_format as MemoryFormat


class _Compressed(NamedTuple):
    """A matrix's entries row by row (CSR), or column by column if `transposed`."""

    order: Tensor | None  # the entries in that order, unless they stand in it
    columns: Tensor
    starts: Tensor  # of each row, and the end of the last
    transposed: bool


def _compress(rows: Tensor, columns: Tensor, height: int, in_order: bool) -> _Compressed:
    counts = untake_along(ones((), dtype=DType.int64), "sparse", 0, rows + 1, (height + 1,))
    if in_order:
        return _Compressed(None, columns.contiguous(), counts.cumsum(0), False)
    order = rows.argsort()
    return _Compressed(order, take_along(columns, "sparse", 0, order), counts.cumsum(0), False)


@replayed
def _times(form: _Compressed, values: Tensor, dense: Tensor, height: int) -> Tensor:
    """Each row of the matrix is a bag of the rows of `dense`, with its values as their weights."""
    weights = values if form.order is None else take_along(values, "sparse.mm", 0, form.order)
    sizes = (len(dense), height) if form.transposed else (height, len(dense))
    return bag_sums(dense, weights, form.columns, form.starts, (*sizes, -1, False), form.transposed)


class CooTensor(Sparse):
    """Each piece's indices have a row for each sparse dim, of which there are at least two."""

    __slots__ = ()
    # An index array and its version, and its compressed form. Tensors with those indices share it.
    _cache: list[tuple[_core.Array, builtins.int, _Compressed]] | None = None

    def _coordinates(self) -> tuple[Tensor, ...]:
        return self._joined()[0].unbind(0)

    def _map(self, change: Callable[[Tensor], Tensor]) -> CooTensor:
        result = super()._map(change)
        result._cache = self._cache = self._cache if self._cache is not None else []
        return result

    def coalesce(self) -> CooTensor:
        """The same tensor with each index once, in rising order."""
        if self._coalesced:
            return self
        indices, values = self._joined()
        sizes = self._shape[: len(indices)]
        if math.prod(sizes) >= 2**63:
            raise RuntimeError(
                f"coalesce: the elements of shape {sizes} cannot be counted in int64"
            )
        keys = indices[0]
        for size, coordinate in zip(sizes[1:], indices[1:], strict=True):
            keys = coordinate.add(keys, alpha=size)
        distinct, places = keys.unique(return_inverse=True)
        chosen = zeros(len(distinct), dtype=DType.int64).scatter_(0, places, arange(len(places)))
        sums = untake(values, (len(distinct), *values.shape[1:]), places)
        return self._of(self._shape, [(indices[:, chosen], sums)], True)

    def clone(self, *, memory_format: MemoryFormat | None = None) -> CooTensor:
        indices, values = super().clone(memory_format=memory_format)._joined()
        return self._of(self._shape, [(indices.clone(), values)], self._coalesced)

    def __add__(self, other: Any) -> Tensor:
        total = super().__add__(other)
        if isinstance(total, CooTensor):
            total._joined()  # now, or later writes to the terms' values would change it
        return total

    def indices(self) -> Tensor:
        """The distinct indices, with shape (sparse dims, entries)."""
        return self._coalesce_()._indices()

    def values(self) -> Tensor:
        """The entry for each of ``indices()``."""
        return self._coalesce_()._joined()[1]

    def _indices(self) -> Tensor:
        return self._joined()[0]

    def _values(self) -> Tensor:
        return self._joined()[1].detach()

    def transpose(input, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        """Swap two sparse dims."""
        first, second = (_core.wrap_dim("transpose", dim, input.ndim) for dim in (dim0, dim1))
        if first == second:
            return input
        coordinates, shape = list(input._coordinates()), list(input._shape)
        if max(first, second) >= len(coordinates):
            raise RuntimeError(f"transpose: only the first {len(coordinates)} dims are sparse")
        coordinates[first], coordinates[second] = coordinates[second], coordinates[first]
        shape[first], shape[second] = shape[second], shape[first]
        indices = stack(coordinates)
        result = input._of(shape, [(indices, input._joined()[1])])
        if input.ndim == 2:  # so a loop that multiplies by `matrix.t()` sorts only once
            form = input._compressed()
            form = form._replace(transposed=not form.transposed)
            result._cache = [(indices._array, indices._array.version, form)]
        return result

    def t(input) -> Tensor:
        """The transpose of a matrix."""
        if input.ndim != 2:
            raise RuntimeError(f"t: expected at most 2 dims, got shape {input._shape}")
        return input.transpose(0, 1)

    def __mul__(self, other: Any) -> Tensor:
        if not isinstance(other, Tensor) or other.is_sparse or not other.ndim:
            return super().__mul__(other)
        if _core.broadcast_shapes("mul", self._shape, other.shape) != self._shape:
            return super().__mul__(other)
        factors = take(other.expand(self._shape), *self._coordinates())
        return self._map(lambda values: values * factors)

    def _compressed(self) -> _Compressed:
        indices = self._joined()[0]._array
        cache = self._cache = self._cache if self._cache is not None else []
        for known, version, form in cache:
            if known is indices and version == indices.version:
                return form
        rows, columns = self._coordinates()
        form = _compress(rows, columns, self._shape[0], self._coalesced)
        cache[:] = [(indices, indices.version, form)]
        return form

    def _sparse_product(self, other: Tensor, on_left: builtins.bool) -> Tensor:
        """``self @ other`` or ``other @ self``, whose inner sizes have been checked."""
        if self.dense_dim() or self.ndim > 3 or (self.ndim == 3 and other.ndim != 3):
            raise NotImplementedError(
                "matmul: a sparse operand must be a matrix, or a batch beside a dense batch; "
                f"got shapes {self._shape} and {tuple(other.shape)}"
            )
        if not accepts(other.dtype, self.dtype):
            raise RuntimeError(
                f"matmul: the sparse operand is {self.dtype.name}, but the other is "
                f"{other.dtype.name}"
            )
        if on_left and isinstance(other, CooTensor) and self.ndim == other.sparse_dim() == 2:
            return _product_of_two(self, other)
        dense = other.to_dense()
        dense = dense.to(self.dtype) if mode.autocast else dense
        if not on_left:
            flipped = self.mT._sparse_product(dense.mT if dense.ndim > 1 else dense, True)
            return flipped.mT.contiguous() if dense.ndim > 1 else flipped
        if self.ndim == 3:
            return _batched_product(self, dense)
        if dense.ndim == 2:
            return self._times(dense)
        first = dense.movedim(-2, 0) if dense.ndim > 1 else dense
        product = self._times(first.reshape(len(first), math.prod(first.shape[1:])))
        product = product.view(self._shape[0], *first.shape[1:])
        return product.movedim(0, -2).contiguous() if dense.ndim > 1 else product

    def _times(self, dense: Tensor) -> Tensor:
        values, height = self._joined()[1], self._shape[0]
        if dense.is_floating_point():
            return _times(self._compressed(), values, dense, height)
        rows, columns = self._coordinates()
        return untake(take(dense, columns) * values.unsqueeze(1), (height, dense.size(1)), rows)


def _batched_product(batch: CooTensor, dense: Tensor) -> Tensor:
    """The batch is one matrix, with the others as blocks along its diagonal."""
    (count, height, inner), width = batch.shape, dense.size(2)
    if len(dense) != count:
        raise RuntimeError(f"matmul: a sparse batch of {count} meets a batch of {len(dense)}")
    which, rows, columns = batch._coordinates()
    indices = stack([rows.add(which, alpha=height), columns.add(which, alpha=inner)])
    pieces = [(indices, batch._joined()[1])]
    blocks = CooTensor._of((count * height, count * inner), pieces, batch._coalesced)
    return blocks._times(dense.reshape(count * inner, width)).view(count, height, width)


def _product_of_two(left: CooTensor, right: CooTensor) -> Tensor:
    """Each entry on the left meets all those in the row on the right that its column names."""
    (rows, inner), (its_rows, columns) = left._coordinates(), right._coordinates()
    form = _compress(its_rows, columns, len(right), False)
    counts = (form.starts[1:] - form.starts[:-1])[inner]
    mine = arange(len(inner)).repeat_interleave(counts)
    theirs = arange(len(mine)) + (form.starts[inner + 1] - counts.cumsum(0))[mine]
    terms = left._joined()[1][mine] * right._joined()[1][form.order][theirs]
    pieces = [(stack([rows[mine], form.columns[theirs]]), terms)]
    return CooTensor._of((len(left), right.size(1)), pieces).coalesce()


def from_entries(shape: Sequence[int], indices: Tensor, values: Tensor, coalesced: bool) -> Sparse:
    """With one sparse dim, it is the kind that the optimizers apply row by row."""
    if len(indices) == 1:
        return SparseTensor._of(shape, [(indices[0], values)], coalesced)
    return CooTensor._of(shape, [(indices, values)], coalesced)


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A tensor that is zero but for `values`, each at the index in its column of `indices`.

    Values with one index add up, and gradients reach them. The indices are always checked.
    """
    op = "sparse_coo_tensor"
    if values is None:
        size = indices if size is None else size
        if not isinstance(size, Sequence) or any(hasattr(each, "__len__") for each in size):
            raise TypeError(f"{op}: expected indices and values, or else only a size")
        indices, values, is_coalesced = zeros(len(size), 0, dtype=DType.int64), (), True
    indices = as_tensor(indices).to(DType.int64, copy=True).contiguous()
    values = as_tensor(values, dtype, device)
    if indices.ndim != 2 or not len(indices) or values.shape[:1] != indices.shape[1:]:
        raise RuntimeError(
            f"{op}: expected indices of shape (sparse dims, entries) and a value for each entry, "
            f"got shapes {tuple(indices.shape)} and {tuple(values.shape)}"
        )
    if size is None:
        extents = (indices.amax(1) + 1).tolist() if len(values) else [0] * len(indices)
        size = (*extents, *values.shape[1:])
    shape, dims = tuple(map(int, integers(op, size))), len(indices)
    if len(shape) < dims or shape[dims:] != values.shape[1:] or min(shape) < 0:
        raise RuntimeError(
            f"{op}: size {shape} is not {dims} sparse dims and then the shape of a value, "
            f"{tuple(values.shape[1:])}"
        )
    for dim, coordinate in enumerate(indices):
        message = f"{op}: index {{}} is out of range for dim {dim} of size {shape}"
        check_range(coordinate, 0, shape[dim] - 1, message)
    if is_coalesced and len(values) > 1:
        steps = (indices[:, 1:] - indices[:, :-1]).sign()
        # The first dim in which two neighbours differ outweighs all that follow it.
        rises = (steps * 2 ** arange(dims - 1, -1, -1).unsqueeze(1)).sum(0)
        check_range(rises, 1, math.inf, f"{op}: is_coalesced needs distinct, rising indices")
    result = from_entries(shape, indices, values, bool(is_coalesced) or len(values) < 2)
    return result.requires_grad_() if requires_grad else result


def to_sparse(input: Tensor, sparse_dim: int | None) -> Tensor:
    if isinstance(input, Sparse):
        if sparse_dim not in (None, input.sparse_dim()):
            raise RuntimeError(
                f"to_sparse: the tensor has {input.sparse_dim()} sparse dims already"
            )
        return input
    dims = input.ndim if sparse_dim is None else sparse_dim
    if not 0 < dims <= input.ndim:
        raise RuntimeError(f"to_sparse: shape {tuple(input.shape)} cannot have {dims} sparse dims")
    coordinates = (input if dims == input.ndim else input.flatten(dims).any(-1)).nonzero(
        as_tuple=True
    )
    return from_entries(input.shape, stack(coordinates), take(input, *coordinates), True)
