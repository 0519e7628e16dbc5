"""A checkpoint's objects as a JSON tree and named arrays, and back."""

from __future__ import annotations

import contextlib
import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._autograd.tape import wrap
from tinydnn._core import Array, dtype
from tinydnn._numpy import dtype_from_numpy, numpy_dtype
from tinydnn._tensor import Tensor
from tinydnn._types import Size, device
from tinydnn.nn.parameter import Parameter
from tinydnn.serialization._safetensors import NUMPY_NAMES, Entry, damaged
from tinydnn.torch_version import TorchVersion

Path = tuple[object, ...]  # the keys and indices that lead to a value

_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "size": Size}
_MAPPINGS = {"dict": dict, "ordered_dict": OrderedDict, "counter": Counter}
_TAGS = {kind: tag for tag, kind in (_SEQUENCES | _MAPPINGS).items()} | {defaultdict: "dict"}


def shared_bits(array: Array) -> NDArray[Any]:
    """The array's memory as NumPy's, with bfloat16 as integers."""
    # nanobind aborts if it cannot allocate a few bytes, so a MemoryError must come first.
    np.empty(1 << 18, np.uint8)
    bits: NDArray[Any] = _core.to_numpy(array)
    return bits


# From objects to a tree and entries


class Encoder:
    """`add_object` takes whatever is not plain data, along with its path, and numbers it."""

    def __init__(self, add_object: Callable[[object, Path], int]) -> None:
        self._add_object = add_object
        self.entries: dict[str, tuple[str, NDArray[Any]]] = {}
        self._tensors: dict[str, Tensor] = {}

    def encode(self, value: Any, path: Path) -> Any:
        """`value` as JSON, in which each tensor or array is the name of an entry."""
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or kind in (bool, int, float, str, np.str_, TorchVersion):
            return value
        if is_entry(value) and isinstance(value, Tensor):
            name = self.add(path, value.dtype.name, shared_bits(value._array))
            self._tensors[name] = value
            return {"tensor": name}
        if is_entry(value):
            name = self.add(path, value.dtype.name, value)
            return {"array" if isinstance(value, np.ndarray) else "scalar": name}
        if kind is dtype:
            return {"dtype": value.name}
        if kind is device:
            return {"device": str(value)}
        if kind not in _TAGS:
            return {"object": self._add_object(value, path)}
        if isinstance(value, dict):
            pairs = value.items()
            items = [[self.encode(k, path), self.encode(v, (*path, k))] for k, v in pairs]
        else:
            items = [self.encode(item, (*path, index)) for index, item in enumerate(value)]
        if kind is OrderedDict and hasattr(value, "_metadata"):  # each module's _version
            metadata = self.encode(value._metadata, (*path, "_metadata"))
            return {"state_dict": [{"ordered_dict": items}, metadata]}
        return {_TAGS[kind]: items}

    def add(self, path: Path, dtype_name: str, values: NDArray[Any]) -> str:
        name = ".".join(map(str, path)) if path else "tensor"
        name = name.encode(errors="backslashreplace").decode()  # other readers refuse surrogates
        while name in self.entries or name == "__metadata__":
            name += "_"
        self.entries[name] = dtype_name, np.asarray(values)
        return name

    def records(self) -> dict[str, dict[str, Any]]:
        """What an entry leaves out: the tensor's kind, its strides and the memory it shares."""
        records: dict[str, dict[str, Any]] = {}
        first_names: dict[int, str] = {}
        spans = {name: _span(each._array) for name, each in self._tensors.items()}
        base = None
        # In this order a dense tensor comes just before all those that lie inside it.
        for name in sorted(spans, key=lambda name: spans[name]):
            tensor = self._tensors[name]
            array, first = tensor._array, first_names.setdefault(id(tensor), name)
            if first != name:
                records[name] = {"same_as": first}
                continue
            records[name] = {
                "parameter": isinstance(tensor, Parameter),
                "requires_grad": tensor.requires_grad,
            }
            if not array.numel:
                continue
            start, minus_end, _ = spans[name]
            if base and self._tensors[base].dtype is array.dtype and minus_end >= spans[base][1]:
                offset = (start - spans[base][0]) // array.dtype.itemsize
                records[name].update(base=base, offset=offset, strides=array.strides)
            elif array.is_dense():
                base = name
                records[name].update(strides=array.strides)
        # The file must not depend on addresses, and a record refers only to those before it.
        rank = {name: 2 * ("same_as" in each) + ("base" in each) for name, each in records.items()}
        return {name: records[name] for name in sorted(self._tensors, key=rank.__getitem__)}


