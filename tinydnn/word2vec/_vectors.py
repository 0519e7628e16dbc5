"""KeyedVectors: a vector for each word, and the queries on them."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tinydnn.word2vec import _evaluation, _formats, _storage
from tinydnn.word2vec._cosines import Floats, cosines, unit, widened
from tinydnn.word2vec._files import FilePath
from tinydnn.word2vec._options import refuse_others

Key = str | int | np.integer[Any]
_INTEGERS = (int, np.integer)
_KEYS = (str, *_INTEGERS)


class KeyedVectors:
    """Words, or integers, and their vectors, with gensim's interface.

    Row ``key_to_index[word]`` of ``vectors`` belongs to ``word``. Nothing is cached, so
    ``vectors`` may be written or replaced at any time. `count` reserves rows for `add_vector`.
    """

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

    def __getitem__(self, keys: Key | Iterable[Key]) -> Floats:
        if isinstance(keys, _KEYS):
            return self.get_vector(keys)
        return widened(self.vectors[[self.get_index(key) for key in keys]])

    def __setitem__(self, keys: Key | Iterable[Key], weights: ArrayLike) -> None:
        self.add_vectors(keys, weights, replace=True)

    # Looking up

    def get_index(self, key: Key, default: int | None = None) -> int:
        """The row of `key`. Where the keys are words, an integer is a row's own number."""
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
        """Whether `key` has a vector."""
        return self.get_index(key, -1) >= 0

    def get_vector(self, key: Key, norm: bool = False) -> Floats:
        """The vector of `key`, read-only; of length 1 if `norm`."""
        vector = widened(self.vectors[self.get_index(key)])
        vector = unit(vector) if norm else vector
        vector.flags.writeable = False
        return vector

    def get_normed_vectors(self) -> Floats:
        """A copy of ``vectors`` with every row scaled to length 1."""
        return unit(self.vectors)

    def get_mean_vector(
        self,
        keys: Sequence[Key | Floats],
        weights: ArrayLike | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> Floats:
        """The weighted mean of the vectors of `keys`. An array among them counts as it is."""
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

    def _term(self, term: Key | Floats, norm: bool) -> Floats:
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

    def add_vector(self, key: Key, vector: ArrayLike) -> int:
        """Return the key's row; a known key keeps its vector. Growing the table copies it."""
        self.add_vectors([key], np.asarray(vector)[None])
        return self.key_to_index[key]

    def add_vectors(
        self,
        keys: Key | Iterable[Key],
        weights: ArrayLike,
        extras: None = None,
        replace: bool = False,
    ) -> None:
        """Add `keys` with the rows of `weights`. Known keys keep theirs, unless `replace`."""
        refuse_others("add_vectors", {"extras": extras}, {"extras": None})
        rows = np.asarray(weights, self.vectors.dtype)
        if isinstance(keys, _KEYS):
            keys, rows = [keys], rows.reshape(1, -1)
        keys = list(keys)
        if rows.shape != (len(keys), self.vector_size) and (keys or rows.size):
            raise ValueError(
                f"add_vectors: expected weights of shape {(len(keys), self.vector_size)}, a row "
                f"for each key, got {rows.shape}"
            )
        sources: dict[Key, int] = {}
        for source, key in enumerate(keys):
            if not isinstance(key, _KEYS):
                raise TypeError(f"add_vectors: a key is a string or an integer, got {key!r}")
            if replace or not (key in self.key_to_index or key in sources):
                sources[key] = source
        new = [key for key in sources if key not in self.key_to_index]
        used = len(self.key_to_index if self.index_to_key[-1:] == [None] else self)
        self._grow(used + len(new) - len(self))
        self.index_to_key[used : used + len(new)] = new
        self.key_to_index.update((key, index) for index, key in enumerate(new, used))
        if sources:
            self.vectors[[self.key_to_index[key] for key in sources]] = rows[[*sources.values()]]

    def _grow(self, rows: int) -> None:
        if rows <= 0:
            return
        self.vectors = np.pad(self.vectors, ((0, rows), (0, 0)))
        if len(self.vectors_lockf) > 1:
            self.vectors_lockf = np.pad(self.vectors_lockf, (0, rows), constant_values=1)
        for attr, column in self.expandos.items():
            self.expandos[attr] = np.concatenate([column, _blanks(rows, column.dtype)])

    # Comparing

    def most_similar(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        **options: object,
    ) -> Any:
        """The `topn` (key, cosine) pairs nearest to the sum of `positive` less that of `negative`.

        Each is a key, a vector, or a list of those or of (key, weight) pairs. The given keys are
        left out. With ``topn=None`` the result is the array of all cosines.
        """
        refuse_others("most_similar", options, {"indexer": None})
        pairs = [
            (term, sign) if isinstance(term, (*_KEYS, np.ndarray)) else term
            for given, sign in ((positive, 1.0), (negative, -1.0))
            for term in _listed(given)
        ]
        if not pairs or any(np.isscalar(pair) or len(pair) != 2 for pair in pairs):
            raise ValueError("most_similar: give keys, NumPy vectors or (key, weight) pairs")
        terms, weights = zip(*pairs, strict=True)
        query = self.get_mean_vector(terms, weights, post_normalize=True, ignore_missing=False)
        start, end = (0, restrict_vocab) if restrict_vocab else (clip_start, clip_end or None)
        return self._best(cosines(self.vectors[start:end], query), topn, terms, start)

    def most_similar_cosmul(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
    ) -> Any:
        """As `most_similar`, but by Levy and Goldberg's product of cosines, 3CosMul."""
        positive, negative = _listed(positive), _listed(negative)
        if not positive:
            raise ValueError("most_similar_cosmul: give at least one positive key or vector")
        terms = np.stack([self._term(term, True) for term in positive + negative], axis=1)
        shifted = (1 + cosines(self.vectors[: restrict_vocab or None], terms)) / 2
        above, below = np.split(shifted, [len(positive)], axis=1)
        return self._best(above.prod(1) / (below.prod(1) + 1e-6), topn, positive + negative)

    def _best(self, scores: Floats, topn: int | None, terms: Iterable[Any], start: int = 0) -> Any:
        if topn is None:
            return scores
        given = {self.get_index(term) - start for term in terms if isinstance(term, _KEYS)}
        count = min(topn + len(given), len(scores))
        if topn < 1 or not count:
            return []
        best = np.sort(np.argpartition(-scores, count - 1)[:count])
        best = best[np.argsort(-scores[best], kind="stable")]
        return [(self.index_to_key[start + i], float(scores[i])) for i in best if i not in given][
            :topn
        ]

    def similar_by_key(
        self, key: Key, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """`most_similar` for one key."""
        return self.most_similar([key], topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_word(
        self, word: Key, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """`most_similar` for one word."""
        return self.similar_by_key(word, topn, restrict_vocab)

    def similar_by_vector(
        self, vector: ArrayLike, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """`most_similar` for one vector."""
        return self.most_similar([np.asarray(vector)], topn=topn, restrict_vocab=restrict_vocab)

    def similarity(self, w1: Key, w2: Key) -> Any:
        """The cosine between the vectors of two keys, as a NumPy scalar."""
        return self.get_vector(w1, True) @ self.get_vector(w2, True)

    def distance(self, w1: Key, w2: Key) -> Any:
        """The cosine distance, ``1 - similarity``."""
        return 1 - self.similarity(w1, w2)

    def n_similarity(self, ws1: Sequence[Key], ws2: Sequence[Key]) -> Any:
        """The cosine between the mean vectors of two lists of keys, skipping unknown ones."""
        if not (len(ws1) and len(ws2)):
            raise ZeroDivisionError("n_similarity: one of the lists is empty")
        first, second = (self.get_mean_vector(keys, None, False, True) for keys in (ws1, ws2))
        return first @ second

    @staticmethod
    def cosine_similarities(vector_1: ArrayLike, vectors_all: ArrayLike) -> Floats:
        """The cosine between `vector_1` and each row of `vectors_all`."""
        return cosines(np.asarray(vectors_all), unit(np.asarray(vector_1)))

    def doesnt_match(self, words: Iterable[Key]) -> Any:
        """The one of `words` that is furthest from their mean, skipping unknown ones."""
        words = list(words)
        known = [word for word in words if word in self]
        if not known:
            raise ValueError(f"doesnt_match: none of {words} is in the vocabulary")
        scores = cosines(self[known], self.get_mean_vector(known))
        return known[int(scores.argmin())]

    # Evaluating

    def evaluate_word_pairs(
        self,
        pairs: FilePath,
        delimiter: str | None = "\t",
        encoding: str = "utf8",
        restrict_vocab: int | None = 300000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
    ) -> tuple[_evaluation.Correlation, _evaluation.Correlation, float]:
        """Compare cosines with the ratings in a file of ``word, word, rating`` lines.

        Returns Pearson's and Spearman's correlation, and the percentage of unknown pairs.
        """
        known = _evaluation.Vocabulary(self, restrict_vocab, case_insensitive)
        return _evaluation.word_pairs(known, pairs, delimiter, encoding, dummy4unknown)

    def evaluate_word_analogies(
        self,
        analogies: FilePath,
        restrict_vocab: int | None = 300000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
        similarity_function: str = "most_similar",
        *,
        encoding: str = "utf8",
    ) -> tuple[float, list[dict[str, Any]]]:
        """Answer a file's lines ``a b c d``, a is to b as c is to d, under ``: section`` lines.

        Returns the accuracy, and the "correct" and "incorrect" lines of each "section" and of all.
        """
        given = {"similarity_function": similarity_function}
        refuse_others("evaluate_word_analogies", given, {"similarity_function": "most_similar"})
        known = _evaluation.Vocabulary(self, restrict_vocab, case_insensitive)
        return _evaluation.analogies(known, analogies, encoding, dummy4unknown)

    # Files

    def save_word2vec_format(
        self,
        fname: FilePath,
        fvocab: None = None,
        binary: bool = False,
        *,
        write_header: bool = True,
        **options: object,
    ) -> None:
        """Write the original word2vec tool's text or binary format, commonest words first."""
        only = dict(fvocab=None, total_vec=None, prefix="", append=False, sort_attr="count")
        refuse_others("save_word2vec_format", {"fvocab": fvocab, **options}, only)
        self._check_lengths()
        order = [index for index, key in enumerate(self.index_to_key) if key is not None]
        if len(counts := self.expandos.get("count", ())) == len(self):
            order.sort(key=lambda index: counts[index], reverse=True)
        _formats.write(fname, self.index_to_key, self.vectors, order, binary, write_header)

    @classmethod
    def load_word2vec_format(
        cls,
        fname: FilePath,
        fvocab: None = None,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
        limit: int | None = None,
        datatype: DTypeLike = np.float32,
        no_header: bool = False,
    ) -> KeyedVectors:
        """Read the first `limit` vectors of a word2vec file or, with `no_header`, a GloVe file."""
        refuse_others("load_word2vec_format", {"fvocab": fvocab}, {"fvocab": None})
        rows, vectors = _formats.read(
            fname, binary, encoding, unicode_errors, limit, datatype, no_header
        )
        self = cls(vectors.shape[1])
        self.vectors, self.index_to_key, self.key_to_index = vectors, list(rows), rows
        self.expandos["count"] = np.arange(len(rows), 0, -1)  # the file gives only their order
        return self

    def intersect_word2vec_format(
        self,
        fname: FilePath,
        lockf: float = 0.0,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
    ) -> None:
        """Give known words their vectors from a file, and `lockf` in ``vectors_lockf``."""
        wanted = {str(key): index for key, index in self.key_to_index.items()}
        found, vectors = _formats.read(fname, binary, encoding, unicode_errors, only=wanted)
        if vectors.shape[1] != self.vector_size:
            raise ValueError(
                f"intersect_word2vec_format: the vectors of {os.fspath(fname)!r} have size "
                f"{vectors.shape[1]}, but vector_size is {self.vector_size}"
            )
        rows = [wanted[word] for word in found]
        if len(self.vectors_lockf) != len(self):
            self.vectors_lockf = np.broadcast_to(self.vectors_lockf, len(self)).copy()
        self.vectors[rows], self.vectors_lockf[rows] = vectors, lockf

    def save(self, fname: FilePath, **options: object) -> None:
        """Write everything, in tinydnn's own format. The file is replaced atomically."""
        refuse_others("KeyedVectors.save", options, {"separately": None})
        _storage.save_state(fname, "KeyedVectors", self._state())

    @classmethod
    def load(cls, fname: FilePath, mmap: None = None) -> KeyedVectors:
        """Read what `save` wrote. This never runs code from the file."""
        refuse_others("KeyedVectors.load", {"mmap": mmap}, {"mmap": None})
        state = _storage.load_state(fname, "KeyedVectors")
        with _storage.restoring(fname):
            return cls._from_state(state)

    def _check_lengths(self) -> None:
        if len(self.vectors) != len(self):
            raise ValueError(f"there are {len(self)} keys, but {len(self.vectors)} vectors")

    def _state(self) -> dict[str, Any]:
        self._check_lengths()
        return {
            "keys": _storage.pack(self.index_to_key),
            "vectors": self.vectors,
            "vectors_lockf": self.vectors_lockf,
            "expandos": {
                attr: column.tolist() if column.dtype == object else column
                for attr, column in self.expandos.items()
            },
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> KeyedVectors:
        self = cls(state["vectors"].shape[1])
        self.vectors, self.vectors_lockf = state["vectors"], state["vectors_lockf"]
        self.index_to_key = keys = _storage.unpack(state["keys"])
        self._check_lengths()
        self.key_to_index = {key: index for index, key in enumerate(keys) if key is not None}
        for attr, column in state["expandos"].items():
            self.expandos[attr] = np.fromiter(column, object) if type(column) is list else column
        return self


def _listed(terms: Any) -> list[Any]:
    is_vector = isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind not in "OU"
    return [] if terms is None else [terms] if is_vector or isinstance(terms, _KEYS) else [*terms]


def _blanks(count: int, kind: np.dtype[Any]) -> NDArray[Any]:
    return np.full(count, None if kind.hasobject else 0, kind)
