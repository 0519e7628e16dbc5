"""Products and sums of sparse tensors, which ``sparse_coo_tensor`` and ``to_sparse`` make."""

from __future__ import annotations

from typing import Any

from tinydnn import _core
from tinydnn._core import dtype as DType
from tinydnn._ops import linalg
from tinydnn._ops.arguments import Dims, dim_list
from tinydnn._ops.linalg import addmm
from tinydnn._tensor import Tensor
from tinydnn._tensor.coo import from_entries, sparse_coo_tensor
from tinydnn._tensor.sparse import Sparse

__all__ = ["DoubleTensor", "FloatTensor", "IntTensor", "LongTensor", "addmm", "mm", "sum"]


def mm(sparse: Tensor, dense: Tensor) -> Tensor:
    """The product of two matrices. It is sparse only if both are."""
    return linalg.mm(sparse, dense)


def sum(input: Tensor, dim: Dims = None, dtype: DType | None = None) -> Tensor:
    """The sum over `dim`, or over everything. It is sparse while a sparse dim is left."""
    if not isinstance(input, Sparse):
        raise RuntimeError("sparse.sum: the tensor is not sparse")
    dims = {_core.wrap_dim("sparse.sum", each, input.ndim) for each in dim_list("sparse.sum", dim)}
    values, count = input._joined()[1].to(dtype), input.sparse_dim()
    if not dims:
        return values.sum(dtype=dtype)
    kept = [axis for axis in range(count) if axis not in dims]
    summed = [axis - count + 1 for axis in dims if axis >= count] + [0] * (not kept)
    values = values.sum(summed, dtype=dtype) if summed else values
    if not kept:
        return values
    shape = [size for axis, size in enumerate(input.shape) if axis not in dims]
    return from_entries(shape, input._indices()[kept], values, False).coalesce()


class _SparseType(type):
    dtype: DType

    def __call__(cls, *given: Any) -> Tensor:
        if given and isinstance(given[0], Tensor):
            return sparse_coo_tensor(*given, dtype=cls.dtype)
        size = given[0] if len(given) == 1 and isinstance(given[0], tuple) else given or (0,)
        return sparse_coo_tensor(size=size, dtype=cls.dtype)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Sparse) and value.dtype is cls.dtype


class FloatTensor(metaclass=_SparseType):
    """Makes a sparse float32 tensor from indices, values and a size, or an empty one from sizes."""

    dtype = DType.float32


class DoubleTensor(metaclass=_SparseType):
    """Makes a sparse float64 tensor from indices, values and a size, or an empty one from sizes."""

    dtype = DType.float64


class LongTensor(metaclass=_SparseType):
    """Makes a sparse int64 tensor from indices, values and a size, or an empty one from sizes."""

    dtype = DType.int64


class IntTensor(metaclass=_SparseType):
    """Makes a sparse int32 tensor from indices, values and a size, or an empty one from sizes."""

    dtype = DType.int32
