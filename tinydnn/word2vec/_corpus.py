"""Reading a corpus once, into word counts and a temporary file of word numbers."""

from __future__ import annotations

import array
import contextlib
import io
import itertools
import logging
import os
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from tinydnn.word2vec._files import explained, open_text, text_encoding

logger = logging.getLogger("tinydnn.word2vec")
_CHUNK = 1 << 18  # characters of a line, or word numbers, that are in memory at once
_LONGEST_WORD = 1 << 24


class LineSentence:
    """The lines of a text file, each as a list of the words that whitespace separates.

    `source` is a path, which may end in .gz, .bz2 or .xz, or an open file. Blank lines are skipped,
    and `limit` counts lines. A line is cut up only if `max_sentence_length` is given.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | IO[Any],
        max_sentence_length: int | None = None,
        limit: int | None = None,
        *,
        encoding: str = "utf-8",
    ) -> None:
        if max_sentence_length is not None and max_sentence_length < 1:
            raise ValueError(
                f"LineSentence: max_sentence_length must be positive, got {max_sentence_length}"
            )
        self.source, self.encoding = source, encoding
        self.max_sentence_length, self.limit = max_sentence_length, limit

    def __iter__(self) -> Iterator[list[str]]:
        line: list[str] = []
        for words, ends in self._parts():
            line += words
            if ends:
                size = self.max_sentence_length or len(line) or 1
                yield from (line[start : start + size] for start in range(0, len(line), size))
                line = []

    def _parts(self) -> Iterator[tuple[list[str], bool]]:
        """The words, some at a time, and whether they end a line, which may be of any length."""
        lines, rest, source = 0, "", self.source
        name = str(
            source if isinstance(source, (str, os.PathLike)) else getattr(source, "name", "")
        )
        with explained(name or "the corpus"), self._opened() as file:
            while lines != self.limit and (text := file.readline(_CHUNK)):
                if "\0" in text:
                    raise UnicodeError(f"it holds NUL, so it is not {self.encoding} text")
                words = (rest + text).split()
                rest = "" if text[-1].isspace() else words.pop()
                if len(rest) > _LONGEST_WORD:
                    raise ValueError(f"{name!r} has a word of over {_LONGEST_WORD:,} characters")
                lines += (ends := text[-1] == "\n")
                yield words, ends
        yield rest.split(), True

    @contextlib.contextmanager
    def _opened(self) -> Iterator[IO[str]]:
        source = self.source
        if isinstance(source, (str, os.PathLike)):
            with open_text(source, self.encoding) as file:
                yield file
            return
        if source.seekable():
            source.seek(0)
        if isinstance(source, io.TextIOBase):
            yield source
            return
        text = io.TextIOWrapper(source, text_encoding(self.encoding))
        try:
            yield text
        finally:
            text.detach()  # the file is the caller's to close


class Corpus:
    """Words are numbered as they first appear. In the file, -1 ends each sentence."""

    def __init__(self, sentences: Iterable[Iterable[Any]], log_every: int = 10000) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.sentences = self.total_words = self.longest = 0
        self.counts = np.zeros(0, np.int64)
        numbers: defaultdict[Any, int] = defaultdict(itertools.count().__next__)
        pending, length = array.array("i"), 0
        for words, ends in _parts(sentences):
            before = len(pending)
            try:
                pending.extend(map(numbers.__getitem__, words))
            except TypeError as error:
                raise TypeError(
                    f"Word2Vec: sentence {self.sentences} is not a list of words: {error}"
                ) from error
            length += len(pending) - before
            if ends and length:
                pending.append(-1)
                self.sentences += 1
                self.total_words += length
                self.longest, length = max(self.longest, length), 0
                if self.sentences % log_every == 0:
                    logger.info(
                        "read %d sentences, %d distinct words", self.sentences, len(numbers)
                    )
            if len(pending) >= max(_CHUNK, len(numbers)):
                self._flush(pending, len(numbers))
        self._flush(pending, len(numbers))
        self.words = list(numbers)
        if not self.words:
            raise EmptyCorpus("Word2Vec: the corpus is empty: it has no words")
        for word in self.words:
            if not isinstance(word, (str, int, np.integer)):
                raise TypeError(f"Word2Vec: a word is a string or an integer, got {word!r:.40}")

    def _flush(self, pending: array.array[int], distinct: int) -> None:
        counts = np.bincount(np.array(pending, np.int64) + 1, minlength=distinct + 1)[1:]
        counts[: len(self.counts)] += self.counts
        self.counts = counts
        self.file.write(pending)
        self.file.flush()
        del pending[:]


class EmptyCorpus(ValueError, RuntimeError):
    """Bad input, for which gensim raises a RuntimeError."""


def _parts(sentences: Iterable[Iterable[Any]]) -> Iterator[tuple[Iterable[Any], bool]]:
    if type(sentences) is LineSentence and not sentences.max_sentence_length:
        yield from sentences._parts()
        return
    if isinstance(sentences, (str, bytes, os.PathLike)):
        raise TypeError(
            "Word2Vec: sentences must be lists of words, not one string; pass a path as corpus_file"
        )
    for number, sentence in enumerate(sentences):
        if isinstance(sentence, (str, bytes)):
            raise TypeError(
                f"Word2Vec: sentence {number} is the string {sentence[:40]!r}, not a list of words "
                "(tokens); split() it"
            )
        yield sentence, True
