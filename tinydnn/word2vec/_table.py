"""The base of KeyedVectors: a table of keys and vectors, to look up and to change."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tinydnn._tensor import Tensor
from tinydnn.word2vec._cosines import Floats, unit, widened
from tinydnn.word2vec._options import refuse_others

Key = str | int | np.integer[Any]
Values = ArrayLike | Tensor | Sequence[Tensor]
_INTEGERS = (int, np.integer)
KEYS = (str, *_INTEGERS)


class Table:
    """Keys, their vectors and their attributes."""

    def __init__(
        self, vector_size: int, count: int = 0, dtype: DTypeLike = np.float32, **options: object
    ) -> None:
        refuse_others("KeyedVectors", options, {"mapfile_path": None})
        self.vector_size = vector_size
        self.vectors: Floats = np.zeros((count, vector_size), dtype)
        self.vectors_lockf: Floats = np.ones(1, np.float32)
        self.index_to_key: list[Any] = [None] * count
        self.key_to_index: dict[Any, int] = {}
        self.expandos: dict[str, NDArray[Any]] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}<vector_size={self.vector_size}, {len(self)} keys>"

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __contains__(self, key: Key) -> bool:
        return self.has_index_for(key)

    def __getitem__(self, keys: Key | Iterable[Key] | Tensor) -> Floats:
        given = without_tensors(keys)
        return self.get_vector(given) if isinstance(given, KEYS) else self._rows(given)

    def __setitem__(self, keys: Key | Iterable[Key], weights: Values) -> None:
        self.add_vectors(keys, weights, replace=True)

    # Looking up

    def get_index(self, key: Key, default: int | None = None) -> int:
        """The row of `key` in ``vectors``. If the keys are words, an integer is taken as a row."""
        if key in self.key_to_index:
            return self.key_to_index[key]
        is_row = isinstance(key, _INTEGERS) and 0 <= key < len(self)
        if is_row and not isinstance(self.index_to_key[0], _INTEGERS):
            return int(key)
        if default is None:
            raise KeyError(f"{key!r} is not in the vocabulary{self._hint(key)}")
        return default

    def _hint(self, key: Key) -> str:
        for form in ("NFC", "NFD") if isinstance(key, str) else ():
            if unicodedata.normalize(form, str(key)) in self.key_to_index:
                return f", but its {form} form is; see unicodedata.normalize"
        return ""

    def has_index_for(self, key: Key) -> bool:
        """Whether `key` has a row in ``vectors``."""
        return self.get_index(key, -1) >= 0

    def get_vector(self, key: Key, norm: bool = False) -> Floats:
        """The vector of `key`, read-only; of length 1 if `norm`."""
        vector = self._row(key)
        vector = unit(vector) if norm else vector
        vector.flags.writeable = False
        return vector

    def get_normed_vectors(self) -> Floats:
        """A copy of ``vectors`` with every row scaled to length 1."""
        return unit(self.vectors)

    def get_mean_vector(
        self,
        keys: Sequence[Key | Floats | Tensor] | Floats | Tensor,
        weights: Values | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> Floats:
        """The weighted mean of the vectors of `keys`, which may also include vectors."""
        keys, weights = without_tensors(keys), without_tensors(weights)
        if not len(keys):
            raise ValueError("get_mean_vector: there are no keys")
        factors = np.ones(len(keys)) if weights is None else np.asarray(weights)
        if factors.shape != (len(keys),):
            raise ValueError(f"get_mean_vector: {len(keys)} keys, but {factors.size} weights")
        mean, total = widened(np.zeros(self.vector_size, self.vectors.dtype)), 0.0
        for key, factor in zip(keys, factors, strict=True):
            if isinstance(key, np.ndarray) or not ignore_missing or key in self:
                mean += factor * self._term(key, pre_normalize)
                total += abs(float(factor))
        mean /= total or 1
        return unit(mean) if post_normalize else mean

    def get_vecattr(self, key: Key, attr: str) -> Any:
        """An attribute of `key`, such as its ``"count"`` in the corpus."""
        return self.expandos[attr][self.get_index(key)]

    def _row(self, key: Key) -> Floats:
        return widened(self.vectors[self.get_index(key)])

    def _rows(self, keys: Iterable[Key]) -> Floats:
        return widened(self.vectors[[self.get_index(key) for key in keys]])

    def _term(self, term: Any, norm: bool) -> Floats:
        if not isinstance(term, np.ndarray):
            return self.get_vector(term, norm)
        if term.shape != (self.vector_size,):
            raise ValueError(f"expected a vector of shape ({self.vector_size},), got {term.shape}")
        return widened(term)

    # Changing

    def set_vecattr(self, key: Key, attr: str, val: Any) -> None:
        """Set an attribute of `key`. Other keys have 0, or None, until theirs is set."""
        index = self.get_index(key)
        kind = np.asarray(val).dtype if isinstance(val, (int, float, np.number)) else np.dtype("O")
        if attr not in self.expandos:
            self.expandos[attr] = _blanks(len(self), kind)
        column = self.expandos[attr]
        self.expandos[attr] = column.astype(np.promote_types(column.dtype, kind), copy=False)
        self.expandos[attr][index] = val

    def add_vector(self, key: Key, vector: Values) -> int:
        """Add a key and its vector, and return its row. A known key keeps its old vector.

        Growing the table copies it, so use ``add_vectors`` to add many keys.
        """
        self.add_vectors([key], np.asarray(without_tensors(vector))[None])
        return self.key_to_index[key]

    def add_vectors(
        self, keys: Key | Iterable[Key], weights: Values, extras: None = None, replace: bool = False
    ) -> None:
        """Add `keys` with the rows of `weights`. Known keys keep theirs, unless `replace`."""
        refuse_others("add_vectors", {"extras": extras}, {"extras": None})
        keys, rows = without_tensors(keys), np.asarray(without_tensors(weights), self.vectors.dtype)
        if isinstance(keys, KEYS):
            keys, rows = [keys], rows.reshape(1, -1)
        keys = list(keys)
        if rows.shape != (len(keys), self.vector_size) and (keys or rows.size):
            raise ValueError(
                f"add_vectors: expected weights of shape {(len(keys), self.vector_size)}, a row "
                f"for each key, got {rows.shape}"
            )
        sources: dict[Key, int] = {}
        for source, key in enumerate(keys):
            if not isinstance(key, KEYS):
                raise TypeError(f"add_vectors: a key is a string or an integer, got {key!r}")
            if replace or not (key in self.key_to_index or key in sources):
                sources[key] = source
        new = [key for key in sources if key not in self.key_to_index]
        used = len(self.key_to_index if self.index_to_key[-1:] == [None] else self)
        self._grow(used + len(new) - len(self))
        if sources:
            self._check_writable("add_vectors")
        self.index_to_key[used : used + len(new)] = new
        self.key_to_index.update((key, index) for index, key in enumerate(new, used))
        if sources:
            self._write([self.key_to_index[key] for key in sources], rows[[*sources.values()]])

    def _check_writable(self, op: str) -> None:
        if not self.vectors.flags.writeable:
            raise ValueError(f'{op}: the vectors are read-only; to change them, load with mmap="c"')

    def _write(self, rows: list[int], vectors: Floats) -> None:
        self.vectors[rows] = vectors

    def _grow(self, rows: int) -> None:
        if rows <= 0:
            return
        self.vectors = np.pad(self.vectors, ((0, rows), (0, 0)))
        if len(self.vectors_lockf) > 1:
            self.vectors_lockf = np.pad(self.vectors_lockf, (0, rows), constant_values=1)
        for attr, column in self.expandos.items():
            self.expandos[attr] = np.concatenate([column, _blanks(rows, column.dtype)])


def without_tensors(given: Any) -> Any:
    """`given`, with NumPy's arrays and scalars for a tensor or for the tensors in a list."""
    if isinstance(given, (list, tuple)):
        return [without_tensors(item) if isinstance(item, Tensor) else item for item in given]
    if not isinstance(given, Tensor):
        return given
    values = given.numpy(force=True)
    return values if values.ndim else values[()]


def _blanks(count: int, kind: np.dtype[Any]) -> NDArray[Any]:
    return np.full(count, None if kind.hasobject else 0, kind)
