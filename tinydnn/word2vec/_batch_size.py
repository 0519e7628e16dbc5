"""How many windows a batch may have, and how high the learning rate may be.

All gradients in a batch come from the same weights, so their updates to one row are summed. The
limits here keep those sums from diverging.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from tinydnn.word2vec._model import Word2Vec

# This bounds the learning rate times the number of summed updates to a row. Text with a handful of
# words diverges from about 3.
_MAX_SUMMED = 2
# The same for the updates that one span gives a word, which all pull the same way. On text with
# bursts of a word, the loss starts to rise from about 1.
_MAX_IN_SPAN = 0.6
# In skip-gram, a window's pairs share their negative samples, so one draw moves a word by a whole
# window's updates. This bounds the learning rate, times the pairs in a window, times the chance
# that two words are the same. The loss starts to rise from about 0.15.
_MAX_SHARED = 0.08
_BATCH_BYTES = 2 << 20  # of vectors, so that a batch stays in cache
# The longest span and the fewest cursors. A span also sums the n-grams of the words on either side
# of it, which only a long one repays.
_SPANS, _SPANS_WITH_NGRAMS = (16, 16), (32, 4)
_MOST_SHARERS = 4


class Usage(NamedTuple):
    """Each array has a number for a row of a table: how often a window uses it."""

    windows: float  # in an epoch
    longest_sentence: int
    words: NDArray[Any]
    noise: NDArray[Any]  # for each negative sample
    nodes: NDArray[Any]  # of the Huffman tree; empty without one
    overlap: float  # how far an update to one word moves another, through their n-grams
    nearby_overlap: float  # the same for two words of one span, which may also be the same word


class BatchSize(NamedTuple):
    """csrc/text/windows.h explains the first three."""

    cursors: int
    span: int
    sharers: int
    highest_alpha: float
    node_rates: NDArray[Any]


def batch_size(model: Word2Vec, usage: Usage) -> BatchSize:
    context = model.window + 1 if model.shrink_windows else 2 * model.window
    context = max(min(context, usage.longest_sentence - 1), 1)
    # A mean of vectors is shorter than they are, and their sum is longer.
    factor = context if model.sg else max(context / 2, 1) if model.cbow_mean else context**2
    outputs = (model.negative and 1 + model.negative) + float(usage.nodes.sum())
    # A great overlap makes batches small, and a small one may by chance have only words alike.
    as_input = max(usage.words.max() + usage.overlap, 3 * usage.overlap) * max(outputs, 1)
    as_output = usage.words.max() + usage.noise.max() * model.negative
    summed = float(max(as_input, as_output) * factor)  # by one window, to the most frequent word
    repeats = context * max(outputs, 1) * float(np.square(usage.words).sum())
    limit = min(_MAX_SUMMED / summed, _MAX_SHARED / repeats if model.sg else math.inf)
    alpha = max(min(max(model.alpha, model.min_alpha), limit), 1e-9)

    cached = _BATCH_BYTES / ((context + outputs) * model.vector_size * 4)
    windows = min(_MAX_SUMMED / (summed * alpha), max(cached, 128), 1024, usage.windows / 16)
    longest, fewest = _SPANS_WITH_NGRAMS if usage.overlap else _SPANS
    in_span = usage.nearby_overlap * max(outputs, 1) * factor * alpha
    span = max(int(min(windows / fewest, longest, _MAX_IN_SPAN / max(in_span, 1e-9))), 1)
    sharers = min(1 << int(math.log2(max(windows / 4, 1))), _MOST_SHARERS)
    if model.sg and alpha * repeats > _MAX_SHARED / 8:  # spans and sharers both add to that sum
        span = sharers = 1
    cursors = max(int(windows / span / sharers), 1) * sharers
    most = _MAX_SUMMED / (cursors * span)
    # Every window passes the root. In place of tiny batches, the top nodes take smaller steps.
    node_rates = most / np.maximum(alpha * factor * usage.nodes, most)
    return BatchSize(cursors, span, sharers, min(most / summed, limit), node_rates)
