"""Word2Vec: its options, its vocabulary, and saving it."""

from __future__ import annotations

import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

import tinydnn
from tinydnn.word2vec._corpus import Corpus, EmptyCorpus, logger
from tinydnn.word2vec._cosines import widened
from tinydnn.word2vec._epochs import Epochs, Source, rates_of
from tinydnn.word2vec._files import FilePath
from tinydnn.word2vec._frequencies import fix_frequencies
from tinydnn.word2vec._limits import LIMITS, checked, table_dtype
from tinydnn.word2vec._options import refuse_others
from tinydnn.word2vec._readers import LineSentence, Reader
from tinydnn.word2vec._storage import load_state, restoring, save_state
from tinydnn.word2vec._training import Loss, negative_sampling_loss
from tinydnn.word2vec._vectors import KeyedVectors
from tinydnn.word2vec.callbacks import CallbackAny2Vec

Sentences = Iterable[Iterable[Any]] | None
_Model = TypeVar("_Model", bound="Word2Vec")
_FIXED = {
    "max_vocab_size": None, "hashfxn": hash, "null_word": 0, "trim_rule": None,
    "sorted_vocab": 1, "batch_words": 10000, "comment": None,
}  # fmt: skip
_SAVED = (
    *LIMITS, "max_final_vocab", "compute_loss", "encoding", "corpus_count", "corpus_total_words",
    "train_count", "total_train_time", "running_training_loss", "epoch_losses",
)  # fmt: skip


