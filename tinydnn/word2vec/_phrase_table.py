"""The counts and the scores of phrases, as mappings that compiled code reads."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, Generic, TypeVar

import numpy as np

from tinydnn import _core
from tinydnn.word2vec._storage import pack, unpack

_Number = TypeVar("_Number", int, float)


class PhraseTable(MutableMapping[str, _Number], Generic[_Number]):
    """Strings to numbers of one `kind`, in the order of insertion, as in a dict."""

    def __init__(
        self, kind: type[_Number], items: Mapping[str, _Number] | _core.PhraseTable
    ) -> None:
        self._kind: type[_Number] = kind
        if isinstance(items, _core.PhraseTable):
            self._table = items
        else:
            self._table = _core.PhraseTable()
            self.update(items)

    def __getitem__(self, key: str) -> _Number:
        value = self._table.get(key) if isinstance(key, str) else None
        if value is None:
            raise KeyError(key)
        return self._kind(value)

    def __setitem__(self, key: str, value: _Number) -> None:
        if not isinstance(key, str):
            raise TypeError(f"Phrases: a word or phrase is a str, such as 'a_b', got {key!r:.40}")
        self._table.set(key, float(operator.index(value) if self._kind is int else value))  # type: ignore[arg-type]

    def __delitem__(self, key: str) -> None:
        if not isinstance(key, str) or not self._table.erase(key):
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._table.keys())

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return repr(self.copy())

    def copy(self) -> dict[str, _Number]:
        """A dict of the same items."""
        values = np.frombuffer(self._table.values()).astype(self._kind)
        return dict(zip(self._table.keys(), values.tolist(), strict=True))

    def clear(self) -> None:
        """Remove every item."""
        for key in self:
            del self[key]

    def __getstate__(self) -> dict[str, Any]:
        values = np.frombuffer(self._table.values()).astype(self._kind)
        return {"keys": pack(self._table.keys()), "values": values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = np.asarray(state["values"])
        self._kind = int if values.dtype.kind == "i" else float  # type: ignore[assignment]
        self._table = _core.PhraseTable()
        for key, value in zip(unpack(state["keys"]), values.tolist(), strict=True):
            self._table.set(key, value)
