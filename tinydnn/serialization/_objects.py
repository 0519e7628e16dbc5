"""A checkpoint's modules and other objects, as pickles whose tensors are entries of the file."""

from __future__ import annotations

import functools
import io
import pickle
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn._core import dtype
from tinydnn._ops.foreign import tensor_library
from tinydnn._tensor import Tensor
from tinydnn._tensor.sparse import Sparse
from tinydnn._types import Size, device
from tinydnn.nn.modules._registry import Registry
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter
from tinydnn.serialization._plain import expect, make_device, make_size, set_attributes
from tinydnn.serialization._rules import Rules
from tinydnn.serialization._safe_globals import public_module
from tinydnn.serialization._sparse import sparse_tensor
from tinydnn.serialization._tree import Encoder, Path, is_entry, where
from tinydnn.serialization._unpickler import unpickler


class Pickler(pickle.Pickler):
    """Writes one pickle for each object. They share a memo, so the objects may share parts."""

    def __init__(self, encoder: Encoder, protocol: int) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, protocol, fix_imports=False)
        self._encoder, self._count = encoder, 0
        self._path: Path = ()
        self._member_paths: dict[int, Path] = {}
        self._keys: dict[int, tuple[object, tuple[str, ...]]] = {}  # holding a value keeps its id

    def add(self, value: object, path: Path) -> int:
        """Pickle `value`, which lies at `path`, and return its number."""
        self._path = path
        if isinstance(value, Module):
            for name, member in (*Module.named_parameters(value), *Module.named_buffers(value)):
                self._member_paths.setdefault(id(member), (*path, name))
        try:
            self.dump(value)
        except (AttributeError, TypeError, pickle.PicklingError) as error:
            if str(error).startswith("save: "):
                raise
            raise TypeError(
                f"save: {where(path)} is of type {type(value).__name__}, and cannot be pickled "
                f"({error}). Save a state_dict() or plain data instead"
            ) from error
        self._count += 1
        return self._count - 1

    def reducer_override(self, value: Any) -> Any:
        if library := tensor_library(value):
            raise TypeError(
                f"save: {where(self._path)} holds a tensor from {library}. Convert it with "
                "tinydnn.as_tensor"
            )
        if isinstance(value, Sparse):
            parts = value._indices(), value._values().detach(), tuple(value.shape)
            return sparse_tensor, (*parts, value.is_coalesced())
        if type(value) is Size:
            return Size, (tuple(value),)
        return (device, (str(value),)) if type(value) is device else NotImplemented

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        kind = type(value)
        if kind in (str, int, float, tuple, list, dict):
            return None
        if known := self._keys.get(id(value)):
            return known[1]
        if kind is dtype:
            return "dtype", value.name
        if value is Registry or value is sparse_tensor:
            return ("members",) if value is Registry else ("sparse",)
        if isinstance(value, (type, types.FunctionType)) and (module := public_module(value)):
            self._keys[id(value)] = value, ("global", module, value.__qualname__)
            return self._keys[id(value)][1]
        if not is_entry(value) or (isinstance(value, Tensor) and _pickles_itself(kind)):
            return None
        path = self._member_paths.get(id(value), (*self._path, len(self._keys)))
        ((tag, name),) = self._encoder.encode(value, path).items()
        self._keys[id(value)] = value, (tag, name)
        if tag == "tensor" and (value._attributes() or kind not in (Tensor, Parameter)):
            return tag, name, kind, value._attributes()
        return tag, name


def _pickles_itself(kind: type[Tensor]) -> bool:
    return (
        kind.__reduce__ is not Tensor.__reduce__ or kind.__reduce_ex__ is not object.__reduce_ex__
    )


class _OwnRules(Rules):
    def __init__(self, size: int, trusted: bool, decode: Callable[[Any], Any]) -> None:
        super().__init__(size, trusted)
        self._decode = decode
        self.allow(Registry, lambda: Registry())
        budget = None if trusted else self.budget
        self._sparse = self.allow(functools.partial(sparse_tensor, budget, None))
        self._names = {
            "Size": self.allow(Size, make_size),
            "device": self.allow(device, make_device),
            "Tensor": Tensor,
            "nn.Parameter": Parameter,
        }

    def persistent_load(self, key: Any) -> Any:
        match expect(key, tuple):
            case ("members",):
                return Registry
            case ("sparse",):
                return self._sparse
            case ("global", str(module), str(name)):
                self.budget.spend((len(module) + len(name)) >> 6)
                known = self._names.get(f"{module}.{name}".removeprefix("tinydnn."))
                return known or self.find_class(module, name)
            case ("tensor" | "array" | "scalar" | "dtype" as tag, str(name)):
                return self._decode({tag: name})
            case ("tensor", str(name), kind, attributes):
                tensor = self._decode({"tensor": name})
                tensor.__class__ = self.tensor_class(kind)
                self.budget.spend_on_copying([attributes])
                set_attributes(tensor, attributes, self.trusted)
                return tensor
        raise ValueError("a reference is of no known kind")


def load_objects(
    pickles: NDArray[np.uint8], size: int, trusted: bool, decode: Callable[[Any], Any]
) -> list[Any]:
    """The objects in `pickles`, part of a file of `size` bytes. `decode` gives a node's value."""
    file = io.BytesIO(pickles.tobytes())
    reader = unpickler(file, pickles.nbytes, _OwnRules(size, trusted, decode))
    objects = []
    while file.tell() < pickles.nbytes:
        objects.append(reader.load())
    return objects
