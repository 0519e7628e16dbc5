"""The small value types that describe a tensor: dtype, Size, device, memory_format, layout."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any, SupportsIndex, overload

from tinydnn import _core
from tinydnn._core import dtype as dtype

HALVES = (dtype.bfloat16, dtype.float16)  # these are computed in float32


def get_default_dtype() -> dtype:
    """The dtype that Python floats and new parameters get; float32 unless it was set."""
    return _core.default_float()


def set_default_dtype(d: dtype) -> None:
    """Set the floating-point dtype that Python floats and new parameters get."""
    _core.set_default_float(d)


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of sizes."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> Size: ...
    def __getitem__(self, key: SupportsIndex | slice) -> int | Size:
        if isinstance(key, slice):
            return Size(tuple.__getitem__(self, key))
        return tuple.__getitem__(self, key)

    def __add__(self, other: tuple[int, ...]) -> Size:  # type: ignore[override]
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"tinydnn.Size({list(self)})"


def integers(op: str, values: Sequence[Any]) -> Sequence[int]:
    for value in values:
        if type(value) is not int and not hasattr(value, "__index__"):
            raise TypeError(f"{op}: sizes and dims must be integers, got {tuple(values)}")
    return values


def sizes(op: str, given: tuple[Any, ...], by_name: Sequence[int] | None = None) -> Sequence[int]:
    """The sizes or dims of a call that takes them either one by one or as one sequence."""
    if by_name is not None:
        return integers(op, by_name)
    if len(given) == 1 and type(given[0]) is not int and isinstance(given[0], (tuple, list)):
        return integers(op, given[0])
    return integers(op, given)


_PYTHON_TYPES: dict[object, dtype] = {float: dtype.float64, int: dtype.int64, bool: dtype.bool}


def as_dtype(given: object, default: dtype | None = None) -> dtype:
    """The dtype that a ``dtype=`` argument names, which may be Python's float, int or bool."""
    if given is None or type(given) is dtype:
        return given or default or _core.default_float()
    if not isinstance(given, type) or given not in _PYTHON_TYPES:
        raise TypeError(f"dtype must be a tinydnn.dtype such as tinydnn.float32, got {given!r}")
    return _PYTHON_TYPES[given]


class LackingDtype:
    """A name that libraries put in their tables of dtypes, although no tensor can have it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"{self._name}, which tinydnn lacks"


_LIBRARIES = {"torch": "PyTorch", "jax": "JAX", "jaxlib": "JAX", "tensorflow": "TensorFlow"}


def other_library(value: object) -> str | None:
    """The other framework that the class of `value` comes from, if any."""
    packages = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    return next((_LIBRARIES[package] for package in packages if package in _LIBRARIES), None)


def type_name(value: object) -> str:
    """For errors, which would otherwise say that they expected a Tensor and got a Tensor."""
    library = other_library(value)
    return type(value).__name__ + (f" from {library}" if library else "")


_DEVICE_TYPES = ("cpu", "cuda", "mps", "xpu", "xla", "hpu", "meta")


class device:
    """A tensor's device, which is always ``device("cpu")``. Others can be made, but not used."""

    type = "cpu"
    index: int | None = None

    def __init__(self, type: str | int | device = "cpu", index: int | None = None) -> None:
        kind, colon, number = str(type).partition(":")
        if kind not in _DEVICE_TYPES:
            check_device(type)
        if colon and not (number.isdecimal() and index is None):
            raise RuntimeError(f"device: expected one index, as in 'cpu:0', got {type!r}, {index}")
        if kind != "cpu":
            self.type, self.index = kind, int(number) if colon else index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (other.type, other.index) == (self.type, self.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __enter__(self) -> device:
        """As in ``set_default_device``, only the CPU is accepted."""
        check_device(self)
        return self

    def __exit__(self, *exception: object) -> None:
        pass


Device = device | str | int | None


def check_device(wanted: Device) -> None:
    if wanted is not None and str(wanted).partition(":")[0] != "cpu":
        raise RuntimeError(f"device {wanted!r} is not available: tinydnn runs on the CPU only")


def get_default_device() -> device:
    """The CPU."""
    return device()


def set_default_device(device: Device) -> None:
    """Accept the CPU, and refuse any other device."""
    check_device(device)


class memory_format(enum.Enum):
    """The order of a tensor's strides: row-major, channels innermost, or that of the input."""

    contiguous_format = 0
    preserve_format = 1
    channels_last = 2
    channels_last_3d = 3

    def __repr__(self) -> str:
        return f"tinydnn.{self.name}"

    __str__ = __repr__


class layout(enum.Enum):
    """How a tensor is stored: ``strided`` (dense) or ``sparse_coo``."""

    strided = 0
    sparse_coo = 1

    def __repr__(self) -> str:
        return f"tinydnn.{self.name}"

    __str__ = __repr__


# The bits after the binary point, and the largest exponent.
_PRECISION_AND_RANGE = {
    dtype.float16: (10, 15),
    dtype.bfloat16: (7, 127),
    dtype.float32: (23, 127),
    dtype.float64: (52, 1023),
}


def check_strided(op: str, wanted: layout) -> None:
    if wanted is not layout.strided:
        raise NotImplementedError(f"{op}: layout must be strided, got {wanted}; use to_sparse()")


class finfo:
    """The limits of a floating-point dtype: ``eps``, ``max``, ``min`` and ``tiny``."""

    def __init__(self, type: dtype | None = None) -> None:
        kind = type or get_default_dtype()
        if not kind.is_floating_point:
            raise TypeError(f"finfo: {kind.name} is not a floating-point dtype; use iinfo")
        digits, exponent = _PRECISION_AND_RANGE[kind]
        self.bits, self.eps = 8 * kind.itemsize, 2.0**-digits
        self.max = (2 - self.eps) * 2.0**exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - exponent)


class iinfo:
    """The limits of an integer dtype: ``max`` and ``min``."""

    def __init__(self, type: dtype) -> None:
        if type.is_floating_point or type is dtype.bool:
            raise TypeError(f"iinfo: {type.name} is not an integer dtype")
        self.bits = 8 * type.itemsize
        self.min: int = 0 if type is dtype.uint8 else -(2 ** (self.bits - 1))
        self.max: int = self.min + 2**self.bits - 1
