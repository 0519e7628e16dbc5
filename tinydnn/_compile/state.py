"""The Python state that a step can see: every place within its reach that its code names."""

from __future__ import annotations

import array
import functools
import gc
import io
import pickle
import random
import sys
import threading
import weakref
from collections import deque
from collections.abc import (
    Callable,
    Collection,
    Container,
    Hashable,
    Iterable,
    Iterator,
    MappingView,
)
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from tinydnn._compile.mentions import Mentions, is_library
from tinydnn._compile.structure import PLAIN, tensors_in
from tinydnn._tensor import Tensor
from tinydnn.nn.modules._stateless import Stateless
from tinydnn.nn.modules.module import Module

Path = tuple[str, ...]  # the names that lead to a value

MOST_PLACES = 100_000
MISSING = object()
# A module reaches these by computed names, as a Stateless one does its settings.
_REGISTRIES = (
    "_parameters",
    "_buffers",
    "_modules",
    "_forward_pre_hooks",
    "_forward_hooks",
    "_backward_pre_hooks",
    "_backward_hooks",
)
_BUFFERS = (np.ndarray, bytearray, array.array)
_ASKING = ("hasattr", "getattr", "vars", "__dict__", "AttributeError")  # whether there is one
_LOGS = (list, dict, set, deque)
# What each kind of object holds, and cannot exchange for something else.
_PARTS: dict[Any, Callable[[Any], Iterable[Any]]] = {
    (tuple, frozenset, set, deque, dict): lambda collection: collection,
    MethodType: lambda method: (method.__self__, method.__func__),
    BuiltinMethodType: lambda method: (method.__self__,),
    functools.partial: lambda call: (call.func, call.args, call.keywords),
    property: lambda member: (member.fget, member.fset),
    functools.cached_property: lambda member: (member.func,),
    (staticmethod, classmethod): lambda member: (member.__func__,),
    (MappingProxyType, MappingView): gc.get_referents,
    weakref.ref: lambda reference: (reference(),),
}


class Place(NamedTuple):
    """Where a value is: ``get(holder, key)``."""

    get: Callable[[Any, Any], Any]
    holder: Any
    key: Any
    path: Path

    @property
    def id(self) -> Hashable:
        return self.get, id(self.holder), id(self.key) if isinstance(self.key, Tensor) else self.key

    @property
    def is_assignable(self) -> bool:
        return self.get in (getattr, item, class_member)

    def read(self) -> Any:
        try:
            return self.get(self.holder, self.key)
        except (LookupError, AttributeError, ValueError):  # the last is an empty cell's
            return MISSING

    def write(self, value: Any) -> None:
        if self.get is item:
            self.holder[self.key] = value
        else:
            setattr(self.holder, self.key, value)


def item(holder: Any, key: Any) -> Any:
    """What a dict or a list stores, whatever a subclass makes of it."""
    if isinstance(holder, dict):
        return dict.get(holder, key, MISSING)
    return list.__getitem__(holder, key)


def class_member(kind: type, name: str) -> Any:
    return vars(kind)[name]


def size(holder: Any, _: None) -> int:
    return len(vars(holder) if isinstance(holder, type) else holder)


def contents(holder: Any, _: None) -> tuple[Any, ...]:
    """What a collection holds, in order. Of a dict, its keys."""
    if isinstance(holder, _BUFFERS):
        values = np.asarray(holder)
        return values.shape, values.dtype.str, values.tobytes()
    return tuple(holder)


def has_grad(tensor: Tensor, _: None) -> bool:
    return tensor._grad is not None


def _is_from(kind: type, package: str) -> bool:
    return str(kind.__module__).startswith(package)


def _position(stream: Any) -> Any:
    """How far a random generator has got. An iterator cannot tell, so it never seems to rest."""
    silent = isinstance(stream, (Iterator, random.SystemRandom))
    return object() if silent else pickle.dumps(stream)


