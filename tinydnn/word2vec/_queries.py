"""The queries of KeyedVectors: similarities, distances and nearest neighbours."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinydnn.word2vec._cosines import Floats, cosines, largest, unit
from tinydnn.word2vec._options import refuse_others
from tinydnn.word2vec._table import KEYS, Key, Table, Values, without_tensors


class Queries(Table):
    """A table whose vectors are compared by their cosines."""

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
        """The `topn` keys nearest to a query, as (key, cosine similarity) pairs.

            wv.most_similar(positive=["king", "woman"], negative=["man"])

        The query is the sum of `positive` minus the sum of `negative`. Each is a key, a vector, or
        a list of those or of (key, weight) pairs. The given keys are left out of the result. With
        ``topn=None``, it returns an array of the cosines with all keys.
        """
        refuse_others("most_similar", options, {"indexer": None})
        pairs = [
            (term, sign) if isinstance(term, (*KEYS, np.ndarray)) else term
            for given, sign in ((positive, 1.0), (negative, -1.0))
            for term in _listed(given)
        ]
        if not pairs or any(np.isscalar(pair) or len(pair) != 2 for pair in pairs):
            raise ValueError(
                "most_similar: give keys, NumPy vectors, tensors or (key, weight) pairs"
            )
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
        terms = np.stack([self._term(term, True) for term in positive + negative])
        shifted = (1 + cosines(self.vectors[: restrict_vocab or None], terms)) / 2
        above, below = np.split(shifted, [len(positive)])
        return self._best(above.prod(0) / (below.prod(0) + 1e-6), topn, positive + negative)

    def _best(self, scores: Floats, topn: int | None, terms: Iterable[Any], start: int = 0) -> Any:
        if topn is None:
            return scores
        if topn < 1:
            return []
        given = {self.get_index(term, -1) for term in terms if isinstance(term, KEYS)}
        rows = range(len(self))[start:]
        best = [i for i in largest(scores, topn + len(given)) if rows[i] not in given]
        return [(self.index_to_key[rows[i]], float(scores[i])) for i in best[:topn]]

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
        self, vector: Values, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """`most_similar` for one vector."""
        return self.most_similar([_array(vector)], topn=topn, restrict_vocab=restrict_vocab)

    def most_similar_to_given(self, key1: Key, keys_list: Iterable[Key]) -> Any:
        """The one of `keys_list` that is nearest to `key1`."""
        if not (keys := [*without_tensors(keys_list)]):
            raise ValueError("most_similar_to_given: there are no keys to choose from")
        return keys[largest(cosines(self[keys], unit(self[key1])), 1)[0]]

    def similarity(self, w1: Key, w2: Key) -> Any:
        """The cosine between the vectors of two keys, as a NumPy scalar."""
        return self.get_vector(w1, True) @ self.get_vector(w2, True)

    def distance(self, w1: Key, w2: Key) -> Any:
        """The cosine distance, ``1 - similarity``."""
        return 1 - self.similarity(w1, w2)

    def distances(self, word_or_vector: Key | Values, other_words: Iterable[Key] = ()) -> Floats:
        """The cosine distance to each of `other_words` or, if there are none, to every key."""
        term = without_tensors(word_or_vector)
        query = self._term(term if isinstance(term, KEYS) else np.asarray(term), False)
        others = [other_words] if isinstance(other_words, str) else without_tensors(other_words)
        rows = self[keys] if others is not None and (keys := [*others]) else self.vectors
        return 1 - cosines(rows, unit(query))

    def closer_than(self, key1: Key, key2: Key) -> list[Any]:
        """The other keys that are nearer to `key1` than `key2` is, in the table's order."""
        closer = np.flatnonzero(self.distances(key1) < self.distances(key1, [key2])[0])
        keys = [self.index_to_key[row] for row in closer[closer != self.get_index(key1, -1)]]
        return [key for key in keys if key is not None]  # None marks a reserved row

    def rank(self, key1: Key, key2: Key) -> int:
        """The place of `key2` among the neighbours of `key1`, counting from 1."""
        return len(self.closer_than(key1, key2)) + 1

    def n_similarity(self, ws1: Sequence[Key], ws2: Sequence[Key]) -> Any:
        """The cosine between the mean vectors of two lists of keys, skipping unknown ones."""
        if not (len(ws1) and len(ws2)):
            raise ZeroDivisionError("n_similarity: one of the lists is empty")
        first, second = (self.get_mean_vector(keys, None, False, True) for keys in (ws1, ws2))
        return first @ second

    @staticmethod
    def cosine_similarities(vector_1: Values, vectors_all: Values) -> Floats:
        """The cosine between `vector_1` and each row of `vectors_all`."""
        return cosines(_array(vectors_all), unit(_array(vector_1)))

    def doesnt_match(self, words: Iterable[Key]) -> Any:
        """The one of `words` that is furthest from their mean, skipping unknown ones."""
        words = list(without_tensors(words))
        known = [word for word in words if word in self]
        if not known:
            raise ValueError(f"doesnt_match: none of {words} is in the vocabulary")
        scores = cosines(self[known], self.get_mean_vector(known))
        return known[int(scores.argmin())]


def _listed(given: Any) -> list[Any]:
    """A key, a vector or several of those, as a list."""
    terms = without_tensors(given)
    is_vector = isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind not in "OU"
    if terms is None:
        return []
    return [terms] if is_vector or isinstance(terms, KEYS) else [*map(without_tensors, terms)]


def _array(values: Values) -> Floats:
    return np.asarray(without_tensors(values))
