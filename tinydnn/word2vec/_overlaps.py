"""How far an update to one word moves other words, or the word itself, through shared rows.

`offsets` and `buckets` are as `ngram_buckets` makes them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCK = 1 << 13  # words
_NEARBY = 16  # words
_MOST_GAIN = 4


def ngram_overlap(shares: NDArray[Any], offsets: NDArray[Any], buckets: NDArray[Any]) -> float:
    """The share of an update to one word of the text that reaches another, through n-grams."""
    words = np.argsort(-shares, kind="stable")[:_BLOCK]  # the most frequent stand for all
    found, lengths = _ngrams_of(words, offsets, buckets)
    rows = np.unique(found, return_inverse=True)[1]
    weights = shares[words] / shares[words].sum()
    updates = np.bincount(rows, np.repeat(weights, lengths))
    return float((updates[rows] * np.repeat(weights / (lengths + 1), lengths)).sum())


def nearby_overlap(text: NDArray[Any], *ngrams: NDArray[Any]) -> float:
    """The share of an update to one word of `text` that reaches another one close to it."""
    groups, rows, owners = np.arange(len(text)) // _NEARBY, text, np.arange(len(text))
    if ngrams:
        found, lengths = _ngrams_of(text, *ngrams)
        rows, owners = (
            np.append(rows, found + np.int64(2**31)),
            np.append(owners, owners.repeat(lengths)),
        )
    _, places, counts = np.unique(
        groups[owners] << 32 | rows, return_inverse=True, return_counts=True
    )
    others = (counts[places] - 1) / np.bincount(owners)[owners]
    return float(others.sum() / max(len(text) * (_NEARBY - 1), 1))


def ngram_damping(offsets: NDArray[Any], buckets: NDArray[Any]) -> NDArray[Any]:
    """A factor for each word's steps, which is below 1 for a word such as "looooool".

    An n-gram that a word has m times gets m updates, and each counts m times in the word's vector.
    """
    gains = []
    for start in range(0, len(offsets) - 1, _BLOCK):
        edges = offsets[start : start + _BLOCK + 1]
        lengths = np.diff(edges)
        words = np.repeat(np.arange(len(lengths)), lengths)
        pairs, repeats = np.unique(words << 32 | buckets[edges[0] : edges[-1]], return_counts=True)
        gains.append((np.bincount(pairs >> 32, repeats**2, len(lengths)) + 1) / (lengths + 1))
    return np.asarray(np.minimum(_MOST_GAIN / np.concatenate(gains), 1))


def _ngrams_of(
    words: NDArray[Any], offsets: NDArray[Any], buckets: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The words' buckets in a row, and how many each word has."""
    lengths = offsets[words + 1] - offsets[words]
    places = np.repeat(offsets[words] - lengths.cumsum() + lengths, lengths)
    return buckets[places + np.arange(len(places))], lengths