def _span(array: Array) -> tuple[int, int, bool]:
    """Sorts arrays by their first address, then the longest first, then the dense first."""
    last = sum((size - 1) * step for size, step in zip(array.shape, array.strides, strict=True))
    end = array.address + (last + 1) * array.dtype.itemsize
    return array.address, -end, not array.is_dense()


def is_entry(value: Any) -> bool:
    """Whether `value` is a tensor, an array or a scalar that safetensors can hold."""
    if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        return value.dtype.name in NUMPY_NAMES.values()
    return isinstance(value, Tensor) and not value.is_sparse


def where(path: Path) -> str:
    return "obj" + "".join(f"[{key!r}]" for key in path)


# From a tree and entries to objects


def entry_dtype(name: str, entry: Entry) -> np.dtype[Any]:
    if entry.dtype not in NUMPY_NAMES:
        raise TypeError(f"load: {name!r} has dtype {entry.dtype}; convert it before it is saved")
    if entry.dtype == "BF16":
        return numpy_dtype(dtype.bfloat16)
    return np.dtype(NUMPY_NAMES[entry.dtype])


@contextlib.contextmanager
def blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise damaged(repr(error)) from error


def allocate(purpose: str, shape: Sequence[int], kind: dtype) -> Array:
    try:
        return _core.empty(shape, kind)
    except RuntimeError as error:
        if "not enough memory" in str(error):  # which is no fault of the file's
            raise MemoryError(f"load: there is not enough memory for {purpose}") from error
        raise


def empty_values(name: str, entry: Entry) -> NDArray[Any]:
    return np.empty(entry.shape, entry_dtype(name, entry))


def empty_array(name: str, entry: Entry, strides: list[int] | None = None) -> Array:
    ours = dtype.bfloat16  # without importing ml_dtypes, which takes time and memory
    if entry.dtype != "BF16":
        kind = entry_dtype(name, entry)
        try:
            ours = dtype_from_numpy(f"load: {name!r}", kind)
        except TypeError as error:
            raise TypeError(f"{error}. Convert it before it is saved") from None
    array = allocate(repr(name), entry.shape, ours)
    if strides is not None:
        array = array.as_strided(entry.shape, strides, 0)
        if not array.is_dense():
            raise ValueError(f"{name!r} has strides {strides}, which overlap")
    return array


def empty_tensors(
    records: dict[str, Any], entries: dict[str, Entry]
) -> tuple[dict[str, Tensor], dict[str, NDArray[Any]]]:
    """The tensors, and the memory to fill for those that do not share another's."""
    tensors: dict[str, Tensor] = {}
    targets = {}
    for name, record in records.items():
        if "same_as" in record:
            tensors[name] = tensors[record["same_as"]]
            continue
        if "base" in record:
            base = tensors[record["base"]]._array
            array = base.as_strided(entries[name].shape, record["strides"], record["offset"])
        else:
            array = empty_array(name, entries[name], record.get("strides"))
            targets[name] = shared_bits(array)
        tensor = Parameter(wrap(array), False) if record["parameter"] else wrap(array)
        tensors[name] = tensor.requires_grad_(record["requires_grad"])
    return tensors, targets


class Decoder:
    def __init__(self, arrays: dict[str, NDArray[Any]], tensors: dict[str, Tensor]) -> None:
        self._arrays, self._tensors = arrays, tensors
        self.objects: list[Any] = []

    def decode(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag in _SEQUENCES:
            return _SEQUENCES[tag]([self.decode(item) for item in content])
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict([self.decode(each) for each in pair] for pair in content))
        if tag == "state_dict":
            state, metadata = map(self.decode, content)
            state._metadata = metadata
            return state
        if tag == "tensor":
            return self._tensors[content]
        if tag in ("array", "scalar"):
            return self._arrays[content] if tag == "array" else self._arrays[content][()]
        parsers: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "device": device,
            "dtype": dtype.__getitem__,
            "object": self.objects.__getitem__,
        }
        return parsers[tag](content)
