"""KeyedVectors: the table and its queries, with their scores and their files."""

from __future__ import annotations

import os
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from tinydnn.word2vec import _evaluation, _formats, _storage
from tinydnn.word2vec._files import FilePath
from tinydnn.word2vec._options import refuse_others
from tinydnn.word2vec._queries import Queries


class KeyedVectors(Queries):
    """Words, or integers, and their vectors, with gensim's interface.

    Row ``key_to_index[word]`` of ``vectors`` belongs to ``word``. Nothing is cached, so
    ``vectors`` may be written or replaced at any time. `count` reserves rows for `add_vector`.
    """

    _kind: ClassVar[str] = "KeyedVectors"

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
        """Score the vectors on a file of analogies.

        Each line ``a b c d`` means that a is to b as c is to d, and a line ``: name`` starts a
        section. Returns the accuracy, and a list of dicts with the keys "section", "correct" and
        "incorrect": one for each section and one for the total.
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
        """Replace the vectors of known words with those in a word2vec file.

        Later training scales those words' updates by `lockf`, so the default of 0 freezes them.
        """
        self._check_writable("intersect_word2vec_format")
        wanted = {str(key): index for key, index in self.key_to_index.items()}
        found, vectors = _formats.read(fname, binary, encoding, unicode_errors, only=wanted)
        if vectors.shape[1] != self.vector_size:
            raise ValueError(
                f"intersect_word2vec_format: the vectors of {os.fspath(fname)!r} have size "
                f"{vectors.shape[1]}, but vector_size is {self.vector_size}"
            )
        rows = [wanted[word] for word in found]
        self._lock(rows, lockf)
        self._write(rows, vectors)

    def _lock(self, rows: list[int], lockf: float) -> None:
        """Scale these words' steps in training."""
        self.vectors_lockf = np.broadcast_to(self.vectors_lockf, len(self)).copy()
        self.vectors_lockf[rows] = lockf

    def save(self, fname: FilePath, separately: object = None) -> None:
        """Write everything, in tinydnn's own format. The file is replaced atomically."""
        _storage.save_state(fname, self._kind, self._state())

    @classmethod
    def load(cls, fname: FilePath, mmap: str | None = None) -> KeyedVectors:
        """Read what `save` wrote. This never runs code from the file.

        With ``mmap="r"`` the vectors stay in the file, read-only. With ``"c"`` they may be
        written, and the file does not change.
        """
        saved, state = _storage.load_state(fname, cls, mmap)
        with _storage.restoring(fname):
            return saved._from_state(state)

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
        self._restore(state)
        return self

    def _restore(self, state: dict[str, Any]) -> None:
        self.vectors, self.vectors_lockf = state["vectors"], state["vectors_lockf"]
        self.index_to_key = keys = _storage.unpack(state["keys"])
        self._check_lengths()
        self.key_to_index = {key: index for index, key in enumerate(keys) if key is not None}
        for attr, column in state["expandos"].items():
            self.expandos[attr] = np.fromiter(column, object) if type(column) is list else column