class State:
    """A snapshot. It stops at the places in `inputs`, whose tensors may change between calls."""

    def __init__(
        self, roots: Iterable[Any], mentions: Mentions, inputs: Container[Hashable]
    ) -> None:
        self.values: dict[Hashable, tuple[Place, Any]] = {}
        self.unread: set[Hashable] = set()  # places that the step only assigns or counts in
        self.keeps_totals = False  # whether it adds to a tensor that it never reads
        self.tensors: dict[int, tuple[Tensor, Path]] = {}
        self._streams: list[tuple[Any, Any, Path]] = []
        self._mentions, self._inputs = mentions, inputs
        roots = [*roots, *map(sys.modules.get, mentions.imports)]
        self._queue: deque[tuple[Any, Path]] = deque((root, ()) for root in roots)
        for scope, names in mentions.globals.values():
            for name in sorted(names & scope.keys()):
                self._add_variable(Place(item, scope, name, (name,)))
        seen = {}
        while self._queue and not self.is_too_large():
            value, path = self._queue.popleft()
            if not isinstance(value, PLAIN) and id(value) not in seen:
                seen[id(value)] = value
                self._add_contents(value, path)
                self._add_attributes(value, path)

    def is_too_large(self) -> bool:
        return len(self.values) > MOST_PLACES

    def is_count_of_a_total(self, place: Place) -> bool:
        """Whether freezing this tally would spoil a mean, as in ``total += loss; count += 1``."""
        return self.keeps_totals and place.path[-1] in self._mentions.tallies

    def drawn_from(self) -> Path | None:
        """The path to an iterator or a random generator that may have moved on since."""
        return next((path for it, at, path in self._streams if _position(it) != at), None)

    def _add(self, place: Place) -> None:
        if place.id not in self._inputs and not self.is_too_large():
            self.values[place.id] = place, (value := place.read())
            self._queue.append((value, place.path))

    def _add_variable(self, place: Place) -> None:
        """Add a place that only the user's code can read, and only by its name."""
        if self._mentions.only_writes(place.path[-1]):
            value = place.read()
            if isinstance(value, _LOGS) and is_library(type(value).__module__):
                if not tensors_in([*value.values()] if isinstance(value, dict) else [*value]):
                    return  # what it holds cannot matter, and may grow without end
            elif isinstance(value, PLAIN):
                self.unread.add(place.id)
            elif isinstance(value, Tensor) and place.path[-1] in self._mentions.tallies:
                self.keeps_totals = True
        self._add(place)

    def _add_contents(self, value: Any, path: Path) -> None:
        for kinds, parts in _PARTS.items():
            if isinstance(value, kinds):
                self._queue.extend((part, path) for part in parts(value))
        if isinstance(value, Tensor):
            self._add_tensor(value, path)
        elif isinstance(value, (dict, list)):
            self._add(Place(contents if isinstance(value, dict) else size, value, None, path))
            for key in list(value if isinstance(value, dict) else range(len(value))):
                self._add(Place(item, value, key, path))
        elif isinstance(value, (set, deque, *_BUFFERS)):
            self._add(Place(contents, value, None, path))
        elif isinstance(value, FunctionType) and id(value.__code__) in self._mentions.code:
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                self._add(Place(getattr, value, name, path))
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                add = (
                    self._add
                    if is_library(value.__globals__.get("__name__"))
                    else self._add_variable
                )
                add(Place(getattr, cell, "cell_contents", (name,)))
        elif self._is_stream(value, path):
            self._streams.append((value, _position(value), path))

    def _is_stream(self, value: Any, path: Path) -> bool:
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            return not path or path[-1] in self._mentions.lines or "next" in self._mentions.values
        return isinstance(value, random.Random) or _is_from(type(value), "numpy.random")

    def _add_tensor(self, tensor: Tensor, path: Path) -> None:
        if tensor.is_sparse:
            return self._add(Place(getattr, tensor, "_pieces", path))
        self.tensors[id(tensor)] = tensor, path
        self._add(Place(getattr, tensor, "_array", path))
        self._add(Place(getattr, tensor, "_node", path))
        if tensor._node:
            self._add(Place(getattr, tensor._node, "_hooks", path))

    def _add_attributes(self, value: Any, path: Path) -> None:
        kind, is_class = type(value), isinstance(value, type)
        if _is_from(kind, "tinydnn._compile"):  # a compiled function or module
            return self._queue.append((value.__wrapped__, path))
        if is_class and is_library(value.__module__):
            return None
        self._queue.extend((base, path) for base in (value.__bases__ if is_class else [kind]))
        if isinstance(value, Module):
            self._add(Place(getattr, value, "__class__", (*path, "__class__")))
        own = getattr(value, "__dict__", None)
        members = dict(own or ())
        slots = {
            name: getattr(value, name, None)
            for base in kind.__mro__
            for name, member in (() if is_library(base.__module__) else vars(base).items())
            if isinstance(member, MemberDescriptorType)
        }
        sealed = isinstance(value, ModuleType) and is_library(value.__name__)
        # Library code reads the attributes of tinydnn's objects, and of collections.
        shared = not isinstance(value, Tensor) and (
            isinstance(value, Collection)
            or any(_is_from(base, "tinydnn.") for base in (value if is_class else kind).__mro__)
        )
        computed = (
            (*_REGISTRIES, *members.get("_settings", ()))
            if isinstance(value, Stateless)
            else _REGISTRIES
        )
        if getattr(kind, "_reads_tensors_by_name", False):  # as a recurrent layer does
            computed = (*computed, *(name for name in members if isinstance(members[name], Tensor)))
        for name, member in (members | slots).items():
            if is_class:
                place = Place(class_member, value, name, (*path, name))
            elif name in slots or isinstance(value, threading.local):
                place = Place(getattr, value, name, (*path, name))
            else:
                place = Place(item, own, name, (*path, name))
            if shared and (name in self._mentions.in_library or name in computed):
                self._add(place)
            elif name in self._mentions.lines if sealed else self._is_named(name, member):
                self._add_variable(place)
        rare = isinstance(value, (FunctionType, Tensor)) and self._mentions.values.isdisjoint(
            _ASKING
        )
        if own is not None and not sealed and not rare:
            # A new attribute may hide the class's, or a default.
            self._add(Place(size, value if is_class else own, None, path))
        return None

    def _is_named(self, name: Any, member: Any) -> bool:
        mentions = self._mentions
        if isinstance(member, (FunctionType, property, staticmethod, classmethod)):
            function = getattr(member, "fget", getattr(member, "__func__", member))
            if id(getattr(function, "__code__", None)) in mentions.code:
                return True  # however it came to run
        if not isinstance(name, str) or isinstance(member, MemberDescriptorType):
            return False
        if name.startswith("__") and name != "__call__":
            return False
        if mentions.computes_names or name in mentions.values or name in mentions.strings:
            return True
        return name == "__call__" or (name in mentions.lines and not isinstance(member, PLAIN))
