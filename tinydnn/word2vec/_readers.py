"""Text files as sentences."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from typing import IO, Any

from tinydnn import _core
from tinydnn.word2vec._files import FilePath, explained, open_text, text_encoding

_CHUNK = 1 << 18  # characters that are in memory at once
_LONGEST_WORD = 1 << 24


class Reader:
    """Sentences that are the lines of a text, which compiled code can split by itself."""

    def __init__(self, max_sentence_length: int | None) -> None:
        if max_sentence_length is not None and max_sentence_length < 1:
            raise ValueError(
                f"{type(self).__name__}: max_sentence_length must be positive, got "
                f"{max_sentence_length}"
            )
        self.max_sentence_length = max_sentence_length

    def __iter__(self) -> Iterator[list[str]]:
        yield from iter(self._split(type(self).__name__).next, None)

    def _split(self, who: str) -> _core.Sentences:
        longest = min(self.max_sentence_length or sys.maxsize, sys.maxsize)
        return _core.Sentences(who, self._blocks(), longest)

    def _blocks(self) -> Iterator[str]:
        """The text, in pieces that end in whitespace. The last one ends a line."""
        raise NotImplementedError


class LineSentence(Reader):
    """The lines of a text file, each as a list of the words that whitespace separates.

    `source` is a path, which may end in .gz, .bz2 or .xz, or an open file. Blank lines are skipped,
    and `limit` counts lines. A line is cut up only if `max_sentence_length` is given.
    """

    def __init__(
        self,
        source: FilePath | IO[Any],
        max_sentence_length: int | None = None,
        limit: int | None = None,
        *,
        encoding: str = "utf-8",
    ) -> None:
        super().__init__(max_sentence_length)
        self.source, self.limit, self.encoding = source, limit, encoding

    def _blocks(self) -> Iterator[str]:
        lines, rest, source = 0, "", self.source
        is_path = isinstance(source, (str, os.PathLike))
        name = str(source if is_path else getattr(source, "name", ""))
        with explained(name or "the corpus"), self._opened() as file:
            # What is read ahead from the caller's pipe could not be put back.
            by_line = self.limit is not None or not (is_path or file.seekable())
            read = file.readline if by_line else file.read
            while lines != self.limit and (text := read(_CHUNK)):
                if "\0" in text:
                    raise UnicodeError(f"it holds NUL, so it is not {self.encoding} text")
                lines += text[-1] == "\n"
                text = rest + text
                rest = "" if text[-1].isspace() else text.rsplit(None, 1)[-1]
                if len(rest) > _LONGEST_WORD:
                    raise ValueError(f"{name!r} has a word of over {_LONGEST_WORD:,} characters")
                yield text[: len(text) - len(rest)]
        yield rest + "\n"

    @contextlib.contextmanager
    def _opened(self) -> Iterator[IO[str]]:
        source = self.source
        if isinstance(source, (str, os.PathLike)):
            with open_text(source, self.encoding) as file:
                yield file
            return
        if not hasattr(source, "seekable"):  # as Python 3.10's SpooledTemporaryFile, around a file
            source = getattr(source, "_file", source)
        if source.seekable():
            source.seek(0)
        if isinstance(source.read(0), str):
            yield source
            return
        text = io.TextIOWrapper(source, text_encoding(self.encoding))
        try:
            yield text
        finally:
            text.detach()  # the file is the caller's to close


class Text8Corpus(Reader):
    """The words of a text file, `max_sentence_length` at a time, wherever its lines end.

    `fname` is a path, which may end in .gz, .bz2 or .xz, or an open file.
    """

    def __init__(
        self,
        fname: FilePath | IO[Any],
        max_sentence_length: int = 10000,
        *,
        encoding: str = "utf-8",
    ) -> None:
        super().__init__(max_sentence_length)
        self.fname, self.encoding = fname, encoding

    def _blocks(self) -> Iterator[str]:
        for text in LineSentence(self.fname, encoding=self.encoding)._blocks():
            yield text.replace("\n", " ")
        yield "\n"


class PathLineSentences(Reader):
    """The lines of every file in the folder `source`, in the order of the files' names.

    Each file is read as `LineSentence` reads it, and `limit` counts the lines of each. `source` may
    also be one file. ``input_files`` lists the paths.
    """

    def __init__(
        self,
        source: FilePath,
        max_sentence_length: int | None = 10000,
        limit: int | None = None,
        *,
        encoding: str = "utf-8",
    ) -> None:
        super().__init__(max_sentence_length)
        self.source, self.limit, self.encoding = source, limit, encoding
        path = os.path.expanduser(source)
        if os.path.isdir(path):
            self.input_files = [os.path.join(path, name) for name in sorted(os.listdir(path))]
        elif os.path.isfile(path):
            self.input_files = [path]
        else:
            raise ValueError(f"PathLineSentences: {path!r} is neither a folder nor a file")

    def _blocks(self) -> Iterator[str]:
        for path in self.input_files:
            yield from LineSentence(path, limit=self.limit, encoding=self.encoding)._blocks()


def stream(who: str, sentences: Iterable[Iterable[Any]]) -> _core.Sentences:
    """One pass over any corpus, for compiled code. Errors start with `who`."""
    # A subclass may give other sentences than its text has.
    if isinstance(sentences, Reader) and type(sentences).__iter__ is Reader.__iter__:
        return sentences._split(who)
    if isinstance(sentences, (str, bytes, os.PathLike)):
        remedy = "as corpus_file" if who in ("Word2Vec", "FastText") else "to LineSentence"
        raise TypeError(
            f"{who}: sentences must be lists of words, not one string; pass a path {remedy}"
        )
    return _core.Sentences(who, sentences)
