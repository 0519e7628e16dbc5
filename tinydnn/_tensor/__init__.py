"""Tensor: an array, and its place on the tape."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, ClassVar, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._autograd.aliasing import refresh_view
from tinydnn._autograd.backward import backward, refuse_side_branch
from tinydnn._autograd.capturing import capturing
from tinydnn._autograd.hooks import RemovableHandle
from tinydnn._autograd.tape import Node, node_of, wrap
from tinydnn._core import dtype as DType
from tinydnn._numpy import array_to_numpy
from tinydnn._ops import creation, from_data
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.formats import has_format
from tinydnn._tensor.casts import Casts
from tinydnn._tensor.methods import Methods
from tinydnn._tensor.protocols import Protocols
from tinydnn._tensor.rare_methods import RareMethods
from tinydnn._tensor.sharing import is_shared, share
from tinydnn._types import Size, check_device, type_name
from tinydnn._types import device as Device
from tinydnn._types import layout as Layout
from tinydnn._types import memory_format as MemoryFormat

Self = TypeVar("Self", bound="Tensor")


class Tensor(Methods, RareMethods, Protocols, Casts, _core.TensorBase):
    """An array of numbers that can record the ops applied to it, and so has gradients.

    Make one with ``tinydnn.tensor``, ``zeros``, ``randn`` and their kin. As in PyTorch,
    ``Tensor(data)`` converts data to the default dtype, and ``Tensor(2, 3)`` is uninitialised.
    """

    __slots__ = ("__dict__", "__weakref__")
    _frozen_leaf: Node | None = None  # keeps the hooks while requires_grad is off
    _grad_sum: _core.Array | None = None  # in float32, once a 16-bit .grad has been added to
    # A place in the order, and a method to call once when a backward that filled .grad ends.
    _after_backward: tuple[int, weakref.WeakMethod[Any]] | None = None

    is_sparse: ClassVar[bool] = False
    layout: ClassVar[Layout] = Layout.strided
    device: ClassVar[Device] = Device()
    is_cuda: ClassVar[bool] = False
    __array_priority__ = 1000  # `other * tensor` is ours to answer

    def __init__(self, *data: Any) -> None:
        self._array = creation.from_sizes_or_data(data, _core.default_float())._array
        self._node = self._base = self._grad = None

    # What it is

    @property
    def shape(self) -> Size:
        """The size of each dim."""
        return Size(self._array.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._array.dtype

    @property
    def ndim(self) -> int:
        """The number of dims."""
        return self._array.ndim

    def dim(self) -> int:
        """The number of dims."""
        return self.ndim

    def numel(self) -> int:
        """The number of elements."""
        return self._array.numel

    nelement, ndimension = numel, dim

    def element_size(self) -> int:
        """The bytes that one element takes."""
        return self.dtype.itemsize

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Size | int:
        """The shape, or the size of one dim."""
        if dim is None:
            return self.shape
        return _at_dim("size", self.shape if self.is_sparse else self._array.shape, dim)

    @overload
    def stride(self, dim: None = None) -> tuple[int, ...]: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self, dim: int | None = None) -> tuple[int, ...] | int:
        """How many elements apart neighbours lie along each dim, or along one."""
        strides = self._array.strides
        return strides if dim is None else _at_dim("stride", strides, dim)

    def is_contiguous(self, *, memory_format: MemoryFormat | None = None) -> bool:
        """Whether the strides are those of `memory_format`, by default row-major, without gaps."""
        return has_format("is_contiguous", self._array, memory_format)

    def is_floating_point(self) -> bool:
        """Whether the dtype is a floating-point one."""
        return self.dtype.is_floating_point

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self._array.address

    @property
    def T(self) -> Tensor:
        """The view with the dims reversed."""
        rank = self.ndim
        return self.transpose(0, 1) if rank == 2 else self.permute(*reversed(range(rank)))

    @property
    def mT(self) -> Tensor:
        """The view with the last two dims swapped."""
        return self.transpose(-2, -1)

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether autograd records the ops on this tensor, to compute its gradient."""
        return node_of(self) is not None

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.requires_grad_(value)

    def requires_grad_(self: Self, requires_grad: bool = True) -> Self:
        """Start or stop recording the ops on a leaf."""
        if bool(requires_grad) == self.requires_grad:
            return self
        if not self.is_leaf:
            raise RuntimeError("requires_grad_: only a leaf can change this; use detach()")
        if not self.is_floating_point():
            raise RuntimeError(
                f"requires_grad_: only floating-point tensors can require gradients, got "
                f"{self.dtype.name}"
            )
        if requires_grad:
            self._node = self._frozen_leaf or Node._leaf(self._array)
            self._node._sink, self._base = weakref.ref(self), None
        else:
            self._frozen_leaf, self._node = self._node, None
        return self

    @property
    def grad_fn(self) -> Node | None:
        """The recorded op that made this tensor; None for a leaf."""
        node = node_of(self)
        return None if node is None or node._is_leaf else node

    @property
    def is_leaf(self) -> bool:
        """Whether this tensor has no autograd history, as is true of a parameter."""
        return self.grad_fn is None

    @property
    def grad(self) -> Tensor | None:
        """The gradient that calls of ``backward`` have accumulated for this tensor, or None."""
        if capturing.notes:
            capturing.notes.use_gradients([self])
        return self._grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"grad: expected a tensor or None, got {type_name(value)}")
        if value is not None and (value.shape, value.dtype) != (self.shape, self.dtype):
            raise RuntimeError(
                f"grad: a {value.dtype.name} gradient of shape {tuple(value.shape)} does not fit "
                f"a {self.dtype.name} tensor of shape {tuple(self.shape)}"
            )
        if capturing.notes:
            capturing.notes.use_gradients([self], replacing=True)
        if self._grad_sum is not None and value is not self._grad:
            _core.fill(self._grad_sum, 0)
        self._grad = value

    @property
    def data(self) -> Tensor:
        """The same memory as a tensor whose in-place writes autograd does not record or notice."""
        return wrap(self._array.unversioned())

    @data.setter
    def data(self, value: Tensor) -> None:
        array = unwrap("data", value)
        if array.same_elements(self._array):
            return  # the assignment that ends `tensor.data += ...`
        if self.requires_grad and not array.is_float:
            raise RuntimeError(f"data: a tensor that requires grad cannot hold {array.dtype.name}")
        self._become_array(array.unversioned())
        self._base = None

    def _become_array(self, array: _core.Array) -> None:
        """Take other memory. A leaf whose shape or dtype changes leaves its old graphs behind."""
        self._array, old = array, self._node or self._frozen_leaf
        if old and old._is_leaf and (old._shape, old._dtype) != (array.shape, array.dtype):
            new = Node._leaf(array)
            new._hooks, new._sink = old._hooks, old._sink
            setattr(self, "_node" if self._node else "_frozen_leaf", new)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add this tensor's gradient to the ``.grad`` of each leaf that it was computed from."""
        backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook` with each gradient for this tensor. What it returns replaces the gradient."""
        node = self._required_node("register_hook")
        if node._hooks is None:
            node._hooks = {}
        return RemovableHandle(node._hooks, hook)

    def retain_grad(self) -> None:
        """Fill ``.grad`` in backward even though this is not a leaf."""
        node = self._required_node("retain_grad")
        if not node._is_leaf:
            node._sink = weakref.ref(self)

    def detach_(self: Self) -> Self:
        """Remove this tensor's autograd history, in place."""
        if self.is_leaf:
            self.requires_grad_(False)
        self._node = self._base = None
        return self

    def _required_node(self, op: str) -> Node:
        node = node_of(self)
        if node is None:
            raise RuntimeError(f"{op}: the tensor does not require grad")
        refuse_side_branch(op, node)
        return node

    # Sparse tensors

    def to_sparse(self, sparse_dim: int | None = None) -> Tensor:
        """The elements that are not zero, beside their indices in the first `sparse_dim` dims."""
        coo = import_module("tinydnn._tensor.coo")  # by name, since it subclasses this class
        return coo.to_sparse(self, sparse_dim)  # type: ignore[no-any-return]

    def to_sparse_coo(self) -> Tensor:
        """``to_sparse()``"""
        return self.to_sparse()

    def to_dense(self, dtype: DType | None = None) -> Tensor:
        """The dense form of a sparse tensor. A dense one is returned as it is."""
        return self if dtype is None else self.to(dtype)

    def coalesce(self) -> Tensor:
        """A sparse tensor with each index once, in rising order."""
        raise RuntimeError("coalesce: the tensor is not sparse")

    def indices(self) -> Tensor:
        """A sparse tensor's distinct indices, with shape (sparse dims, entries)."""
        raise RuntimeError("indices: the tensor is not sparse")

    def values(self) -> Tensor:
        """A sparse tensor's entry for each of its ``indices()``."""
        raise RuntimeError("values: the tensor is not sparse")

    # PyTorch's names for the uncoalesced forms.
    def _indices(self) -> Tensor:
        raise RuntimeError("_indices: the tensor is not sparse")

    def _values(self) -> Tensor:
        raise RuntimeError("_values: the tensor is not sparse")

    def _sparse_product(self, other: Tensor, on_left: bool) -> Tensor:
        raise NotImplementedError

    # Copies

    def __reduce__(self) -> tuple[Any, ...]:
        array = self._array
        rest = self.requires_grad, self._attributes()
        if array.is_contiguous() or not array.is_dense():
            return _rebuild, (type(self), array_to_numpy(array), *rest)
        # NumPy's pickles lose the order of the strides, so the dims go from outermost to innermost.
        order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        dims = [order.index(axis) for axis in range(array.ndim)]
        return _rebuild, (type(self), array_to_numpy(array.permute(order)), *rest, dims)

    def _as_leaf(self) -> tuple[Any, ...]:
        """``__reduce__``, for a pickler that can take an Array."""
        return _leaf, (type(self), self._array, self.requires_grad, self._attributes())

    def __copy__(self: Self) -> Self:
        return _leaf(type(self), self._array, self.requires_grad, self._attributes())

    def __deepcopy__(self: Self, memo: dict[int, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError("deepcopy: only a leaf tensor can be copied; detach() it first")
        array, attributes = _core.copy(self._array, self.dtype), self._attributes()
        twin = _leaf(type(self), array, self.requires_grad, copy.deepcopy(attributes, memo))
        twin._grad = copy.deepcopy(self._grad, memo)
        return twin

    def _attributes(self) -> dict[str, Any]:
        ours = ("_frozen_leaf", "_grad_sum", "_after_backward")
        return {name: value for name, value in vars(self).items() if name not in ours}

    # Memory

    def new(self, *data: Any, device: Device | str | None = None) -> Tensor:
        """What ``Tensor(*data)`` makes, with this tensor's dtype."""
        check_device(device)
        return creation.from_sizes_or_data(data, self.dtype)

    def share_memory_(self: Self) -> Self:
        """Move the storage, with all its views, to memory that other processes can share."""
        if self.is_sparse:
            raise NotImplementedError("share_memory_: a sparse tensor cannot be shared")
        share(self._array)
        return self

    def is_shared(self) -> bool:
        """Whether the storage is in memory that processes can share."""
        return not self.is_sparse and is_shared(self._array)

    def pin_memory(self) -> Tensor:
        """This tensor: with no GPU, there is nothing to pin memory for."""
        return self


_core.set_tensor_type(Tensor, np.ndarray, refresh_view)


def _at_dim(op: str, values: Sequence[int], dim: int) -> int:
    if type(dim) is int and -len(values) <= dim < len(values):
        return values[dim]
    if not values:
        raise IndexError(f"{op}: dim {dim} is out of range for a 0-d tensor")
    return values[_core.wrap_dim(op, dim, len(values))]


def _rebuild(
    kind: type[Self],
    values: NDArray[Any],
    requires_grad: bool,
    attributes: dict[str, Any],
    dims: Sequence[int] = (),
) -> Self:
    array = from_data.tensor(values)._array
    return _leaf(kind, array.permute(dims) if dims else array, requires_grad, attributes)


def _leaf(
    kind: type[Self], array: _core.Array, requires_grad: bool, attributes: dict[str, Any]
) -> Self:
    tensor = object.__new__(kind)
    tensor._array = array
    tensor._node = tensor._base = tensor._grad = None
    vars(tensor).update(attributes)
    return tensor.requires_grad_(requires_grad)
