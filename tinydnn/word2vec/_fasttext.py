"""FastText: Word2Vec, where a word's vector is the mean of its own row and its n-grams' rows."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tinydnn
from tinydnn.word2vec._epochs import Source, rates_of
from tinydnn.word2vec._files import FilePath
from tinydnn.word2vec._model import Sentences, Word2Vec
from tinydnn.word2vec._options import refuse_others
from tinydnn.word2vec._subwords import FastTextKeyedVectors, ngram_buckets
from tinydnn.word2vec._vectors import KeyedVectors


class FastText(Word2Vec):
    """Word vectors made of character n-grams, so that a word outside the vocabulary has one too.

    The n-grams have `min_n` to `max_n` characters, and are hashed to `bucket` rows. All other
    options are Word2Vec's.
    """

    wv: FastTextKeyedVectors
    word_ngrams = 1
    _kind = "FastText"

    def __init__(
        self,
        sentences: Sentences = None,
        corpus_file: FilePath | None = None,
        *,
        min_n: int = 3,
        max_n: int = 6,
        bucket: int = 2000000,
        word_ngrams: int = 1,
        **options: Any,
    ) -> None:
        refuse_others("FastText", {"word_ngrams": word_ngrams}, {"word_ngrams": 1})
        self.wv = FastTextKeyedVectors(0, min_n, max_n, bucket)
        super().__init__(sentences, corpus_file, **options)

    def _new_vectors(self, dtype: np.dtype[Any]) -> FastTextKeyedVectors:
        wv = self.wv
        return FastTextKeyedVectors(self.vector_size, wv.min_n, wv.max_n, wv.bucket, dtype=dtype)

    @staticmethod
    def _restored_vectors(state: dict[str, Any]) -> FastTextKeyedVectors:
        return FastTextKeyedVectors._from_state(state)

    def _add_rows(self, old: int, fresh: NDArray[Any]) -> None:
        wv, bound = self.wv, 1 / self.vector_size
        wv.vectors_vocab, wv.vectors_vocab_lockf = self._extended(
            wv.vectors_vocab, wv.vectors_vocab_lockf, old, fresh
        )
        if not old:
            seed = int(np.random.default_rng([self.seed, 0, 2]).integers(2**63))
            wv.vectors_ngrams = np.empty((wv.bucket, self.vector_size), fresh.dtype)
            generator = tinydnn.Generator().manual_seed(seed)
            # In blocks, since uniform_ makes a copy.
            for rows in tinydnn.from_numpy(wv.vectors_ngrams).split(2**22 // self.vector_size):
                rows.uniform_(-bound, bound, generator=generator)
        wv.adjust_vectors()

    def _take_ngrams(self, vectors: KeyedVectors) -> None:
        wv = self.wv
        if not (isinstance(vectors, FastTextKeyedVectors) and vectors.bucket):
            return
        theirs = {name: getattr(vectors, name) for name in ("min_n", "max_n", "bucket")}
        if any(getattr(wv, name) != value for name, value in theirs.items()):
            options = ", ".join(f"{name}={value}" for name, value in theirs.items())
            warnings.warn(f"start_from: the n-grams are not copied without {options}", stacklevel=3)
            return
        wv.vectors_ngrams = np.array(vectors.vectors_ngrams, wv.vectors.dtype)
        wv.adjust_vectors()

    def _input_tables(self) -> dict[str, Source]:
        wv = self.wv
        wv._check_tables()
        if np.any(wv.vectors_lockf != 1):
            raise ValueError(
                "FastText: vectors_lockf does not apply, since vectors are computed; set "
                "vectors_vocab_lockf and vectors_ngrams_lockf"
            )
        names = {"words": "vectors_vocab", "ngrams": "vectors_ngrams"}
        return {
            table: Source(wv, name, rates_of(wv, f"{name}_lockf", len(getattr(wv, name))))
            for table, name in names.items()
            if table == "words" or wv.bucket
        }

    def _ngrams(self) -> list[NDArray[Any]]:
        wv = self.wv
        return [*ngram_buckets(wv.index_to_key, wv.min_n, wv.max_n, wv.bucket)] if wv.bucket else []

    def _refresh_vectors(self) -> None:
        self.wv.adjust_vectors()