class Word2Vec:
    """Trains word vectors by skip-gram or CBOW, with gensim 4's options and defaults.

        model = Word2Vec(sentences, sg=1, vector_size=100)
        model.wv.most_similar("cat")

    Given `sentences` (any iterable of lists of words, which is read once) or a `corpus_file` (a
    sentence on each line), it builds the vocabulary and trains at once. Otherwise, call
    ``build_vocab`` and ``train``. The vectors are in ``wv``.

    - `sg` is 1 for skip-gram, or 0 for CBOW. CBOW averages the context's vectors, or sums them if
      `cbow_mean` is 0.
    - `window` is the greatest distance between a word and its context. With `shrink_windows`,
      smaller windows are used too.
    - `min_count` drops rarer words, and `max_final_vocab` limits the size of the vocabulary.
    - `negative` is the number of negative samples. They are drawn in proportion to the words'
      counts to the power `ns_exponent`.
    - `hs` adds hierarchical softmax. To use it alone, also pass ``negative=0``.
    - `sample` is the frequency threshold for subsampling common words. 0 turns subsampling off.
    - `alpha` and `min_alpha` are the first and the last learning rate.
    - `workers` is the maximum number of threads. A `seed` gives the same vectors with any number.
    - `dtype` is float32, float64 or bfloat16, and `encoding` is that of `corpus_file`.
    - `loss` is a function to use in place of ``negative_sampling_loss``.
    - `progress` shows the speed, the loss and the time left.

    gensim's other options accept only their default values.
    """

    _kind: ClassVar[str] = "Word2Vec"  # in errors and in saved files

    def __init__(
        self,
        sentences: Sentences = None,
        corpus_file: FilePath | None = None,
        *,
        vector_size: int = 100,
        window: int = 5,
        min_count: int = 5,
        sg: int = 0,
        hs: int = 0,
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
        refuse_others(self._kind, others, _FIXED)
        self.vector_size, self.window, self.min_count, self.sg = vector_size, window, min_count, sg
        self.negative, self.ns_exponent, self.sample = negative, ns_exponent, sample or 0
        self.alpha, self.min_alpha, self.epochs = alpha, min_alpha, epochs
        self.workers, self.seed, self.compute_loss = workers, seed, compute_loss
        self.cbow_mean, self.shrink_windows, self.hs = cbow_mean, shrink_windows, hs
        self.max_final_vocab, self.encoding, self.loss = max_final_vocab, encoding, loss
        self._check_options()
        self.wv = self._new_vectors(table_dtype(self._kind, dtype))
        self.syn1neg: NDArray[Any] = np.zeros_like(self.wv.vectors)
        self.syn1: NDArray[Any] = np.zeros_like(self.wv.vectors)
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
        corpus_iterable: Sentences = None,
        corpus_file: FilePath | None = None,
        update: bool = False,
        progress_per: int = 10000,
        *,
        min_count: int | None = None,
        **others: Any,
    ) -> None:
        """Count the corpus's words, and give each a random initial vector.

        With `update`, add to the existing vocabulary instead of replacing it.
        """
        refuse_others("build_vocab", others, {"keep_raw_vocab": False, "trim_rule": None})
        self._check_options()
        if update and not len(self.wv):
            raise RuntimeError("build_vocab: there is no vocabulary to update; build one first")
        corpus = self._read(corpus_iterable, corpus_file, progress_per)
        min_count = (
            self.min_count if min_count is None else checked(self._kind, "min_count", min_count)
        )
        self._extend_vocabulary(corpus, update, min_count)
        if not update:
            self.min_count = min_count

    def train(
        self,
        corpus_iterable: Sentences = None,
        corpus_file: FilePath | None = None,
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
        """Train on a corpus, continuing from the current vectors.

        Returns the number of words that were used, after subsampling, and the number that were
        read. The corpus is counted as it is read, so `total_examples` and `total_words` are not
        needed.
        """
        refuse_others("train", others, {"word_count": 0, "queue_factor": 2})
        if not len(self.wv):
            raise RuntimeError("train: there is no vocabulary; call build_vocab() first")
        self._check_options()
        epochs = checked(self._kind, "epochs", self.epochs if epochs is None else epochs)
        first = checked(self._kind, "alpha", self.alpha if start_alpha is None else start_alpha)
        last = checked(self._kind, "min_alpha", self.min_alpha if end_alpha is None else end_alpha)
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
        """The `topn` likeliest centre words for a context, with their probabilities.

        Returns None if no word of the context is in the vocabulary.
        """
        if not self.negative:
            raise RuntimeError("predict_output_word: it needs negative sampling, but negative=0")
        known = [word for word in context_words_list if self.wv.has_index_for(word)]
        if not known:
            return None
        context = self.wv[known].sum(0) / (len(known) if self.cbow_mean else 1)
        chances = tinydnn.from_numpy(widened(self.syn1neg) @ context).softmax(0)
        best = chances.topk(min(topn, len(chances))).indices.tolist()
        return [(self.wv.index_to_key[row], chances[row].item()) for row in best]

    def start_from(self, vectors: KeyedVectors, freeze: bool | Iterable[Any] = False) -> None:
        """Initialize each word that is also in `vectors` with its vector from there.

        Call ``build_vocab`` first. ``freeze=True`` keeps all those vectors fixed during training,
        and a list of words keeps only those fixed.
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
        given = vectors.vectors[[vectors.key_to_index[word] for word in shared]]
        wv._check_writable("start_from")
        self._take_ngrams(vectors)
        wv._lock(frozen, 0)
        wv._write([wv.key_to_index[word] for word in shared], given)

    def save(self, fname: FilePath, separately: object = None) -> None:
        """Write everything needed to resume training, except callbacks and a custom loss."""
        options = {name: np.asarray(getattr(self, name)).tolist() for name in _SAVED}
        state = dict(options=options, wv=self.wv._state(), syn1neg=self.syn1neg, syn1=self.syn1)
        save_state(fname, self._kind, state | {"own_loss": self.loss is not negative_sampling_loss})

    @classmethod
    def load(cls: type[_Model], fname: FilePath, mmap: str | None = None) -> _Model:
        """Read what ``save`` wrote. `mmap` is as for ``KeyedVectors.load``."""
        saved, state = load_state(fname, cls, mmap)
        model = saved.__new__(saved)
        with restoring(fname):
            options = {"hs": 0} | state["options"]  # version 1 has neither hs nor syn1
            vars(model).update({name: options[name] for name in _SAVED}, _spent=None)
            model.wv = saved._restored_vectors(state["wv"])
            model.syn1neg = np.asarray(state["syn1neg"])
            model.syn1 = np.asarray(state.get("syn1", model.syn1neg[:0]))
            model.loss = _missing_loss if state["own_loss"] else negative_sampling_loss
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_spent": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"syn1": state["syn1neg"][:0]} | state)

    def __repr__(self) -> str:
        facts = f"vocab={len(self.wv)}, vector_size={self.vector_size}, alpha={self.alpha}"
        return f"{self._kind}<{facts}>"

    # What FastText does otherwise

    def _new_vectors(self, dtype: np.dtype[Any]) -> KeyedVectors:
        return KeyedVectors(self.vector_size, dtype=dtype)

    @staticmethod
    def _restored_vectors(state: dict[str, Any]) -> KeyedVectors:
        return KeyedVectors._from_state(state)

    def _add_rows(self, old: int, fresh: NDArray[Any]) -> None:
        """Keep the first `old` words' vectors, and give the others `fresh` ones."""
        wv = self.wv
        wv.vectors, wv.vectors_lockf = self._extended(wv.vectors, wv.vectors_lockf, old, fresh)

    def _take_ngrams(self, vectors: KeyedVectors) -> None:
        """Copy the n-grams' rows of the vectors that training starts from."""

    def _input_tables(self) -> dict[str, Source]:
        rates = rates_of(self.wv, "vectors_lockf", len(self.wv))
        return {"words": Source(self.wv, "vectors", rates)}

    def _ngrams(self) -> list[NDArray[Any]]:
        return []

    def _refresh_vectors(self) -> None:
        """Bring ``wv.vectors`` up to date with the tables that were trained."""

    # Checking, counting and training

    def _check_options(self) -> None:
        for name in LIMITS:
            checked(self._kind, name, getattr(self, name))
        if not (self.hs or self.negative):
            raise ValueError(f"{self._kind}: negative must be at least 1, unless hs=1")
        if not self.negative and self.loss not in (negative_sampling_loss, _missing_loss):
            raise ValueError(f"{self._kind}: loss scores negative samples, but negative=0")
        if self.max_final_vocab is not None and self.max_final_vocab < 1:
            raise ValueError(
                f"{self._kind}: max_final_vocab must be positive, got {self.max_final_vocab}"
            )

    def _read(self, sentences: Sentences, path: FilePath | None, log_every: int = 10000) -> Corpus:
        if path is not None and sentences is None:
            if not isinstance(path, (str, os.PathLike)):
                raise TypeError(
                    f"{self._kind}: corpus_file must be a path, got {type(path).__name__}"
                )
            sentences = LineSentence(path, encoding=self.encoding)
        elif path is not None or sentences is None:
            raise TypeError(f"{self._kind}: give either sentences (corpus_iterable) or corpus_file")
        own = getattr(sentences, "encoding", None)
        if isinstance(sentences, Reader) and own and self.encoding not in ("utf-8", own):
            reader = type(sentences).__name__
            raise ValueError(f"{self._kind}: encoding is for corpus_file; give it to {reader}")
        try:
            corpus, self._spent = Corpus(sentences, max(log_every, 1), self._kind), None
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
                f"{self._kind}: no word is left with min_count={min_count}: the commonest appears "
                f"{corpus.counts.max()} times"
            )
        if update:
            order.sort()  # as in gensim, new words follow in the order of their first appearance
        old = len(wv) if update else 0
        words = dict.fromkeys(
            [*wv.index_to_key[:old], *map(corpus.words.__getitem__, order.tolist())]
        )
        new = len(words) - old
        random = np.random.default_rng([self.seed, old] if old else self.seed)
        fresh = random.random((new, self.vector_size), np.float32)
        fresh *= 2
        fresh -= 1
        fresh /= self.vector_size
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
        self._add_rows(old, fresh.astype(wv.vectors.dtype, copy=False))
        none = np.zeros_like(wv.vectors[:0])
        self.syn1neg, self.syn1 = (self.syn1neg[:old], self.syn1[:old]) if old else (none, none)
        self._pad_outputs()
        self.corpus_count, self.corpus_total_words = corpus.sentences, corpus.total_words

    @staticmethod
    def _extended(
        table: NDArray[Any], rates: NDArray[Any], old: int, fresh: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        if len(rates) > 1:
            rates = np.concatenate([rates[:old], np.ones(len(fresh), np.float32)])
        return np.concatenate([table[:old], fresh]) if old else fresh, rates

    def _pad_outputs(self) -> None:
        """Give each word a row in the output tables that are in use."""
        self.syn1neg = _padded(self.syn1neg, len(self.wv) if self.negative else 0)
        self.syn1 = _padded(self.syn1, len(self.wv) if self.hs else 0)

    def _train(
        self, corpus: Corpus, callbacks: list[CallbackAny2Vec], progress: bool, log_every: float
    ) -> tuple[int, int]:
        from tqdm import tqdm  # slow to import

        def tell(event: str) -> None:
            for callback in callbacks:
                getattr(callback, event)(self)

        self._pad_outputs()  # for words that were added to wv
        self.running_training_loss, self.epoch_losses = 0.0, []
        if not any(word in self.wv.key_to_index for word in corpus.words):
            warnings.warn(f"{self._kind}: no word of the corpus is in the vocabulary", stacklevel=3)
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
                is_seen = True  # the vectors are, by a callback or once training has stopped
                try:
                    with tinydnn.enable_grad(), tinydnn.autocast("cpu", enabled=False):
                        loss = schedule.run(epoch, int(seeds.integers(2**63)), bar, log_every)
                    is_seen = bool(callbacks) or epoch == epochs - 1
                finally:
                    if is_seen:
                        self._refresh_vectors()
                self.epoch_losses.append(loss)
                self.running_training_loss += loss
                tell("on_epoch_end")
        self.train_count += 1
        self.total_train_time += time.monotonic() - start
        tell("on_train_end")
        return schedule.words_used, words


def _padded(rows: NDArray[Any], length: int) -> NDArray[Any]:
    if len(rows) >= length:
        return rows
    longer = np.zeros((length, *rows.shape[1:]), rows.dtype)
    longer[: len(rows)] = rows
    return longer


def _missing_loss(*vectors: tinydnn.Tensor) -> tinydnn.Tensor:
    raise RuntimeError("train: the model was saved with a loss of its own; set model.loss to it")
