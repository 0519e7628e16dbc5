"""Scores of vectors on rated word pairs and on analogies."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from tinydnn.word2vec._cosines import Floats, unit
from tinydnn.word2vec._files import FilePath
from tinydnn.word2vec._test_sets import read_analogies, read_pairs

if TYPE_CHECKING:
    from tinydnn.word2vec._vectors import KeyedVectors

_SCORES = 1 << 24  # cosines in memory at once
_GUESSES = 5  # gensim looks this far down for an answer that is not a word of the question


class Correlation(NamedTuple):
    """A correlation coefficient and its two-sided p-value."""

    statistic: float
    pvalue: float

    @property
    def correlation(self) -> float:
        """SciPy's other name for `statistic`."""
        return self.statistic


class Vocabulary:
    """The first `limit` words. Of those that differ only in an ignored case, the first counts."""

    def __init__(self, vectors: KeyedVectors, limit: int | None, ignore_case: bool) -> None:
        self.fold = str.upper if ignore_case else str
        self.vectors = vectors.vectors[:limit]
        self.rows: dict[str, int] = {}
        words = enumerate(self.fold(str(key)) for key in vectors.index_to_key[:limit])
        self.first_rows = np.array([self.rows.setdefault(word, row) for row, word in words], int)

    def warn_of_lookalikes(self, path: FilePath, words: Iterable[str]) -> None:
        """Words match exactly, so another encoding of an accent quietly changes a score."""
        for word in words:
            forms = normalize("NFC", word), normalize("NFD", word), word.replace("\u2019", "'")
            if word not in self.rows and (known := [form for form in forms if form in self.rows]):
                warnings.warn(
                    f"{os.fspath(path)!r}: {word!a} counts as unknown, though the vocabulary has "
                    f"{known[0]!a}. Write accents and apostrophes as the vocabulary does",
                    stacklevel=4,
                )
                return


def word_pairs(
    known: Vocabulary, path: FilePath, delimiter: str | None, encoding: str, keep_unknown: bool
) -> tuple[Correlation, Correlation, float]:
    """What ``KeyedVectors.evaluate_word_pairs`` returns."""
    pairs = read_pairs(path, delimiter, encoding)
    known.warn_of_lookalikes(path, (known.fold(word) for pair in pairs for word in pair[:2]))
    scores, total, unknown = [], len(pairs), 0
    for first, second, rating in pairs:
        first, second = known.fold(first), known.fold(second)
        if first in known.rows and second in known.rows:
            a, b = unit(known.vectors[[known.rows[first], known.rows[second]]])
            scores.append((rating, float(a @ b)))
        else:
            unknown += 1
            scores += [(rating, 0.0)] * keep_unknown
    if len(scores) < 2:
        raise ValueError(
            f"a correlation needs two pairs, but of the {total} in {os.fspath(path)!r}, "
            f"{total - unknown} are in the vocabulary"
        )
    ratings, cosines = np.array(scores).T
    spearman = _correlation(_ranks(ratings), _ranks(cosines))
    return _correlation(ratings, cosines), spearman, unknown / total * 100


def analogies(
    known: Vocabulary, path: FilePath, encoding: str, keep_unknown: bool
) -> tuple[float, list[dict[str, Any]]]:
    """What ``KeyedVectors.evaluate_word_analogies`` returns."""
    sections: list[dict[str, Any]] = []
    questions = []
    for name, lines in read_analogies(path, encoding):
        sections.append({"section": name, "correct": [], "incorrect": []})
        questions += [(sections[-1], tuple(map(known.fold, words))) for words in lines]
    known.warn_of_lookalikes(path, (word for _, words in questions for word in words))
    rows = np.array([[known.rows.get(word, -1) for word in words] for _, words in questions])
    asked, right = (rows >= 0).all(axis=1), np.zeros(len(rows), bool)
    right[asked] = _answers(known, rows[asked, :3]) == rows[asked, 3]
    counted = asked | keep_unknown
    for index in np.flatnonzero(counted):
        section, words = questions[index]
        section["correct" if right[index] else "incorrect"].append(words)
    total = {key: [q for each in sections for q in each[key]] for key in ("correct", "incorrect")}
    accuracy = float(right.sum() / max(counted.sum(), 1))
    return accuracy, [*sections, {"section": "Total accuracy", **total}]


def _answers(known: Vocabulary, questions: NDArray[Any]) -> NDArray[Any]:
    """For each row (a, b, c), the word nearest to b - a + c, or -1 if there is no other."""
    vectors = unit(known.vectors)
    answers = np.full(len(questions), -1)
    step = max(_SCORES // max(len(vectors), 1), 1)
    for start in range(0, len(questions), step):
        given = questions[start : start + step]
        a, b, c = vectors[given.T]
        scores = (b + c - a) @ vectors.T
        np.put_along_axis(scores, given, -np.inf, axis=1)
        for index, (row, words) in enumerate(zip(scores, given.tolist(), strict=True), start):
            for _ in range(_GUESSES):
                best = row.argmax()
                if known.first_rows[best] not in words:
                    answers[index] = known.first_rows[best]
                    break
                row[best] = -np.inf
    return answers


def _ranks(values: Floats) -> Floats:
    """Equal values share the mean of their ranks."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (sizes.cumsum() - (sizes - 1) / 2)[groups]
    return np.where(np.isnan(values), np.nan, ranks)


def _correlation(x: Floats, y: Floats) -> Correlation:
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant has no correlation: NaN
        r = float(np.corrcoef(x, y)[0, 1])
    if math.isnan(r) or len(x) == 2:
        return Correlation(r, r if math.isnan(r) else 1.0)
    return Correlation(r, _beta(len(x) / 2 - 1, 0.5, 1 - r * r))  # Student's t-test


def _beta(a: float, b: float, x: float) -> float:
    """The regularized incomplete beta function, by its hypergeometric series."""
    if x <= 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):  # the series converges slowly here, and its mirror image quickly
        return 1 - _beta(b, a, 1 - x)
    total, term, n = 0.0, 1.0, 0
    while total + term != total:
        total, term, n = total + term, term * x * (a + b + n) / (a + 1 + n), n + 1
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) * total / a
