"""What a pickle may name, call and change."""

from __future__ import annotations

import io
import pickle
from collections import Counter, OrderedDict, defaultdict
from typing import Any

import numpy as np

from tinydnn._tensor import Tensor
from tinydnn.nn.modules._registry import Registry
from tinydnn.nn.parameter import Parameter
from tinydnn.serialization import _safe_globals
from tinydnn.serialization._budget import Budget
from tinydnn.serialization._plain import Builder, PlainData, expect
from tinydnn.serialization._safetensors import NotAllowed

_CONTAINERS = (list, set, dict, OrderedDict, Counter, defaultdict, Registry)


class Rules:
    """Allows plain data and the safe globals, or everything if the file is `trusted`.

    Each format adds its tensors in a subclass. `size` is that of the file, and `encoding` that of
    Python 2's strings.
    """

    def __init__(self, size: int, trusted: bool, encoding: str = "utf-8") -> None:
        self.trusted, self.encoding, self.budget = trusted, encoding, Budget(size)
        self._plain = PlainData(self.budget, encoding)
        self._safe = _safe_globals.by_name()
        self._safe_ids = {id(each) for each in self._safe.values()}
        # By id, since a file can call a value that takes any length of time to hash.
        self._builders: dict[int, tuple[object, Builder]] = {}
        for value, builder in () if trusted else self._plain.builders.items():
            self.allow(value, builder)

    def allow(self, value: Any, builder: Builder | None = None) -> Any:
        """Let the file call `value`, or rather `builder`, which must check its arguments."""
        self._builders[id(value)] = value, builder or value
        return value

    def is_safe(self, value: object) -> bool:
        return self.trusted or id(value) in self._safe_ids

    def tensor_class(self, kind: Any) -> type:
        """`kind`, if a tensor may be made one of that class."""
        if not isinstance(kind, type) or not issubclass(kind, Tensor):
            raise TypeError("a tensor's class is not a kind of Tensor")
        if kind not in (Tensor, Parameter):
            self._check(kind)
        return kind

    def persistent_load(self, key: Any) -> Any:
        raise ValueError("a tensor is out of place")

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}"
        if path in self._plain.names and not self.trusted:
            return self._plain.names[path]
        if path in self._safe:
            return self._safe[path]
        if not self.trusted:
            raise not_allowed(path)
        return _import(module, name)

    def call(self, function: Any, arguments: Any) -> Any:
        expect(arguments, tuple)
        if known := self._builders.get(id(function)):
            if not self.trusted:
                self.budget.spend_on_copying(arguments)
            return known[1](*arguments)
        self._check(function)
        if getattr(function, "__name__", "") == "scalar" and isinstance(arguments[0], np.dtype):
            arguments = self._with_bytes(arguments)
        return function(*arguments)

    def new(self, kind: Any, arguments: Any, keywords: Any) -> Any:
        if kind is not object:
            self._check(kind)
        if not self.trusted and id(kind) in self._builders:
            raise TypeError(f"{kind.__name__} is made in an unusual way")
        return kind.__new__(kind, *expect(arguments, tuple), **expect(keywords, dict))

    def check_container(self, target: object) -> None:
        if type(target) not in _CONTAINERS:
            self._check(type(target))

    def restore(self, target: Any, state: Any) -> None:
        """Give an object its state, as pickle does."""
        if not self.trusted:
            self.budget.spend_on_copying(state if type(state) is tuple else [state])
            if self._plain.restore(target, state):
                return
            self._check(type(target))
        if hasattr(type(target), "__setstate__"):
            target.__setstate__(self._with_bytes(state) if type(target) is np.ndarray else state)
            return
        attributes, slots = state if type(state) is tuple else (state, None)
        if attributes:
            vars(target).update(attributes)
        for name, value in (slots or {}).items():
            setattr(target, name, value)

    def _with_bytes(self, parts: tuple[Any, ...]) -> tuple[Any, ...]:
        """NumPy's values come last, and Python 2 wrote them as a string."""
        return (*parts[:-1], parts[-1].encode(self.encoding)) if type(parts[-1]) is str else parts

    def _check(self, value: Any) -> None:
        if not self.is_safe(value):
            kind = value if isinstance(value, type) else type(value)
            raise NotAllowed(
                f"calls or changes a {kind.__name__} in a way that plain data never does. If you "
                "trust the file, pass weights_only=False"
            )


def not_allowed(path: str, ours: str | None = None) -> NotAllowed:
    """`ours` is the user's way to name it, if that is not the file's."""
    path = ascii(path[:200])[1:-1]
    name = ours or path.removeprefix("__main__.")
    return NotAllowed(
        f"holds {path}, which is not a tensor or plain data, so loading it could run code. If you "
        "trust the file, pass weights_only=False. To allow only that name, load within "
        f"`with tinydnn.serialization.safe_globals([{name}]):`"
    )


def _import(module: str, name: str) -> Any:
    """Pickle's own lookup, which follows the dots in a name only under protocol 4."""
    parts = (part.encode(errors="surrogatepass") for part in (module, name))
    return pickle.load(io.BytesIO(b"\x80\x04c%b\n%b\n." % tuple(parts)))
