"""FastTextKeyedVectors: vectors for any word, from those of its character n-grams."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

import tinydnn
from tinydnn import _core
from tinydnn.nn import functional as F
from tinydnn.word2vec import _facebook
from tinydnn.word2vec._cosines import Floats, widened
from tinydnn.word2vec._files import FilePath
from tinydnn.word2vec._table import Key
from tinydnn.word2vec._vectors import KeyedVectors

_BLOCK = 1 << 13  # words whose n-grams are summed at a time
_TABLES = ("vectors_vocab", "vectors_ngrams", "vectors_vocab_lockf", "vectors_ngrams_lockf")


def ngram_buckets(
    words: Iterable[object], min_n: int, max_n: int, bucket: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Offsets and buckets: word i's n-grams fall in ``buckets[offsets[i] : offsets[i + 1]]``.

    They are fastText's, in its order. A key that is not a string is spelled as `str` spells it.
    """
    spellings = list(map(str, words))
    lengths = np.fromiter(map(len, spellings), np.int64, len(spellings))
    text = "".join(spellings).encode(errors="surrogatepass")
    return _core.ngram_buckets(text, lengths, *_checked(min_n, max_n, bucket))


class FastTextKeyedVectors(KeyedVectors):
    """KeyedVectors that also give a vector to a word outside the vocabulary.

    The n-grams of `min_n` to `max_n` characters are hashed to the `bucket` rows of
    ``vectors_ngrams``. An unseen word's vector is the mean of its n-grams' rows, and a known
    word's mean also takes in its row of ``vectors_vocab``. With ``bucket=0`` or
    ``max_n < min_n`` there are no n-grams.
    """

    _kind = "FastTextKeyedVectors"

    def __init__(
        self,
        vector_size: int,
        min_n: int,
        max_n: int,
        bucket: int,
        count: int = 0,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(vector_size, count, dtype)
        self.min_n, self.max_n, self.bucket = _checked(min_n, max_n, bucket)
        self.vectors_vocab: Floats = np.zeros((count, vector_size), dtype)
        self.vectors_ngrams: Floats = np.zeros((self.bucket, vector_size), dtype)
        self.vectors_vocab_lockf: Floats = np.ones(1, np.float32)
        self.vectors_ngrams_lockf: Floats = np.ones(1, np.float32)

    def __contains__(self, key: Key) -> bool:
        return self._is_unseen(key) or self.has_index_for(key)

    @property
    def buckets_word(self) -> Sequence[NDArray[np.uint32]]:
        """For each key, the buckets of its n-grams. They are computed when they are read."""
        return _Buckets(self)

    def get_sentence_vector(self, sentence: Sequence[Key]) -> Floats:
        """The mean of the vectors of a list of words, each scaled to length 1."""
        return self.get_mean_vector(sentence)

    def adjust_vectors(self) -> None:
        """Compute ``vectors`` from ``vectors_vocab`` and ``vectors_ngrams``."""
        self._check_tables()
        if not self.bucket:
            self.vectors = self.vectors_vocab
            return
        vectors = np.empty(self.vectors_vocab.shape, self.vectors_vocab.dtype)
        for block, sums, counts in self._ngram_sums(self.index_to_key):
            sums += widened(self.vectors_vocab[block])
            np.divide(sums, counts + 1, out=vectors[block], casting="unsafe")
        self.vectors = vectors

    def _ngram_sums(self, keys: Sequence[Any]) -> Iterator[tuple[slice, Floats, Floats]]:
        """For each block of `keys`, the sums of their n-grams' rows, and a column of counts."""
        table = tinydnn.from_numpy(np.require(self.vectors_ngrams, None, ("C", "A")))
        for start in range(0, len(keys), _BLOCK):
            block = slice(start, start + _BLOCK)
            offsets, buckets = ngram_buckets(keys[block], self.min_n, self.max_n, self.bucket)
            indices, starts = tinydnn.from_numpy(buckets), tinydnn.from_numpy(offsets[:-1])
            sums = widened(F.embedding_bag(indices, table, starts, mode="sum").numpy())
            yield block, sums, np.diff(offsets).astype(sums.dtype)[:, None]

    # Unseen words

    def _is_unseen(self, key: Key) -> bool:
        return bool(self.bucket) and isinstance(key, str) and key not in self.key_to_index

    def _buckets(self, key: Key) -> NDArray[np.int32]:
        return ngram_buckets([key], self.min_n, self.max_n, self.bucket)[1]

    def _row(self, key: Key) -> Floats:
        if not self._is_unseen(key):
            return super()._row(key)
        self._check_shape("vectors_ngrams", self.bucket)
        rows = widened(self.vectors_ngrams[self._buckets(key)])
        mean: Floats = rows.sum(axis=0) / max(len(rows), 1)
        return mean

    def _rows(self, keys: Iterable[Key]) -> Floats:
        return np.array(rows) if (rows := [*map(self._row, keys)]) else super()._rows([])

    # Changing

    def _grow(self, rows: int) -> None:
        if rows <= 0:
            return
        super()._grow(rows)
        self.vectors_vocab = np.pad(self.vectors_vocab, ((0, rows), (0, 0)))
        if len(locks := self.vectors_vocab_lockf) > 1:
            self.vectors_vocab_lockf = np.pad(locks, (0, rows), constant_values=1)

    def _check_writable(self, op: str) -> None:
        super()._check_writable(op)
        if not self.vectors_vocab.flags.writeable:  # as after adjust_vectors on mapped tables
            self.vectors_vocab = np.array(self.vectors_vocab)

    def _write(self, rows: list[int], vectors: Floats) -> None:
        """Also gives the words the rows of ``vectors_vocab`` that lead to these vectors."""
        for block, sums, counts in self._ngram_sums([self.index_to_key[row] for row in rows]):
            self.vectors_vocab[rows[block]] = widened(vectors[block]) * (counts + 1) - sums
        super()._write(rows, vectors)

    def _lock(self, rows: list[int], lockf: float) -> None:
        self.vectors_vocab_lockf = np.broadcast_to(self.vectors_vocab_lockf, len(self)).copy()
        self.vectors_vocab_lockf[rows] = lockf
        if rows and self.bucket:
            words = [self.index_to_key[row] for row in rows]
            rates = np.broadcast_to(self.vectors_ngrams_lockf, self.bucket).copy()
            rates[ngram_buckets(words, self.min_n, self.max_n, self.bucket)[1]] = lockf
            self.vectors_ngrams_lockf = rates

    # Files

    @classmethod
    def load_word2vec_format(cls, *args: object, **options: object) -> NoReturn:
        """Always raises, because such a file has no n-grams."""
        raise TypeError(
            "a word2vec file has no n-grams; use KeyedVectors.load_word2vec_format, or "
            "load_facebook_vectors for fastText's .bin files"
        )

    def _check_shape(self, name: str, rows: int) -> None:
        if (shape := getattr(self, name).shape) != (rows, self.vector_size):
            raise ValueError(f"{name} must have shape {(rows, self.vector_size)}, but has {shape}")

    def _check_tables(self) -> None:
        self._check_shape("vectors_vocab", len(self))
        self._check_shape("vectors_ngrams", self.bucket)

    def _state(self) -> dict[str, Any]:
        self._check_tables()
        state = super()._state() | {name: getattr(self, name) for name in _TABLES}
        if self.vectors_vocab is self.vectors:
            state["vectors_vocab"] = None
        return state | {"ngrams": _checked(self.min_n, self.max_n, self.bucket)}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> FastTextKeyedVectors:
        self = cls(state["vectors"].shape[1], 0, 0, 0)
        self._restore(state)
        self.min_n, self.max_n, self.bucket = _checked(*state["ngrams"])
        vars(self).update({name: state[name] for name in _TABLES})
        if state["vectors_vocab"] is None:
            self.vectors_vocab = self.vectors
        self._check_tables()
        return self


def load_facebook_vectors(path: FilePath, encoding: str = "utf-8") -> FastTextKeyedVectors:
    """The vectors in a ``.bin`` file of fastText's, which may be compressed.

    Bytes of a word that are not in `encoding` become backslash escapes, with a warning.
    """
    header, counts, matrix = _facebook.read(path, encoding)
    wv = FastTextKeyedVectors(header.dim, 0, 0, 0)
    wv.min_n, wv.max_n, wv.bucket = _checked(header.min_n, header.max_n, header.bucket)
    wv.index_to_key = list(counts)
    wv.key_to_index = {word: row for row, word in enumerate(counts)}
    wv.expandos["count"] = np.fromiter(counts.values(), np.int64, len(counts))
    wv.vectors_vocab, wv.vectors_ngrams = matrix[: len(wv)], matrix[len(wv) : len(wv) + wv.bucket]
    wv.adjust_vectors()
    return wv


class _Buckets(Sequence[NDArray[np.uint32]]):
    def __init__(self, wv: FastTextKeyedVectors) -> None:
        self._wv = wv

    def __len__(self) -> int:
        return len(self._wv)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        return self._wv._buckets(self._wv.index_to_key[index]).view(np.uint32)


def _checked(min_n: int, max_n: int, bucket: int) -> tuple[int, int, int]:
    """The three as Python's integers, with no buckets if there are no n-grams."""
    for name, value in (("min_n", min_n), ("max_n", max_n), ("bucket", bucket)):
        if not isinstance(value, (int, np.integer)) or not 0 <= value < 2**31:
            raise ValueError(f"{name} must be an integer from 0 to 2**31 - 1, got {value!r}")
    return int(min_n), int(max_n), int(bucket) if min_n <= max_n else 0
