"""The Python state that a step can see: every place within its reach that its code names."""

from __future__ import annotations

import functools
import operator
from collections import deque
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from tinydnn._compile.mentions import Mentions, is_library
from tinydnn._compile.structure import PLAIN
from tinydnn._tensor import Tensor

MOST_PLACES = 100_000
MISSING = object()
# A module reaches these by computed names.
_REGISTRIES = ("_parameters", "_buffers", "_modules")


class Place(NamedTuple):
    """Where a value is: ``get(holder, key)``."""

    get: Callable[[Any, Any], Any]
    holder: Any
    key: Any
    path: tuple[str, ...]  # the names that lead to it

    @property
    def id(self) -> Hashable:
        return self.get, id(self.holder), id(self.key) if isinstance(self.key, Tensor) else self.key

    def read(self) -> Any:
        try:
            return self.get(self.holder, self.key)
        except (LookupError, AttributeError, ValueError):  # the last is an empty cell's
            return MISSING

    def write(self, value: Any) -> None:
        (operator.setitem if self.get is operator.getitem else setattr)(
            self.holder, self.key, value
        )


def class_member(kind: type, name: str) -> Any:
    return vars(kind)[name]


def size(holder: Any, _: None) -> int:
    return len(holder)


def contents(holder: Any, _: None) -> bytes:
    """What a collection without keys holds."""
    if isinstance(holder, np.ndarray):
        return repr((holder.shape, holder.dtype)).encode() + holder.tobytes()
    return repr([item if isinstance(item, PLAIN) else id(item) for item in holder]).encode()


def has_grad(tensor: Tensor, _: None) -> bool:
    return tensor._grad is not None


class State:
    """A snapshot. It stops at the places in `inputs`, whose tensors may change between calls."""

    def __init__(
        self, roots: Iterable[Any], mentions: Mentions, inputs: Container[Hashable]
    ) -> None:
        self.values: dict[Hashable, tuple[Place, Any]] = {}
        self.tensors: dict[int, tuple[Tensor, tuple[str, ...]]] = {}
        self._mentions, self._inputs = mentions, inputs
        self._any_name = not mentions.values.isdisjoint(("getattr", "vars", "__dict__"))
        self._queue: deque[tuple[Any, tuple[str, ...]]] = deque((root, ()) for root in roots)
        for scope, names in mentions.globals.values():
            for name in sorted(names & scope.keys()):
                self._add(Place(operator.getitem, scope, name, (name,)))
        seen = {}
        while self._queue and not self.is_too_large():
            value, path = self._queue.popleft()
            if not isinstance(value, PLAIN) and id(value) not in seen:
                seen[id(value)] = value
                for place in self._places_in(value, path):
                    self._add(place)

    def is_too_large(self) -> bool:
        return len(self.values) > MOST_PLACES

    def _add(self, place: Place) -> None:
        if place.id not in self._inputs and not self.is_too_large():
            self.values[place.id] = place, (value := place.read())
            self._queue.append((value, place.path))

    def _places_in(self, value: Any, path: tuple[str, ...]) -> Iterator[Place]:
        """Parts that cannot be replaced are no places, and go straight to the queue."""
        parts: Iterable[Any] = ()
        if isinstance(value, Tensor):
            yield from self._tensor_places(value, path)
        elif isinstance(value, (dict, list)):
            yield Place(size, value, None, path)
            keys = value if isinstance(value, dict) else range(len(value))
            if type(value).__getitem__ in (dict.__getitem__, list.__getitem__):
                yield from (Place(operator.getitem, value, key, path) for key in keys)
        elif isinstance(value, (set, deque, np.ndarray)):
            yield Place(contents, value, None, path)
            parts = () if isinstance(value, np.ndarray) else value
        elif isinstance(value, (tuple, frozenset)):
            parts = value
        elif isinstance(value, FunctionType) and value.__code__ in self._mentions.code:
            parts = value.__defaults__, value.__kwdefaults__
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                yield Place(getattr, cell, "cell_contents", (name,))
        elif isinstance(value, MethodType):
            parts = value.__self__, value.__func__
        elif isinstance(value, functools.partial):
            parts = value.func, value.args, value.keywords
        elif isinstance(value, (property, staticmethod, classmethod)):
            parts = (value.fget if isinstance(value, property) else value.__func__,)
        self._queue.extend((part, path) for part in parts)
        yield from self._attributes(value, path)

    def _tensor_places(self, tensor: Tensor, path: tuple[str, ...]) -> Iterator[Place]:
        if tensor.is_sparse:
            yield Place(getattr, tensor, "_pieces", path)
            return
        self.tensors[id(tensor)] = tensor, path
        yield Place(getattr, tensor, "_array", path)
        yield Place(getattr, tensor, "_node", path)
        if tensor._node:
            yield Place(getattr, tensor._node, "_hooks", path)

    def _attributes(self, value: Any, path: tuple[str, ...]) -> Iterator[Place]:
        is_class, is_module = isinstance(value, type), isinstance(value, ModuleType)
        if (is_class or is_module) and is_library(value.__module__ if is_class else value.__name__):
            return
        own = getattr(value, "__dict__", None)
        for name, member in list(own.items()) if own else ():
            if self._is_named(value, name, member):
                get, holder = (class_member, value) if is_class else (operator.getitem, own)
                yield Place(get, holder, name, (*path, name))
        self._queue.extend(
            (kind, path) for kind in (value.__bases__ if is_class else [type(value)])
        )
        if type(own) is dict and not isinstance(value, (ModuleType, FunctionType, Tensor)):
            yield Place(size, own, None, ())  # a new attribute may hide the class's
        for kind in type(value).__mro__:
            for name in () if is_library(kind.__module__) else vars(kind).get("__slots__", ()):
                if self._is_named(value, name, None):
                    yield Place(getattr, value, name, (*path, name))

    def _is_named(self, owner: Any, name: str, member: Any) -> bool:
        mentions = self._mentions
        function = getattr(member, "fget", None) if isinstance(member, property) else member
        if isinstance(function, FunctionType) and function.__code__ in mentions.code:
            return True  # however it came to run
        if name.startswith("__") or isinstance(member, MemberDescriptorType):
            return False
        if self._any_name or name in mentions.values or name in mentions.strings:
            return True
        if name in mentions.lines and (callable(member) or isinstance(member, classmethod)):
            return True
        # tinydnn's code reads the attributes of its own kinds of object.
        ours = any(kind.__module__.startswith("tinydnn.") for kind in type(owner).__mro__)
        return (
            ours
            and not isinstance(owner, Tensor)
            and (name in mentions.anywhere or name in _REGISTRIES)
        )
