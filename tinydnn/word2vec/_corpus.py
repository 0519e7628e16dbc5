"""Reading a corpus once, into word counts and a temporary file of word numbers."""

from __future__ import annotations

import logging
import tempfile
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from tinydnn import _core
from tinydnn.word2vec._readers import LineSentence as LineSentence  # where pickles look for it
from tinydnn.word2vec._readers import stream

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
            raise EmptyCorpus(f"{who}: the corpus is empty: it has no words")
        for word in self.words:
            if not isinstance(word, (str, int, np.integer)):
                raise TypeError(f"{who}: a word is a string or an integer, got {word!r:.40}")


class EmptyCorpus(ValueError, RuntimeError):
    """Bad input, for which gensim raises a RuntimeError."""


def _report(sentences: int, distinct: int) -> None:
    logger.info("read %d sentences, %d distinct words", sentences, distinct)
