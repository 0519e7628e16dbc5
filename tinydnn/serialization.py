"""Checkpoints, as safetensors files. docs/checkpoints.md describes the format."""

from __future__ import annotations

import contextlib
import json
import math
import os
import stat
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._core import Array, dtype
from tinydnn._numpy import array_to_numpy, dtype_from_numpy, numpy_dtype
from tinydnn._tape import wrap
from tinydnn._tensor import Tensor
from tinydnn._types import Device, Size, check_device, device
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = ["load", "save"]

_File = str | os.PathLike[str] | IO[bytes]

_VERSION = 1
_HEADER_LIMIT = 100_000_000  # safetensors reads no longer header
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "size": Size}
_MAPPINGS = {"dict": dict, "ordered_dict": OrderedDict, "counter": Counter}
_TAGS = {kind: tag for tag, kind in (_SEQUENCES | _MAPPINGS).items()} | {defaultdict: "dict"}
_NUMPY_NAMES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def save(obj: object, f: _File, *, _use_new_zipfile_serialization: bool = True) -> None:
    """Write a tensor, a state dict or a nested checkpoint to a path or a binary file.

    A path is replaced atomically, so an interrupted save leaves the old file whole.
    """
    from safetensors import SafetensorError
    from safetensors.numpy import save as serialize

    _check_file("save", f, "write")
    encoder = _Encoder()
    try:
        tree = encoder.encode(obj, ())
    except RecursionError:
        raise ValueError("save: the object contains itself, or is nested too deeply") from None
    contents = json.dumps({"tree": tree, "tensors": encoder.records()}, separators=(",", ":"))
    try:
        data = serialize(encoder.entries, {"tinydnn.version": str(_VERSION), "tinydnn": contents})
    except SafetensorError as error:
        raise ValueError(
            f"save: {error}. All that is not a tensor or an array must fit in {_HEADER_LIMIT:,} "
            "bytes of text; turn long lists into tensors"
        ) from None
    if isinstance(f, (str, os.PathLike)):
        with _replacing(os.fspath(f)) as file:
            file.write(data)
    else:
        f.write(data)


