"""What all sparse tensors share, and the kind that an embedding's gradient is."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from tinydnn import _core
from tinydnn._autograd.modes import enable_grad
from tinydnn._autograd.tape import Node, wrap
from tinydnn._core import dtype as DType
from tinydnn._ops import arithmetic
from tinydnn._ops.formats import preserves
from tinydnn._ops.from_data import tensor
from tinydnn._ops.indexing import put_, untake
from tinydnn._ops.join import cat
from tinydnn._tensor import Tensor
from tinydnn._types import Size
from tinydnn._types import layout as Layout
from tinydnn._types import memory_format as MemoryFormat

Piece = tuple[Tensor, Tensor]  # int64 indices, and the rows or numbers that add up at them
Self = TypeVar("Self", bound="Sparse")


class Sparse(Tensor):
    """A tensor that is zero outside some entries. Entries with one index add up.

    Adding two keeps both lists of pieces, and copies nothing. An op without a sparse form reads the
    dense tensor.
    """

    __slots__ = ("_coalesced", "_pieces", "_shape")
    _coalesced: builtins.bool
    _pieces: list[Piece]
    _shape: tuple[builtins.int, ...]

    is_sparse = True
    layout = Layout.sparse_coo

    @classmethod
    def _of(
        cls: type[Self],
        shape: Sequence[builtins.int],
        pieces: list[Piece],
        coalesced: builtins.bool = False,
    ) -> Self:
        result = object.__new__(cls)
        result._shape, result._pieces, result._coalesced = tuple(shape), pieces, coalesced
        result._base = result._grad = None
        return result

    def _map(self: Self, change: Callable[[Tensor], Tensor]) -> Self:
        pieces = [(indices, change(rows)) for indices, rows in self._pieces]
        return self._of(self._shape, pieces, self._coalesced)

    def _become(self: Self, other: Sparse) -> Self:
        self._pieces, self._coalesced = other._pieces, other._coalesced
        return self

    def coalesce(self) -> Sparse:
        raise NotImplementedError

    def _coalesce_(self) -> Sparse:
        # Under no_grad, new values would cut this tensor off from the tape.
        tidy = self.coalesce()
        return tidy if self.requires_grad else self._become(tidy)

    def _coordinates(self) -> tuple[Tensor, ...]:
        """A vector of indices for each sparse dim."""
        raise NotImplementedError

    def _is_like(self, other: object) -> builtins.bool:
        """Whether `other` is sparse in the same dims of the same shape."""
        if not isinstance(other, Sparse):
            return False
        return (other._shape, other.sparse_dim()) == (self._shape, self.sparse_dim())

    def _sparse_product(self, other: Tensor, on_left: builtins.bool) -> Tensor:
        return self.to_dense() @ other if on_left else other @ self.to_dense()

    def _add_to(self, dense: Tensor, alpha: builtins.float) -> Tensor:
        rows = self._joined()[1]
        return put_(dense, self._coordinates(), rows if alpha == 1 else rows * alpha, True)

    def _joined(self) -> Piece:
        if len(self._pieces) > 1:
            indices, rows = zip(*self._pieces, strict=True)
            with enable_grad():  # a read under no_grad must not cut this tensor off from the tape
                self._pieces = [(cat(indices, -1), cat(rows))]
        return self._pieces[0]

    @property
    def _array(self) -> _core.Array:  # type: ignore[override]
        return self.to_dense()._array

    @property
    def _node(self) -> Node | None:  # type: ignore[override]
        return self.to_dense()._node if self.requires_grad else None

    @property
    def requires_grad(self) -> builtins.bool:
        return any(rows.requires_grad for _, rows in self._pieces)

    @requires_grad.setter
    def requires_grad(self, value: builtins.bool) -> None:
        self.requires_grad_(value)

    @property
    def shape(self) -> Size:
        return Size(self._shape)

    @property
    def ndim(self) -> builtins.int:
        return len(self._shape)

    @property
    def dtype(self) -> DType:
        return self._pieces[0][1].dtype

    def numel(self) -> builtins.int:
        return math.prod(self._shape)

    nelement = numel

    def to_dense(self, dtype: DType | None = None) -> Tensor:
        """The whole tensor."""
        return untake(self._joined()[1].to(dtype), self._shape, *self._coordinates())

    def is_coalesced(self) -> builtins.bool:
        """Whether it is known that no index repeats."""
        return self._coalesced

    def sparse_dim(self) -> builtins.int:
        """How many leading dims the indices cover."""
        return self.ndim - self.dense_dim()

    def dense_dim(self) -> builtins.int:
        """How many dims each entry has."""
        return self._pieces[0][1].ndim - 1

    def _nnz(self) -> builtins.int:
        return sum(len(rows) for _, rows in self._pieces)

    def _cast(self, dtype: DType) -> Tensor:
        return self if dtype is self.dtype else self._map(lambda rows: rows.to(dtype))

    def clone(self: Self, *, memory_format: MemoryFormat | None = None) -> Self:
        if not preserves(memory_format):
            raise RuntimeError("clone: a sparse tensor has no memory format")
        return self._map(Tensor.clone)

    def detach(self: Self) -> Self:
        return self._map(Tensor.detach)

    def requires_grad_(self: Self, requires_grad: builtins.bool = True) -> Self:
        if requires_grad != self.requires_grad:
            raise NotImplementedError(
                "requires_grad_: a sparse tensor cannot be a leaf; make it from values that are one"
            )
        return self

    def detach_(self: Self) -> Self:
        return self._become(self.detach())

    @property
    def data(self) -> Tensor:
        return self.detach() if self.requires_grad else self

    @data.setter
    def data(self, value: Tensor) -> None:
        if not isinstance(value, Sparse) or not self._is_like(value):
            raise RuntimeError(f"data: expected a sparse tensor of shape {self._shape}")
        self._become(value)

    def numpy(self, *, force: builtins.bool = False) -> NoReturn:
        raise TypeError("numpy: a sparse tensor has no memory to share; use to_dense()")

    def __add__(self, other: Any) -> Tensor:
        if not self._is_like(other):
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

    def __neg__(self) -> Tensor:  # type: ignore[override]
        return self * -1

    def __rmul__(self, other: Any) -> Tensor:
        return self.__mul__(other)

    def __sub__(self, other: Any) -> Tensor:
        return self + -other if self._is_like(other) else arithmetic.sub(self, other)

    def mul(input, other: Any) -> Tensor:  # type: ignore[override]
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
        if not self._is_like(other):
            raise RuntimeError(
                f"add_: a sparse tensor takes only a sparse one of shape {self._shape}"
            )
        added = other._map(lambda rows: (rows * alpha).to(self.dtype))
        return self._become(self._of(self._shape, self._pieces + added._pieces))

    __iadd__, __imul__, __itruediv__ = add_, mul_, div_  # type: ignore[assignment]

    def copy_(input: Self, src: Any, non_blocking: builtins.bool = False) -> Self:
        if not input._is_like(src):
            raise RuntimeError(
                f"copy_: a sparse tensor takes only a sparse one of shape {input._shape}"
            )
        return input._become(src.to(input.dtype, copy=True))

    def zero_(self: Self) -> Self:
        nothing = self._pieces[0][0][..., :0].clone(), self._pieces[0][1][:0].detach().clone()
        return self._become(self._of(self._shape, [nothing], True))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._shape, [self._joined()], self._coalesced)

    def __copy__(self: Self) -> Self:
        return self._map(lambda rows: rows)

    def __deepcopy__(self: Self, memo: dict[builtins.int, Any]) -> Self:
        return self.clone()

    def __repr__(self) -> str:
        return (
            f"tensor(indices={self._indices()},\n       values={self._values()},\n"
            f"       size={self._shape}, nnz={self._nnz()}, layout=sparse_coo)"
        )


class SparseTensor(Sparse):
    """A tensor that is zero outside some rows. Each piece's indices are a vector."""

    __slots__ = ()

    def _coordinates(self) -> tuple[Tensor, ...]:
        return (self._joined()[0],)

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

    def coalesce(self) -> SparseTensor:
        """The same matrix with each index once, in rising order."""
        if self._coalesced:
            return self
        indices, rows = self._joined()
        distinct, places = np.unique(indices.numpy(), return_inverse=True)
        sums = untake(rows, (len(distinct), *self._shape[1:]), tensor(places))
        return self._of(self._shape, [(tensor(distinct), sums)], True)

    def indices(self) -> Tensor:
        """The distinct row indices, with shape (1, rows). Coalesces this tensor."""
        return self._coalesce_()._indices()

    def values(self) -> Tensor:
        """The row for each of ``indices()``. Coalesces this tensor."""
        return self._coalesce_()._values()

    def _indices(self) -> Tensor:
        return self._joined()[0].unsqueeze(0)

    def _values(self) -> Tensor:
        return self._joined()[1]
