"""Word2Vec: its options, its vocabulary, and saving it."""

from __future__ import annotations

import math
import numbers
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tinydnn
from tinydnn._numpy import numpy_dtype
from tinydnn.word2vec._corpus import Corpus, EmptyCorpus, LineSentence, logger
from tinydnn.word2vec._cosines import widened
from tinydnn.word2vec._epochs import Epochs, fix_frequencies
from tinydnn.word2vec._options import refuse_others
from tinydnn.word2vec._storage import load_state, restoring, save_state
from tinydnn.word2vec._training import Loss, negative_sampling_loss
from tinydnn.word2vec._vectors import KeyedVectors
from tinydnn.word2vec.callbacks import CallbackAny2Vec

_Sentences = Iterable[Iterable[Any]] | None
_Path = str | os.PathLike[str]

# Each option's kind, and its least and greatest value.
_INTEGER, _REAL = numbers.Integral, numbers.Real
_LIMITS: dict[str, tuple[type, float, float]] = {
    "vector_size": (_INTEGER, 1, 2**16), "window": (_INTEGER, 1, math.inf),
    "min_count": (_REAL, 0, math.inf), "sg": (_INTEGER, 0, 1), "negative": (_INTEGER, 1, 2**12),
    "ns_exponent": (_REAL, -100, 100), "sample": (_REAL, 0, 2**63), "alpha": (_REAL, 0, 2**63),
    "min_alpha": (_REAL, 0, 2**63), "epochs": (_INTEGER, 1, math.inf),
    "workers": (_INTEGER, 1, math.inf), "seed": (_INTEGER, 0, math.inf),
    "cbow_mean": (_INTEGER, 0, 1), "shrink_windows": (_INTEGER, 0, 1),
}  # fmt: skip
_FIXED = {
    "hs": 0, "max_vocab_size": None, "hashfxn": hash, "null_word": 0, "trim_rule": None,
    "sorted_vocab": 1, "batch_words": 10000, "comment": None,
}  # fmt: skip
_SAVED = (
    *_LIMITS, "max_final_vocab", "compute_loss", "encoding", "corpus_count", "corpus_total_words",
    "train_count", "total_train_time", "running_training_loss", "epoch_losses",
)  # fmt: skip


