"""How often training uses each word: subsampling, and the weights of negative samples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn.word2vec._vectors import KeyedVectors


def word_counts(wv: KeyedVectors) -> NDArray[Any]:
    """As float64, and at least 1."""
    return np.asarray(np.maximum(wv.expandos.get("count", np.ones(len(wv))), 1), np.float64)


def noise_shares(wv: KeyedVectors, exponent: float) -> NDArray[Any]:
    logits = np.log(word_counts(wv)) * exponent
    noise: NDArray[Any] = np.exp(logits - logits.max())
    noise /= noise.sum()
    return noise


def _frequencies(wv: KeyedVectors) -> tuple[NDArray[Any], NDArray[Any]]:
    """The count that each word is subsampled by, and the size of the corpus that it is from."""
    counts = word_counts(wv)
    total = max(np.sum(wv.expandos.get("count", counts)), 1)  # words not yet counted add nothing
    totals = wv.expandos.get("sample_total", np.zeros(len(wv)))
    own = np.where(totals > 0, wv.expandos.get("sample_count", counts), counts)
    return own, np.where(totals > 0, totals, total)


def fix_frequencies(wv: KeyedVectors, rows: NDArray[Any], counts: NDArray[Any]) -> None:
    """As in gensim, an update's words are subsampled by its counts alone, and others as before.

    Call it before the update's counts are added to ``count``.
    """
    own, totals = _frequencies(wv)
    own[rows], totals[rows] = counts, counts.sum()
    wv.expandos.update(sample_count=own.astype(np.int64), sample_total=totals.astype(np.int64))


def chances_to_keep(wv: KeyedVectors, sample: float) -> NDArray[Any]:
    """Mikolov's subsampling. As in gensim, from 1 on `sample` is the count at which it sets in."""
    counts, totals = _frequencies(wv)
    if not sample:
        return np.ones(len(counts))
    threshold = sample * totals if sample < 1 else int(sample * (3 + math.sqrt(5)) / 2)
    chances: NDArray[Any] = np.minimum(np.sqrt(threshold / counts) + threshold / counts, 1)
    return chances
