"""Reading a corpus once, into word counts and a temporary file of word numbers."""

from __future__ import annotations

import logging
import os
import tempfile
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn.word2vec._readers import LineSentence as LineSentence  # where pickles look for it
from tinydnn.word2vec._readers import Reader, stream

logger = logging.getLogger("tinydnn.word2vec")


class Corpus:
    """Words are numbered as they first appear. In the file, -1 ends each sentence."""

    def __init__(
        self, sentences: Iterable[Iterable[Any]], log_every: int = 10000, who: str = "Word2Vec"
    ) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.words, counts, self.sentences, self.longest = _core.number_words(
            stream(who, sentences), self.file.write, _report, int(min(log_every, 2**62))
        )
        self.file.flush()
        self.counts = np.frombuffer(counts, np.int64)
        self.total_words = int(self.counts.sum())
        if not self.words:
            is_text = isinstance(sentences, (Reader, list))
            hint = "" if is_text else ", or comes from a generator that has been read already"
            raise EmptyCorpus(f"{who}: the corpus is empty: it has no words{hint}")
        for word in self.words:
            if not isinstance(word, (str, int, np.integer)):
                raise TypeError(f"{who}: a word is a string or an integer, got {word!r:.40}")

    def excerpts(self, count: int = 64, length: int = 256) -> NDArray[Any]:
        """The numbers of the words in stretches of the text that are evenly spaced."""
        total = self.total_words + self.sentences
        starts = range(0, total, max(total // count, length))
        parts = (os.pread(self.file.fileno(), 4 * length, 4 * start) for start in starts)
        numbers = np.frombuffer(b"".join(parts), np.int32)
        return numbers[numbers >= 0]


class EmptyCorpus(ValueError, RuntimeError):
    """Bad input, for which gensim raises a RuntimeError."""


def _report(sentences: int, distinct: int) -> None:
    logger.info("read %d sentences, %d distinct words", sentences, distinct)
