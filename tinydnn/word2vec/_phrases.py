"""Phrases: finding the words that often come together, and joining them."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import Any, ClassVar, cast, overload

import numpy as np

from tinydnn import _core
from tinydnn.word2vec._corpus import logger
from tinydnn.word2vec._files import FilePath
from tinydnn.word2vec._phrase_table import PhraseTable
from tinydnn.word2vec._readers import Reader, stream
from tinydnn.word2vec._storage import load_state, restoring, save_state

ENGLISH_CONNECTOR_WORDS = frozenset(
    {"a", "an", "and", "at", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with",
     "without"}
)  # fmt: skip

_Sentences = Iterable[Iterable[str]]
_Scoring = str | Callable[..., float]
_SCORER_ARGUMENTS = (
    "worda_count", "wordb_count", "bigram_count", "len_vocab", "min_count", "corpus_word_count",
)  # fmt: skip


class _Joining:
    """What Phrases and FrozenPhrases share. Each attribute may be changed at any time."""

    min_count: float
    threshold: float
    delimiter: str
    scoring: _Scoring
    connector_words: frozenset[str]

    _kind: ClassVar[str] = "Phrases"
    _TABLE: ClassVar[tuple[str, type]]  # its attribute, and the type of its values
    _SAVED: ClassVar[tuple[str, ...]] = ("min_count", "threshold")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == self._TABLE[0] and not isinstance(value, PhraseTable):
            value = PhraseTable(self._TABLE[1], value)
        super().__setattr__(name, _checked(name, value))
        vars(self).pop("_joiner", None)

    @property
    def _mapping(self) -> PhraseTable[Any]:
        return cast("PhraseTable[Any]", getattr(self, self._TABLE[0]))

    @functools.cached_property
    def _joiner(self) -> _core.Joiner:
        table = self._mapping._table
        connectors = list(self.connector_words)
        return _core.Joiner(table, self.delimiter, connectors, self.threshold, *self._scorer())

    def _scorer(self) -> tuple[Any, ...]:
        return ()

    @overload
    def __getitem__(self, sentence: Iterable[str]) -> list[str]: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, sentence: _Sentences) -> _JoinedCorpus: ...
    def __getitem__(self, sentence: Iterable[Any]) -> list[str] | _JoinedCorpus:
        """A sentence with its phrases joined, or a corpus that joins them whenever it is read."""
        if type(sentence) is list and sentence and type(sentence[0]) is str:
            return self._joiner.join(sentence, False)
        if isinstance(sentence, (Reader, _JoinedCorpus)):  # a look at a pipe would use it up
            return _JoinedCorpus(self, sentence)
        items = iter(sentence)
        first = list(itertools.islice(items, 1))
        whole = itertools.chain(first, items)
        if first and isinstance(first[0], Iterable) and not isinstance(first[0], (str, bytes)):
            return _JoinedCorpus(self, whole if items is sentence else sentence)
        return self._joiner.join(sentence if isinstance(sentence, (str, bytes)) else whole, False)

    def analyze_sentence(self, sentence: Iterable[str]) -> Iterator[tuple[str, float | None]]:
        """Each phrase of the sentence with its score, and each other word with None."""
        return iter(self._joiner.join(sentence, True))

    def find_phrases(self, sentences: _Sentences) -> dict[str, float]:
        """The phrases that occur in `sentences`, and their scores."""
        return self._joiner.find(stream("Phrases", sentences))

    def save(self, fname: FilePath, separately: object = None) -> None:
        """Write everything except a scoring function of your own."""
        options = {name: np.asarray(getattr(self, name)).tolist() for name in self._SAVED}
        state = {
            "options": options,
            "delimiter": str(self.delimiter),
            "connector_words": sorted(map(str, self.connector_words)),
            "scoring": str(self.scoring) if isinstance(self.scoring, str) else None,
            "table": self._mapping.__getstate__(),
        }
        save_state(fname, self._kind, state)

    @classmethod
    def load(cls, fname: FilePath, mmap: str | None = None) -> Any:
        """Read what ``save`` wrote, frozen or not. As in gensim, `mmap` has no effect."""
        saved, state = load_state(fname, _Joining)
        kind = cls if saved._kind == cls._kind else saved
        model = kind.__new__(kind)
        with restoring(fname):
            for name in kind._SAVED:
                setattr(model, name, state["options"][name])
            model.delimiter, model.connector_words = state["delimiter"], state["connector_words"]
            model.scoring = state["scoring"] or _missing_scorer
            setattr(model, kind._TABLE[0], {})
            model._mapping.__setstate__(state["table"])
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_joiner"}


class Phrases(_Joining):
    """Finds pairs of words that often occur together, and joins them into tokens like new_york.

        phrases = Phrases(sentences)
        phrases[["in", "new", "york"]]  # ["in", "new_york"], if that pair scores high enough

    Indexing with a corpus, instead of one sentence, joins the phrases in each of its sentences. The
    options are gensim 4's:

    - `threshold` is the score above which a pair is a phrase. A higher one gives fewer phrases.
    - `min_count` is the least count of a pair that can be joined.
    - `scoring` is "default", "npmi" (whose scores lie from -1 to 1) or a function of your own.
    - `connector_words`, such as ``ENGLISH_CONNECTOR_WORDS``, may stand inside a phrase but not at
      its ends.
    - `delimiter` is the string that joins the words.
    - `max_vocab_size` bounds memory: beyond that many words and pairs, the rarest are dropped.
    """

    _kind, _TABLE = "Phrases", ("vocab", int)
    _SAVED = (
        "min_count", "threshold", "max_vocab_size", "progress_per", "min_reduce",
        "corpus_word_count",
    )  # fmt: skip

    def __init__(
        self,
        sentences: _Sentences | None = None,
        min_count: float = 5,
        threshold: float = 10.0,
        max_vocab_size: int = 40000000,
        delimiter: str = "_",
        progress_per: int = 10000,
        scoring: _Scoring = "default",
        connector_words: Iterable[str] = frozenset(),
    ) -> None:
        self.min_count, self.threshold, self.scoring = min_count, threshold, scoring
        self.max_vocab_size, self.progress_per = max_vocab_size, progress_per
        self.delimiter = delimiter
        self.connector_words = _checked("connector_words", connector_words)
        if scoring == "default" and threshold <= 0:
            raise ValueError(f"Phrases: threshold must be positive, got {threshold}")
        if scoring == "npmi" and not -1 <= threshold <= 1:
            raise ValueError(f"Phrases: threshold must be from -1 to 1 for npmi, got {threshold}")
        self.vocab: MutableMapping[str, int] = {}
        self.min_reduce, self.corpus_word_count = 1, 0
        if sentences is not None:
            self.add_vocab(sentences)

    def add_vocab(self, sentences: _Sentences) -> None:
        """Count `sentences` too. If reading them fails, the model stays as it was."""
        every = int(min(self.progress_per, 2**62))
        counts, words, min_reduce = self._joiner.count(
            stream("Phrases", sentences), self.max_vocab_size, _report, every
        )
        if self.vocab:
            new, counts = counts, self._mapping._table
            counts.add(new)
            self.min_reduce = max(self.min_reduce, min_reduce)
            if len(counts) > self.max_vocab_size:
                counts = counts.pruned(self.min_reduce)
                self.min_reduce += 1
        self.vocab = PhraseTable(int, counts)
        self.corpus_word_count += words

    def export_phrases(self) -> dict[str, float]:
        """Every phrase that it has counted, and its score."""
        return self._scores().copy()

    def freeze(self) -> FrozenPhrases:
        """A smaller and faster model, which has only the phrases and cannot count more."""
        return FrozenPhrases(self)

    def __repr__(self) -> str:
        return (
            f"Phrases<{len(self.vocab)} vocab, min_count={self.min_count}, "
            f"threshold={self.threshold}, max_vocab_size={self.max_vocab_size}>"
        )

    def _scores(self) -> PhraseTable[float]:
        if not self.delimiter:
            raise ValueError(
                "Phrases: with an empty delimiter, a phrase cannot be told from a word, so it "
                "cannot be exported or frozen; use find_phrases, or another delimiter"
            )
        return PhraseTable(float, self._joiner.scores())

    def _scorer(self) -> tuple[Any, ...]:
        scoring, constants = self.scoring, (self.min_count, self.corpus_word_count)
        if isinstance(scoring, str):
            return scoring, *constants

        def score(*counts: int) -> float:
            value = scoring(**dict(zip(_SCORER_ARGUMENTS, counts + constants, strict=True)))
            if not hasattr(value, "__float__"):
                raise TypeError(f"Phrases: scoring must return a number, got {value!r:.40}")
            return float(value)

        return (score,)


class FrozenPhrases(_Joining):
    """The phrases of a `Phrases` model, without its counts. ``phrasegrams`` has their scores."""

    _kind, _TABLE = "FrozenPhrases", ("phrasegrams", float)

    def __init__(self, phrases_model: Phrases) -> None:
        if not isinstance(phrases_model, Phrases):
            raise TypeError(f"FrozenPhrases: needs a Phrases, got {type(phrases_model).__name__}")
        for name in ("min_count", "threshold", "delimiter", "scoring", "connector_words"):
            setattr(self, name, getattr(phrases_model, name))
        self.phrasegrams: MutableMapping[str, float] = phrases_model._scores()

    def __repr__(self) -> str:
        return (
            f"FrozenPhrases<{len(self.phrasegrams)} phrases, min_count={self.min_count}, "
            f"threshold={self.threshold}>"
        )


Phraser = FrozenPhrases


class _JoinedCorpus:
    """The sentences of a corpus with their phrases joined, as often as the corpus can be read."""

    def __init__(self, model: _Joining, corpus: Any) -> None:
        self._model, self._corpus = model, corpus

    def __iter__(self) -> Iterator[list[str]]:
        sentences = stream("Phrases", self._corpus)
        while (joined := self._model._joiner.join_next(sentences)) is not None:
            yield joined

    def __len__(self) -> int:
        return len(self._corpus)

    def __getitem__(self, index: int | slice) -> Any:
        return self._model[self._corpus[index]]


def _checked(name: str, value: Any) -> Any:
    """The value that the attribute `name` takes when it is given `value`."""
    if name in ("min_count", "threshold", "max_vocab_size", "progress_per"):
        if not isinstance(value, numbers.Real) or math.isnan(value):
            error = ValueError if isinstance(value, numbers.Real) else TypeError
            raise error(f"Phrases: {name} must be a number, got {value!r:.40}")
        if name != "threshold" and value <= 0:
            raise ValueError(f"Phrases: {name} must be positive, got {value}")
    elif name == "delimiter" and not isinstance(value, str):
        raise TypeError(f"Phrases: delimiter must be a str, got {value!r:.40}")
    elif name == "connector_words":
        words = frozenset(value) if isinstance(value, Iterable) else {None}
        if isinstance(value, str) or not all(isinstance(word, str) for word in words):
            raise TypeError(f"Phrases: connector_words must be a set of str, got {value!r:.40}")
        return words
    elif name == "scoring" and value not in ("default", "npmi"):
        try:
            inspect.signature(value).bind(**dict.fromkeys(_SCORER_ARGUMENTS))
        except TypeError:
            raise ValueError(
                "Phrases: scoring must be 'default', 'npmi' or a function of "
                f"{', '.join(_SCORER_ARGUMENTS)}; got {value!r:.60}"
            ) from None
    return value


def _missing_scorer(**_: float) -> float:
    raise RuntimeError(
        "Phrases: this model was saved with a scoring function of your own, which a file cannot "
        "hold; set model.scoring to it again"
    )


def _report(sentences: int, distinct: int) -> None:
    logger.info("counted %d sentences, %d distinct words and pairs", sentences, distinct)
