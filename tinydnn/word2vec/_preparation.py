"""The flags and steps by which ``tinydnn-word2vec train`` turns a raw text file into sentences."""

from __future__ import annotations

import argparse
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tinydnn.word2vec._phrases import ENGLISH_CONNECTOR_WORDS, Phrases
from tinydnn.word2vec._readers import LineSentence, Reader
from tinydnn.word2vec._tokens import simple_preprocess

_PHRASE_SENTENCE = 10000  # words; joining holds a sentence in memory, so a longer line is cut


def add_flags(train: argparse.ArgumentParser, positive: Callable[[str], int]) -> None:
    """Add the flags that `sentences` reads."""
    flag = train.add_argument_group("tokenizing", "Each of these turns it on.").add_argument
    flag("--tokenize", action="store_true", help="keep only runs of letters, in lower case")
    flag("--deacc", action="store_true", help="remove accents")
    flag("--min-len", type=positive, help="shorter words are dropped (2)")
    flag("--max-len", type=positive, help="longer words are dropped (15)")

    flag = train.add_argument_group("phrases", "Each of these turns them on.").add_argument
    flag("--phrases", action="store_true", help="join words that go together, as in new_york")
    flag("--phrase-passes", type=positive, help="number of passes; 2 finds longer phrases (1)")
    flag("--phrase-min-count", type=positive, help="rarer pairs are not joined (5)")
    flag("--phrase-threshold", type=float, help="a higher one joins fewer (10; for npmi, 0.5)")
    flag("--phrase-scoring", choices=["default", "npmi"], help="how a pair is scored")
    flag(
        "--connector-words",
        metavar="WORDS",
        help="may stand inside a phrase: 'english', or a list such as de,la,le",
    )


def sentences(args: argparse.Namespace) -> Iterable[list[str]]:
    """The sentences that the flags ask for. The corpus is read once, when they are first needed."""
    text: Reader = LineSentence(args.corpus, encoding=args.encoding)
    lengths = _given(min_len=args.min_len, max_len=args.max_len)
    if args.tokenize or args.deacc or lengths:
        text = _Tokenized(text, args.deacc, **lengths)
    options = _given(
        min_count=args.phrase_min_count,
        threshold=args.phrase_threshold,
        scoring=args.phrase_scoring,
        connector_words=args.connector_words,
    )
    if not (args.phrases or args.phrase_passes or options):
        return text
    if args.phrase_scoring == "npmi":
        options.setdefault("threshold", 0.5)
    if args.connector_words is not None:
        words = args.connector_words.replace(",", " ").split()
        is_english = args.connector_words.lower() == "english"
        options["connector_words"] = ENGLISH_CONNECTOR_WORDS if is_english else words
    return _with_phrases(text, args.phrase_passes or 1, options)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class _Tokenized(Reader):
    def __init__(self, raw: Reader, deacc: bool, min_len: int = 2, max_len: int = 15) -> None:
        if min_len > max_len:
            raise ValueError(f"--min-len {min_len} is over --max-len {max_len}, so no word is left")
        super().__init__(None)
        self._raw, self._options = raw, (deacc, min_len, max_len)

    def _blocks(self) -> Iterator[str]:
        is_empty = True
        for text in self._raw._blocks():
            # An accent that is stored apart from its letter would split the word.
            lines = unicodedata.normalize("NFC", text).split("\n")
            tokenized = (" ".join(simple_preprocess(line, *self._options)) for line in lines)
            yield (block := "\n".join(tokenized) + " ")
            is_empty = is_empty and block.isspace()
        if is_empty:
            _, least, most = self._options
            raise ValueError(f"--tokenize found no word of {least} to {most} letters in the corpus")


def _with_phrases(text: Reader, passes: int, options: dict[str, Any]) -> Iterator[list[str]]:
    Phrases(**options)  # a bad option fails before the reading
    # Each pass reads the text again, which a pipe cannot give, and tokenizing it again is slow.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as copy:
        copy.writelines(text._blocks())
        joined: Iterable[list[str]] = LineSentence(copy, _PHRASE_SENTENCE)
        for _ in range(passes):
            # Not frozen, which would lose most phrases of phrases.
            joined = Phrases(joined, **options)[joined]
        yield from joined
