"""The sparse gradient of an embedding: some rows, and where they belong."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tinydnn import _core
from tinydnn._autograd.tape import Node, wrap
from tinydnn._core import dtype as DType
from tinydnn._ops import arithmetic
from tinydnn._ops.creation import tensor, zeros
from tinydnn._ops.formats import preserves
from tinydnn._ops.indexing import put_, untake
from tinydnn._ops.join import cat
from tinydnn._tensor import Tensor
from tinydnn._types import Size
from tinydnn._types import memory_format as MemoryFormat

Piece = tuple[Tensor, Tensor]  # int64 indices, and the rows that add up at them


class SparseTensor(Tensor):
    """A matrix that is zero outside some rows. Rows with one index add up.

    Adding two keeps both lists of pieces, and copies nothing. An op without a sparse form reads the
    dense matrix.
    """

    __slots__ = ("_coalesced", "_pieces", "_shape")
    _coalesced: builtins.bool
    _pieces: list[Piece]
    _shape: tuple[builtins.int, ...]

    is_sparse = True

    @staticmethod
    def _of(
        shape: Sequence[builtins.int], pieces: list[Piece], coalesced: builtins.bool = False
    ) -> SparseTensor:
        result = object.__new__(SparseTensor)
        result._shape, result._pieces, result._coalesced = tuple(shape), pieces, coalesced
        result._base = result._grad = None
        return result

    def _map(self, change: Callable[[Tensor], Tensor]) -> SparseTensor:
        pieces = [(indices, change(rows)) for indices, rows in self._pieces]
        return self._of(self._shape, pieces, self._coalesced)

    def _become(self, other: SparseTensor) -> SparseTensor:
        self._pieces, self._coalesced = other._pieces, other._coalesced
        return self

    def _owned(self) -> SparseTensor:
        """Copy the rows that something else can still see, since ``.grad`` may be written."""
        pieces, self._pieces = self._pieces[::-1], []
        while pieces:
            indices, rows = pieces.pop()
            if rows._node is None:
                array = rows._array.alias()
                del rows
                rows = wrap(array if array.is_sole_owner() else _core.copy(array, array.dtype))
            self._pieces.append((indices, rows))
        return self

    def _add_to(self, dense: Tensor, alpha: builtins.float) -> Tensor:
        indices, rows = self._joined()
        return put_(dense, (indices,), rows if alpha == 1 else rows * alpha, True)

    def _joined(self) -> Piece:
        if len(self._pieces) > 1:
            indices, rows = zip(*self._pieces, strict=True)
            self._pieces = [(cat(indices), cat(rows))]
        return self._pieces[0]

    @property
    def _array(self) -> _core.Array:  # type: ignore[override]
        return self.to_dense()._array

    @property
    def _node(self) -> Node | None:  # type: ignore[override]
        tracked = any(rows.requires_grad for _, rows in self._pieces)
        return self.to_dense()._node if tracked else None

    @property
    def shape(self) -> Size:
        return Size(self._shape)

    @property
    def ndim(self) -> builtins.int:
        return len(self._shape)

    @property
    def dtype(self) -> DType:
        return self._pieces[0][1].dtype

    def to_dense(self) -> Tensor:
        """The whole matrix."""
        indices, rows = self._joined()
        return untake(rows, self._shape, indices)

    def coalesce(self) -> SparseTensor:
        """The same matrix with each index once, in rising order."""
        if self._coalesced:
            return self
        indices, rows = self._joined()
        distinct, places = np.unique(indices.numpy(), return_inverse=True)
        sums = untake(rows, (len(distinct), *self._shape[1:]), tensor(places))
        return self._of(self._shape, [(tensor(distinct), sums)], True)

    def is_coalesced(self) -> builtins.bool:
        """Whether it is known that no index repeats."""
        return self._coalesced

    def indices(self) -> Tensor:
        """The distinct row indices, with shape (1, rows). Coalesces this tensor."""
        return self._become(self.coalesce())._indices()

    def values(self) -> Tensor:
        """The row for each of ``indices()``. Coalesces this tensor."""
        return self._become(self.coalesce())._values()

    # PyTorch's names for the uncoalesced forms.
    def _indices(self) -> Tensor:
        return self._joined()[0].unsqueeze(0)

    def _values(self) -> Tensor:
        return self._joined()[1]

    def _nnz(self) -> builtins.int:
        return sum(len(indices) for indices, _ in self._pieces)

    def _cast(self, dtype: DType) -> Tensor:
        return self if dtype is self.dtype else self._map(lambda rows: rows.to(dtype))

    def clone(self, *, memory_format: MemoryFormat | None = None) -> SparseTensor:
        if not preserves(memory_format):
            raise RuntimeError("clone: a sparse tensor has no memory format")
        return self._map(Tensor.clone)

    def detach(self) -> SparseTensor:
        return self._map(Tensor.detach)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> SparseTensor:
        if requires_grad != self.requires_grad:
            raise NotImplementedError("requires_grad_: a sparse tensor cannot be a leaf")
        return self

    def detach_(self) -> SparseTensor:
        return self._become(self.detach())

    @property
    def data(self) -> Tensor:
        return self.detach() if self.requires_grad else self

    @data.setter
    def data(self, value: Tensor) -> None:
        if not isinstance(value, SparseTensor) or value.shape != self.shape:
            raise RuntimeError(f"data: expected a sparse tensor of shape {self._shape}")
        self._become(value)

    def numpy(self, *, force: builtins.bool = False) -> NoReturn:
        raise TypeError("numpy: a sparse tensor has no memory to share; use to_dense()")

    def __add__(self, other: Any) -> Tensor:
        if not isinstance(other, SparseTensor) or other._shape != self._shape:
            return arithmetic.add(self, other)
        total = self._of(self._shape, self._pieces + other._pieces)
        if self.dtype is other.dtype:
            return total
        dtype = _core.result_type(self._pieces[0][1], other._pieces[0][1])
        return total._map(lambda rows: rows.to(dtype))

    def __mul__(self, other: Any) -> Tensor:
        if getattr(other, "ndim", 0):
            return arithmetic.mul(self, other)
        return self._map(lambda rows: rows * other)

    def __truediv__(self, other: Any) -> Tensor:
        if getattr(other, "ndim", 0):
            return arithmetic.div(self, other)
        return self._map(lambda rows: rows / other)

    def __neg__(self) -> Tensor:
        return self * -1

    __rmul__ = __mul__

    def mul(input, other: Any) -> Tensor:
        return input.__mul__(other)

    def mul_(self, other: Any) -> Tensor:
        if getattr(other, "ndim", 0):
            raise NotImplementedError("mul_: a sparse tensor can be scaled only by a number")
        return self._become(self._map(lambda rows: rows * other))  # a sum shares its terms' rows

    def div_(self, other: Any) -> Tensor:  # type: ignore[override]
        return self.mul_(arithmetic.div(1, other))

    def add_(
        self, other: Any, scaled: Tensor | None = None, *, alpha: builtins.float = 1
    ) -> Tensor:
        if scaled is not None:
            return self.add_(scaled, alpha=alpha * other)
        if not isinstance(other, SparseTensor) or other._shape != self._shape:
            raise RuntimeError(
                f"add_: a sparse tensor takes only a sparse one of shape {self._shape}"
            )
        added = other._map(lambda rows: (rows * alpha).to(self.dtype))
        return self._become(self._of(self._shape, self._pieces + added._pieces))

    __iadd__, __imul__, __itruediv__ = add_, mul_, div_  # type: ignore[assignment]

    def zero_(self) -> SparseTensor:
        nothing = zeros(0, dtype=DType.int64), zeros(0, *self._shape[1:], dtype=self.dtype)
        return self._become(self._of(self._shape, [nothing], True))

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor._of, (self._shape, [self._joined()], self._coalesced)

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> SparseTensor:
        return self.clone()

    def __repr__(self) -> str:
        return (
            f"tensor(indices={self._indices()},\n       values={self._values()},\n"
            f"       size={self._shape}, nnz={self._nnz()}, layout=sparse_coo)"
        )