class Word2Vec:
    """Word vectors from skip-gram (``sg=1``) or CBOW, with negative sampling.

    The options are gensim 4's; docs/word2vec.md lists them. Given `sentences` (any iterable of word
    lists, which is read once) or a `corpus_file`, it builds the vocabulary and trains. The vectors
    are in ``wv``. A seed gives the same ones at any number of `workers`.
    """

    def __init__(
        self,
        sentences: _Sentences = None,
        corpus_file: _Path | None = None,
        *,
        vector_size: int = 100,
        window: int = 5,
        min_count: int = 5,
        sg: int = 0,
        negative: int = 5,
        ns_exponent: float = 0.75,
        sample: float = 1e-3,
        alpha: float = 0.025,
        min_alpha: float = 0.0001,
        epochs: int = 5,
        workers: int = 3,
        seed: int = 1,
        compute_loss: bool = False,
        callbacks: Iterable[CallbackAny2Vec] = (),
        cbow_mean: int = 1,
        shrink_windows: bool = True,
        max_final_vocab: int | None = None,
        dtype: Any = tinydnn.float32,
        encoding: str = "utf-8",
        loss: Loss = negative_sampling_loss,
        progress: bool = False,
        **others: Any,
    ) -> None:
        refuse_others("Word2Vec", others, _FIXED)
        self.vector_size, self.window, self.min_count, self.sg = vector_size, window, min_count, sg
        self.negative, self.ns_exponent, self.sample = negative, ns_exponent, sample or 0
        self.alpha, self.min_alpha, self.epochs = alpha, min_alpha, epochs
        self.workers, self.seed, self.compute_loss = workers, seed, compute_loss
        self.cbow_mean, self.shrink_windows = cbow_mean, shrink_windows
        self.max_final_vocab, self.encoding, self.loss, self.hs = max_final_vocab, encoding, loss, 0
        self._check_options()
        self.wv = KeyedVectors(vector_size, dtype=_table_dtype(dtype))
        self.syn1neg: NDArray[Any] = np.zeros_like(self.wv.vectors)
        self.corpus_count = self.corpus_total_words = self.train_count = 0
        self.total_train_time = self.running_training_loss = 0.0
        self.epoch_losses: list[float] = []
        self._spent: tuple[Iterator[Any], Corpus] | None = None
        if sentences is not None or corpus_file is not None:
            corpus = self._read(sentences, corpus_file)
            self._spent = None
            self._extend_vocabulary(corpus, False, min_count)
            self._train(corpus, list(callbacks), progress, 1.0)

    def build_vocab(
        self,
        corpus_iterable: _Sentences = None,
        corpus_file: _Path | None = None,
        update: bool = False,
        progress_per: int = 10000,
        *,
        min_count: int | None = None,
        **others: Any,
    ) -> None:
        """Count the words and give them random vectors. With `update`, add to those it has."""
        refuse_others("build_vocab", others, {"keep_raw_vocab": False, "trim_rule": None})
        self._check_options()
        if update and not len(self.wv):
            raise RuntimeError("build_vocab: there is no vocabulary to update; build one first")
        corpus = self._read(corpus_iterable, corpus_file, progress_per)
        min_count = self.min_count if min_count is None else _checked("min_count", min_count)
        self._extend_vocabulary(corpus, update, min_count)
        if not update:
            self.min_count = min_count

    def train(
        self,
        corpus_iterable: _Sentences = None,
        corpus_file: _Path | None = None,
        total_examples: int | None = None,
        total_words: int | None = None,
        epochs: int | None = None,
        start_alpha: float | None = None,
        end_alpha: float | None = None,
        *,
        report_delay: float = 1.0,
        compute_loss: bool = False,
        callbacks: Iterable[CallbackAny2Vec] = (),
        progress: bool = False,
        **others: Any,
    ) -> tuple[int, int]:
        """Train on, and return how many words were used and how many were read.

        The corpus is counted as it is read, so `total_examples` and `total_words` are not needed.
        """
        refuse_others("train", others, {"word_count": 0, "queue_factor": 2})
        if not len(self.wv):
            raise RuntimeError("train: there is no vocabulary; call build_vocab() first")
        self._check_options()
        epochs = _checked("epochs", self.epochs if epochs is None else epochs)
        first = _checked("alpha", self.alpha if start_alpha is None else start_alpha)
        last = _checked("min_alpha", self.min_alpha if end_alpha is None else end_alpha)
        corpus = self._read(corpus_iterable, corpus_file)
        found = corpus.sentences, corpus.total_words
        if total_examples not in (None, found[0]) or total_words not in (None, found[1]):
            logger.info("the corpus has %d sentences and %d words, which set the schedule", *found)
        self.epochs, self.alpha, self.min_alpha = epochs, first, last  # which gensim keeps too
        self.compute_loss = compute_loss
        return self._train(corpus, list(callbacks), progress, report_delay)

    def get_latest_training_loss(self) -> float:
        """The sum of all losses since training last began. ``epoch_losses`` has each epoch's."""
        return self.running_training_loss

    def predict_output_word(
        self, context_words_list: Iterable[Any], topn: int = 10
    ) -> list[tuple[Any, float]] | None:
        """The likeliest centre words and their probabilities, or None if no word is known."""
        known = [word for word in context_words_list if word in self.wv]
        if not known:
            return None
        context = self.wv[known].sum(0) / (len(known) if self.cbow_mean else 1)
        chances = tinydnn.from_numpy(widened(self.syn1neg) @ context).softmax(0)
        best = chances.topk(min(topn, len(chances))).indices.tolist()
        return [(self.wv.index_to_key[row], chances[row].item()) for row in best]

    def start_from(self, vectors: KeyedVectors, freeze: bool | Iterable[Any] = False) -> None:
        """Take the given vectors for the words that the vocabulary shares with them.

        `freeze` keeps all of those as they are in training, or else the words that it lists.
        """
        wv = self.wv
        if not len(wv):
            raise RuntimeError("start_from: there is no vocabulary; call build_vocab() first")
        if vectors.vector_size != wv.vector_size:
            raise ValueError(
                f"start_from: the vectors have size {vectors.vector_size}, not {wv.vector_size}"
            )
        shared = [word for word in wv.index_to_key if word in vectors.key_to_index]
        if not shared:
            raise ValueError("start_from: none of the vectors' words is in the vocabulary")
        if not isinstance(freeze, Iterable):
            freeze = shared if freeze else []
        frozen = [wv.get_index(word) for word in ([freeze] if isinstance(freeze, str) else freeze)]
        wv.vectors[[wv.key_to_index[word] for word in shared]] = vectors.vectors[
            [vectors.key_to_index[word] for word in shared]
        ]
        wv.vectors_lockf = np.broadcast_to(wv.vectors_lockf, len(wv)).copy()
        wv.vectors_lockf[frozen] = 0

    def save(self, fname: _Path) -> None:
        """Write everything needed to resume training, except callbacks and a custom loss."""
        options = {name: np.asarray(getattr(self, name)).tolist() for name in _SAVED}
        state = {"options": options, "wv": self.wv._state(), "syn1neg": self.syn1neg}
        save_state(
            fname, "Word2Vec", {**state, "own_loss": self.loss is not negative_sampling_loss}
        )

    @classmethod
    def load(cls, fname: _Path, **others: Any) -> Word2Vec:
        """Read what ``save`` wrote."""
        refuse_others("load", others, {"mmap": None})
        state, model = load_state(fname, "Word2Vec"), cls.__new__(cls)
        Word2Vec.__init__(model)
        with restoring(fname):
            vars(model).update({name: state["options"][name] for name in _SAVED})
            model.wv = KeyedVectors._from_state(state["wv"])
            model.syn1neg = np.asarray(state["syn1neg"])
            model.loss = _missing_loss if state["own_loss"] else negative_sampling_loss
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_spent": None}

    def __repr__(self) -> str:
        return f"Word2Vec<vocab={len(self.wv)}, vector_size={self.vector_size}, alpha={self.alpha}>"

    def _check_options(self) -> None:
        refuse_others("Word2Vec", {"hs": self.hs}, _FIXED)
        for name in _LIMITS:
            _checked(name, getattr(self, name))
        if self.max_final_vocab is not None and self.max_final_vocab < 1:
            raise ValueError(
                f"Word2Vec: max_final_vocab must be positive, got {self.max_final_vocab}"
            )

    def _read(self, sentences: _Sentences, path: _Path | None, log_every: int = 10000) -> Corpus:
        if path is not None and sentences is None:
            if not isinstance(path, (str, os.PathLike)):
                raise TypeError(f"Word2Vec: corpus_file must be a path, got {type(path).__name__}")
            sentences = LineSentence(path, encoding=self.encoding)
        elif path is not None or sentences is None:
            raise TypeError("Word2Vec: give either sentences (corpus_iterable) or corpus_file")
        if isinstance(sentences, LineSentence) and self.encoding not in (
            "utf-8",
            sentences.encoding,
        ):
            raise ValueError("Word2Vec: encoding is for corpus_file; give it to LineSentence")
        try:
            corpus, self._spent = Corpus(sentences, max(log_every, 1)), None
        except EmptyCorpus:
            if self._spent and self._spent[0] is sentences:
                return self._spent[1]
            raise
        # A generator that build_vocab() has used up may be passed to train() next.
        if isinstance(sentences, Iterator) and not hasattr(sentences, "__len__"):
            self._spent = sentences, corpus
        return corpus

    def _extend_vocabulary(self, corpus: Corpus, update: bool, min_count: float) -> None:
        wv, order = self.wv, np.argsort(-corpus.counts, kind="stable")
        if self.max_final_vocab and len(order) > self.max_final_vocab:
            min_count = max(min_count, corpus.counts[order[self.max_final_vocab]] + 1)
        order = order[corpus.counts[order] >= min_count]
        if not len(order) and not update:
            raise EmptyCorpus(
                f"Word2Vec: no word is left with min_count={min_count}: the commonest appears "
                f"{corpus.counts.max()} times"
            )
        if update:
            order.sort()  # as in gensim, new words follow in the order of their first appearance
        old = len(wv) if update else 0
        words = dict.fromkeys([*wv.index_to_key[:old], *(corpus.words[i] for i in order)])
        new = len(words) - old
        random = np.random.default_rng([self.seed, old] if old else self.seed)
        fresh = (random.random((new, self.vector_size), np.float32) * 2 - 1) / self.vector_size
        wv.vectors = np.concatenate(
            [wv.vectors[:old].reshape(old, self.vector_size), fresh.astype(wv.vectors.dtype)]
        )
        wv.index_to_key, wv.vector_size = list(words), self.vector_size
        wv.key_to_index = {word: index for index, word in enumerate(words)}
        wv.expandos = {
            name: _padded(values[:old], len(words)) for name, values in wv.expandos.items()
        }
        counts = wv.expandos.setdefault("count", np.zeros(len(words), np.int64))
        rows = np.array([wv.key_to_index.get(word, -1) for word in corpus.words])
        if update:
            fix_frequencies(wv, rows[order], corpus.counts[order])
        counts[rows[rows >= 0]] += corpus.counts[rows >= 0]
        if len(wv.vectors_lockf) > 1:
            wv.vectors_lockf = np.concatenate([wv.vectors_lockf[:old], np.ones(new, np.float32)])
        self.syn1neg = self.syn1neg[:old] if old else np.zeros_like(wv.vectors)
        self.syn1neg = _padded(self.syn1neg, len(words))
        self.corpus_count, self.corpus_total_words = corpus.sentences, corpus.total_words

    def _train(
        self, corpus: Corpus, callbacks: list[CallbackAny2Vec], progress: bool, log_every: float
    ) -> tuple[int, int]:
        from tqdm import tqdm  # slow to import

        def tell(event: str) -> None:
            for callback in callbacks:
                getattr(callback, event)(self)

        self.syn1neg = _padded(self.syn1neg, len(self.wv))  # for words that were added to wv
        self.running_training_loss, self.epoch_losses = 0.0, []
        if not any(word in self.wv.key_to_index for word in corpus.words):
            warnings.warn("Word2Vec: no word of the corpus is in the vocabulary", stacklevel=3)
            return 0, self.epochs * corpus.total_words
        tell("on_train_begin")
        schedule, epochs = Epochs(self, corpus), self.epochs
        start, words = time.monotonic(), epochs * corpus.total_words
        seeds = np.random.default_rng([self.seed, self.train_count, 1])
        # With None, tqdm keeps quiet unless it has a terminal. A notebook can redraw a line too.
        in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        quiet = None if progress and not in_notebook else not progress
        with tqdm(total=words, unit=" words", unit_scale=True, disable=quiet) as bar:
            for epoch in range(epochs):
                tell("on_epoch_begin")
                self._check_options()
                with tinydnn.enable_grad(), tinydnn.autocast("cpu", enabled=False):
                    loss = schedule.run(epoch, int(seeds.integers(2**63)), bar, log_every)
                self.epoch_losses.append(loss)
                self.running_training_loss += loss
                tell("on_epoch_end")
        self.train_count += 1
        self.total_train_time += time.monotonic() - start
        tell("on_train_end")
        return schedule.words_used, words


def _checked(name: str, value: Any) -> Any:
    kind, least, most = _LIMITS[name]
    is_number = isinstance(value, (kind, np.bool_))
    if not (is_number and least <= value <= most):
        what = "a whole number" if kind is _INTEGER else "a number"
        bounds = f"of at least {least}" if most >= 2**63 else f"from {least} to {most}"
        raise ValueError(f"Word2Vec: {name} must be {what} {bounds}, got {value!r}")
    return value


def _table_dtype(given: Any) -> np.dtype[Any]:
    name = getattr(given, "name", None) or getattr(given, "__name__", given)
    if name not in ("float32", "bfloat16", "float64"):
        raise ValueError(f"Word2Vec: dtype must be float32, bfloat16 or float64, got {given!r}")
    return numpy_dtype(getattr(tinydnn, name))


def _padded(rows: NDArray[Any], length: int) -> NDArray[Any]:
    if len(rows) >= length:
        return rows
    return np.concatenate([rows, np.zeros((length - len(rows), *rows.shape[1:]), rows.dtype)])


def _missing_loss(*vectors: tinydnn.Tensor) -> tinydnn.Tensor:
    raise RuntimeError("train: the model was saved with a loss of its own; set model.loss to it")
