"""A tensor as Python's numbers, sequences and text, and as NumPy's and DLPack's arrays."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike, NDArray

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._core import dtype as DType
from tinydnn._display.printing import as_html, describe
from tinydnn._numpy import array_to_numpy
from tinydnn._ops import from_data
from tinydnn._tensor.numpy_calls import call_numpy, call_ufunc

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def item(self: Tensor) -> Any:
    """The one element, as a Python number."""
    return self._array.item()


def tolist(self: Tensor) -> Any:
    """The elements, as nested lists of Python numbers."""
    exact = self.detach().float() if self.dtype is DType.bfloat16 else self
    return array_to_numpy(exact._array).tolist()


def numpy(self: Tensor, *, force: bool = False) -> NDArray[Any]:
    """A NumPy array that shares this tensor's memory."""
    if self.requires_grad and mode.enabled and not force:
        raise RuntimeError("numpy: the tensor requires grad; use tensor.detach().numpy()")
    return array_to_numpy(self._array)


def to_numpy(self: Tensor) -> NDArray[Any]:
    """``numpy()``, but with bfloat16 as float32. matplotlib looks for this name."""
    return (self.float() if self.dtype is DType.bfloat16 else self).numpy()


def to_array(
    self: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None
) -> NDArray[Any]:
    values = self.numpy()
    if copy is False and dtype is not None and values.dtype != dtype:
        raise ValueError(f"numpy: converting {values.dtype} to {dtype} needs a copy")
    return values.astype(values.dtype if dtype is None else dtype, copy=bool(copy))


def array_wrap(self: Tensor, array: NDArray[Any], *_: object) -> Tensor:
    """``numpy.exp(tensor)`` and its kin give a tensor."""
    return from_data.tensor(array)


def array_ufunc(self: Tensor, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    # Without this, `ndarray += tensor` would defer to __radd__ and leave the array unchanged.
    return call_ufunc(self, ufunc, method, inputs, kwargs)


def array_function(self: Tensor, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    return call_numpy(function, args, kwargs)


def to_dlpack(self: Tensor, *, copy: bool | None = None, **options: Any) -> Any:
    if self.requires_grad or self.is_sparse:
        raise BufferError("dlpack: only a dense tensor off the tape can be shared; detach() it")
    array = (self.clone() if copy else self)._array
    if array.read_only and (options.get("max_version") or (0, 0))[0] < 1:
        raise BufferError(
            "dlpack: the tensor is read-only, which DLPack before 1.0 cannot say; clone() it"
        )
    return _core.to_dlpack(array).__dlpack__(**options)


def dlpack_device(self: Tensor) -> tuple[int, int]:
    return 1, 0  # the CPU


def backwards(self: Tensor) -> Tensor:
    return self.flip(0) if self.ndim else self


def length(self: Tensor) -> int:
    if not self.ndim:
        raise TypeError("len() of a 0-d tensor")
    return self.shape[0]


def iterate(self: Tensor) -> Iterator[Tensor]:
    if not self.ndim:
        raise TypeError("iteration over a 0-d tensor")
    return iter(self.unbind(0))


def contains(self: Tensor, value: Tensor | float) -> bool:
    return bool(self.eq(value).sum())


def to_bool(self: Tensor) -> bool:
    if self.numel() != 1:
        raise RuntimeError(f"bool: the truth of a tensor of {self.numel()} values is ambiguous")
    return bool(self.item())


def to_float(self: Tensor) -> float:
    return float(_only_element(self, "float"))


def to_int(self: Tensor) -> int:
    return int(_only_element(self, "int"))


def _only_element(self: Tensor, op: str) -> Any:
    if self.numel() != 1:
        raise ValueError(f"{op}: a tensor with {self.numel()} elements is not one number")
    return self.item()


def to_index(self: Tensor) -> int:
    if self.is_floating_point() or self.numel() != 1:
        raise TypeError("only an integer tensor of one element can be an index")
    return int(self.item())


def to_text(self: Tensor, spec: str) -> str:
    return format(self.item(), spec) if self.ndim == 0 else object.__format__(self, spec)


def to_repr(self: Tensor) -> str:
    return describe(self)


def to_html(self: Tensor) -> str | None:
    return None if self.is_sparse else as_html(self)


class Protocols:
    __slots__ = ()

    item = item
    tolist = tolist
    numpy = numpy
    to_numpy = to_numpy
    __array__ = to_array
    __array_wrap__ = array_wrap
    __array_ufunc__ = array_ufunc
    __array_function__ = array_function
    __dlpack__ = to_dlpack
    __dlpack_device__ = dlpack_device
    __reversed__ = backwards
    __len__ = length
    __iter__ = iterate
    __contains__ = contains
    __bool__ = to_bool
    __float__ = to_float
    __int__ = to_int
    __index__ = to_index
    __format__ = to_text
    __repr__ = to_repr
    _repr_html_ = to_html