def load(
    f: _File,
    map_location: Device | Mapping[str, Device] | Callable[..., object] = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Read what ``save`` wrote, or any other safetensors file as a dict of tensors.

    Loading never runs code, whatever `weights_only` says. Tensors are read into the CPU's memory.
    """
    from safetensors import SafetensorError, deserialize

    _check_file("load", f, "read")
    if not callable(map_location):
        places = map_location.values() if isinstance(map_location, Mapping) else [map_location]
        for place in places:
            check_device(place)
    if isinstance(f, (str, os.PathLike)):
        with open(f, "rb") as file:
            data, name = file.read(), repr(os.fspath(f))
    else:
        data, name = f.read(), "the file"
    try:
        entries = dict(sorted(deserialize(data)))  # type: ignore[no-untyped-call]
    except SafetensorError as error:
        raise RuntimeError(f"load: {name} {_diagnosis(data, error)}") from None
    metadata = json.loads(data[8 : _header_end(data)]).get("__metadata__") or {}
    del data
    version = metadata.get("tinydnn.version")
    if version is None:
        return {key: wrap(_array(key, entry)) for key, entry in entries.items()}
    if version != str(_VERSION):
        raise RuntimeError(
            f"load: {name} has format version {version}, but this tinydnn reads version "
            f"{_VERSION}; upgrade tinydnn"
        )
    try:
        contents = json.loads(metadata["tinydnn"])
        return _decode(contents["tree"], entries, _tensors(contents["tensors"], entries))
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise RuntimeError(f"load: {name} is damaged ({error!r}); use another copy") from error


# Files


def _check_file(op: str, f: object, method: str) -> None:
    if not isinstance(f, (str, os.PathLike)) and not hasattr(f, method):
        raise TypeError(f"{op}: f must be a path or a binary file, got {type(f).__name__}")
    if hasattr(f, "encoding"):
        raise TypeError(f"{op}: the file is open for text; open it with mode '{method[0]}b'")


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once the block has ended without an exception."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"save: the folder of {path!r} does not exist")
    draft = os.path.join(folder, f".tinydnn-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


def _header_end(data: bytes) -> int:
    return 8 + int.from_bytes(data[:8], "little")


def _diagnosis(data: bytes, error: Exception) -> str:
    """Why safetensors could not read `data`, and what to do."""
    end = _header_end(data)
    if len(data) > 8 and (data[8:9] != b"{" or end > 8 + _HEADER_LIMIT):
        if not data.startswith((b"PK\x03\x04", b"\x80")):
            return "is not a safetensors file, which is the only kind that tinydnn reads"
        return (
            "is a pickle or a zip archive, as PyTorch's torch.save writes. tinydnn does not read "
            "those, since they can run code. Convert the state dict with PyTorch: "
            "safetensors.torch.save_file(torch.load(old_path), new_path)"
        )
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        if len(data) >= end:
            header = json.loads(data[8:end])
            end += max(header[key]["data_offsets"][1] for key in header if key != "__metadata__")
    if len(data) < end:
        return f"is truncated after {len(data):,} bytes; copy it again, or use an earlier one"
    return f"is damaged ({error}); use another copy"


# From objects to a tree and entries


class _Encoder:
    def __init__(self) -> None:
        self.entries: dict[str, NDArray[Any]] = {}
        self._tensors: dict[str, Tensor] = {}

    def encode(self, value: Any, path: tuple[object, ...]) -> Any:
        """`value` as JSON, in which each tensor or array is the name of an entry."""
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or kind in (bool, int, float, str, np.str_):
            return value
        if isinstance(value, Tensor) and not value.is_sparse:
            name = self._add(path, array_to_numpy(value._array))
            self._tensors[name] = value
            return {"tensor": name}
        is_numpy = kind in (np.ndarray, np.memmap) or isinstance(value, np.generic)
        if is_numpy and value.dtype.name in _NUMPY_NAMES.values():
            return {"array" if isinstance(value, np.ndarray) else "scalar": self._add(path, value)}
        if kind is dtype:
            return {"dtype": value.name}
        if kind is device:
            return {"device": str(value)}
        if kind not in _TAGS:
            where = "obj" + "".join(f"[{key!r}]" for key in path)
            raise TypeError(f"save: {where} is {_refusal(value)}")
        if isinstance(value, dict):
            pairs = value.items()
            items = [[self.encode(k, path), self.encode(v, (*path, k))] for k, v in pairs]
        else:
            items = [self.encode(item, (*path, index)) for index, item in enumerate(value)]
        return {_TAGS[kind]: items}

    def _add(self, path: tuple[object, ...], values: NDArray[Any]) -> str:
        name = ".".join(map(str, path)) if path else "tensor"
        while name in self.entries or name == "__metadata__":
            name += "_"
        self.entries[name] = np.asarray(values, order="C")
        return name

    def records(self) -> dict[str, dict[str, Any]]:
        """What an entry does not say of its tensor: its kind, its strides and its ties."""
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
        return records


def _span(array: Array) -> tuple[int, int, bool]:
    """Sorts arrays by their first address, then the longest first, then the dense first."""
    last = sum((size - 1) * step for size, step in zip(array.shape, array.strides, strict=True))
    end = array.address + (last + 1) * array.dtype.itemsize
    return array.address, -end, not array.is_dense()


def _refusal(value: Any) -> str:
    name = type(value).__name__
    if isinstance(value, Module):
        return (
            f"a whole module ({name}), and a checkpoint holds no code. Save model.state_dict(), "
            "and give what load returns to a new model's load_state_dict"
        )
    if hasattr(value, "state_dict"):
        return f"of type {name}, and a checkpoint holds no code. Save its state_dict()"
    if isinstance(value, Tensor):
        return "a sparse tensor. Save its to_dense(), or its indices() and values()"
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return f"of NumPy's dtype {value.dtype}. Convert it to real numbers, or use tolist()"
    return (
        f"of type {name}. Convert it to tensors, NumPy arrays, numbers, strings or None, in "
        "dicts, lists or tuples"
    )


# From a tree and entries to objects


def _values(name: str, entry: dict[str, Any]) -> NDArray[Any]:
    code = entry["dtype"]
    if code not in _NUMPY_NAMES:
        raise TypeError(f"load: {name!r} has dtype {code}; convert it before it is saved")
    kind = numpy_dtype(dtype.bfloat16) if code == "BF16" else np.dtype(_NUMPY_NAMES[code])
    return np.frombuffer(entry["data"], kind).reshape(entry["shape"])


def _array(name: str, entry: dict[str, Any], strides: list[int] | None = None) -> Array:
    values = _values(name, entry)
    try:
        array = _core.empty(values.shape, dtype_from_numpy(f"load: {name!r}", values.dtype))
    except TypeError as error:
        raise TypeError(f"{error}. Convert it before it is saved") from None
    if strides is not None:
        array = array.as_strided(values.shape, strides, 0)
        if not array.is_dense():
            raise ValueError(f"{name!r} has strides {strides}, which overlap")
    np.copyto(array_to_numpy(array), values)
    return array


def _tensors(records: dict[str, Any], entries: dict[str, Any]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name, record in records.items():
        if "same_as" in record:
            tensors[name] = tensors[record["same_as"]]
            continue
        if "base" in record:
            base = tensors[record["base"]]._array
            array = base.as_strided(entries[name]["shape"], record["strides"], record["offset"])
        else:
            array = _array(name, entries[name], record.get("strides"))
        tensor = Parameter(wrap(array), False) if record["parameter"] else wrap(array)
        tensors[name] = tensor.requires_grad_(record["requires_grad"])
    return tensors


def _decode(node: Any, entries: dict[str, Any], tensors: dict[str, Tensor]) -> Any:
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag in _SEQUENCES:
        return _SEQUENCES[tag]([_decode(item, entries, tensors) for item in content])
    if tag in _MAPPINGS:
        pairs = ([_decode(each, entries, tensors) for each in pair] for pair in content)
        return _MAPPINGS[tag](dict(pairs))
    if tag == "tensor":
        return tensors[content]
    if tag in ("array", "scalar"):
        values = _values(content, entries[content]).copy()
        return values if tag == "array" else values[()]
    parsers: dict[str, Callable[[str], Any]] = {
        "float": float,
        "device": device,
        "dtype": dtype.__getitem__,
    }
    return parsers[tag](content)
