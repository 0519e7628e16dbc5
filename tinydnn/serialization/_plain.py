"""The allow-list: Python's and NumPy's plain data, made only from arguments that were checked.

NumPy's own ways to unpickle trust their arguments, so they never see a file's.
"""

from __future__ import annotations

import math
import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn._types import Size, device
from tinydnn.serialization._budget import Budget
from tinydnn.serialization._safetensors import NotAllowed

Builder = Callable[..., Any]

_MOST_DIMS = 64
_NUMPY_CODE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16|[SU]\d{1,8}")


def expect(value: Any, *kinds: type) -> Any:
    """`value`, whose type must be one of `kinds`. Errors never show it, since it may be huge."""
    if type(value) not in kinds:
        raise TypeError(f"expected {kinds[0].__name__}, got {type(value).__name__}")
    return value


def count(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise ValueError("a size, a stride or an offset is not a count")
    return value


def counts(values: Any) -> tuple[int, ...]:
    if len(expect(values, tuple, list, Size)) > _MOST_DIMS:
        raise ValueError(f"a shape has {len(values)} dims")
    return tuple(map(count, values))


def set_attributes(target: object, attributes: Any, trusted: bool = False) -> None:
    """Give a tensor or a dict attributes, none of which may take the place of its class's."""
    for name in () if trusted else expect(attributes, dict):
        if expect(name, str).startswith("__") or hasattr(type(target), name):
            raise ValueError(f"an attribute would hide {type(target).__name__}.{name}")
    vars(target).update(attributes)


def make_size(sizes: Any) -> Size:
    return Size(expect(each, int) for each in expect(sizes, tuple, list))


def make_device(name: Any, index: Any = None) -> device:
    """Everything is loaded onto the CPU, so a saved device becomes the CPU too."""
    expect(name, str)
    return device()


class PlainData:
    """What the names on the allow-list mean, and what is called in their place."""

    def __init__(self, budget: Budget, encoding: str) -> None:
        self._budget, self._encoding = budget, encoding
        self.builders: dict[Any, Builder] = {
            set: lambda items=(): set(self._keys(items)),
            frozenset: lambda items=(): frozenset(self._keys(items)),
            bytes: lambda: b"",
            bytearray: self._bytearray,
            complex: lambda real, imag: complex(expect(real, float), expect(imag, float)),
            OrderedDict: self._ordered_dict,
            Counter: self._counter,
            defaultdict: _defaultdict,
            np.dtype: _dtype,
        }
        kinds = [*self.builders, np.ndarray, list, dict, int, float, object]
        self.names: dict[str, Any] = {f"{each.__module__}.{each.__name__}": each for each in kinds}
        functions: dict[str, Builder] = {"_codecs.encode": _encode}
        scalar, array = self._scalar, self._array
        for core in ("numpy.core", "numpy._core"):
            functions[f"{core}.multiarray._reconstruct"] = _empty_array
            functions[f"{core}.multiarray.scalar"] = scalar
            functions[f"{core}.numeric._frombuffer"] = array
        self.names |= functions
        self.builders |= {function: function for function in functions.values()}

    def restore(self, target: object, state: Any) -> bool:
        """Give `target` its state, and tell whether it was plain data."""
        if type(target) is OrderedDict:
            set_attributes(target, state)
        elif type(target) is np.ndarray:
            _, shape, kind, fortran, data = expect(state, tuple)
            data = self._values(data, kind, shape)
            checked: Any = 1, counts(shape), kind, bool(expect(fortran, bool, int)), data
            target.__setstate__(checked)
        elif isinstance(target, np.dtype) and _NUMPY_CODE.fullmatch(target.str[1:]):
            # Only the byte order is taken from the file.
            ordered = target.newbyteorder(expect(expect(state, tuple)[1], str))
            target.__setstate__(ordered.__reduce__()[2])  # type: ignore[attr-defined]
        else:
            return False
        return True

    def _keys(self, items: Any) -> Any:
        self._budget.spend_on_keys(expect(items, list, tuple))
        return items

    def _ordered_dict(self, pairs: Any = ()) -> OrderedDict[Any, Any]:
        self._keys([expect(pair, list, tuple)[0] for pair in expect(pairs, list, tuple)])
        return OrderedDict(pairs)

    def _counter(self, numbers: Any) -> Counter[Any]:
        self._keys(list(expect(numbers, dict)))
        return Counter(numbers)

    def _bytearray(self, data: Any = b"", encoding: Any = None) -> bytearray:
        return bytearray(expect(data, bytes) if encoding is None else _encode(data, encoding))

    def _values(self, data: Any, kind: Any, shape: Any) -> bytes:
        """The bytes of an array, which Python 2 wrote as a string."""
        data = data.encode(self._encoding) if type(data) is str else data
        if not isinstance(kind, np.dtype) or not _NUMPY_CODE.fullmatch(kind.str[1:]):
            raise TypeError("an array has no dtype")
        numel = math.prod(counts(shape))
        if len(expect(data, bytes, bytearray)) != numel * kind.itemsize or numel > len(data) + 1:
            raise ValueError("an array's values do not fit its shape")
        return bytes(data)

    def _array(self, data: Any, kind: Any, shape: Any, order: Any) -> NDArray[Any]:
        values = bytearray(self._values(data, kind, shape))
        return (
            np.frombuffer(values, kind).reshape(counts(shape), order=expect(order, str)).copy("K")
        )

    def _scalar(self, kind: Any, data: Any) -> Any:
        values = self._values(data, kind, ())
        return np.frombuffer(values, kind)[0] if values else kind.type()


def _encode(text: Any, encoding: Any) -> bytes:
    if expect(encoding, str) not in ("latin1", "latin-1"):
        raise ValueError("bytes are not written as Latin-1")
    data: bytes = expect(text, str).encode("latin-1")
    return data


def _defaultdict(factory: Any = None) -> defaultdict[Any, Any]:
    if not any(factory is each for each in (None, list, dict, set, int, float)):
        raise NotAllowed(
            "holds a defaultdict of objects. If you trust the file, pass weights_only=False"
        )
    return defaultdict(factory)


def _dtype(code: Any, align: Any = False, copy: Any = True) -> np.dtype[Any]:
    if not _NUMPY_CODE.fullmatch(expect(code, str)):
        raise NotAllowed(
            f"holds NumPy values of dtype {code[:20]!r}, which are neither numbers nor strings. If "
            "you trust the file, pass weights_only=False"
        )
    kind: np.dtype[Any] = np.dtype(code, False, True)  # a copy, since its byte order is set later
    return kind


def _empty_array(kind: Any, shape: Any, code: Any) -> NDArray[Any]:
    if kind is not np.ndarray:
        raise NotAllowed(
            "holds a subclass of NumPy's array. If you trust the file, pass weights_only=False"
        )
    return np.empty(0, np.uint8)
