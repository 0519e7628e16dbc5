"""Feeding a corpus to the trainer, an epoch at a time, at a falling learning rate."""

from __future__ import annotations

import itertools
import math
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._autograd.tape import wrap
from tinydnn._ops.from_data import from_numpy
from tinydnn.word2vec._batch_size import Usage, batch_size
from tinydnn.word2vec._corpus import Corpus, logger
from tinydnn.word2vec._frequencies import chances_to_keep, noise_shares, word_counts
from tinydnn.word2vec._overlaps import nearby_overlap, ngram_damping, ngram_overlap
from tinydnn.word2vec._team import Team
from tinydnn.word2vec._training import Table, Trainer
from tinydnn.word2vec._vectors import KeyedVectors

if TYPE_CHECKING:
    from tinydnn.word2vec._model import Word2Vec

_REPORT_SECONDS = 0.2
# The learning rate starts to fall after this much of the first epoch. Its mean is then gensim's on
# a `corpus_file`, where each of three workers counts only its own share of an epoch as progress.
_STEADY = 2 / 3


class Source(NamedTuple):
    """The attribute that holds one of a model's tables, and what scales the steps of its rows."""

    owner: object
    name: str
    rates: NDArray[Any]


class Epochs:
    """The options that shape the batches are read once, when training starts."""

    def __init__(self, model: Word2Vec, corpus: Corpus) -> None:
        self._model, self._corpus, self._epochs = model, corpus, model.epochs
        self._team, wv = Team(model.workers), model.wv
        found = map(wv.key_to_index.get, corpus.words, itertools.repeat(-1))
        words = np.fromiter(found, np.int64, len(corpus.words))
        keep, known = chances_to_keep(wv, model.sample)[words], words >= 0
        used = np.bincount(words[known], (corpus.counts * keep)[known], len(wv))
        shares, noise = used / used.sum(), noise_shares(wv, model.ns_exponent)
        tree = _core.HuffmanTree(_array(word_counts(wv))) if model.hs else None
        nodes = np.array(tree.totals(_array(shares)) if tree else [])
        ngrams = model._ngrams()
        overlap = ngram_overlap(shares, *ngrams) if ngrams else 0
        self._damping = ngram_damping(*ngrams) if ngrams else np.ones(1)
        text = corpus.excerpts()
        text = words[text[known[text] & (np.random.default_rng(0).random(len(text)) < keep[text])]]
        overlaps = overlap, nearby_overlap(text, *ngrams)
        size = batch_size(model, Usage(used.sum(), corpus.longest, shares, noise, nodes, *overlaps))
        self._highest_alpha = size.highest_alpha
        if max(model.alpha, model.min_alpha) > size.highest_alpha * (1 + 1e-9):
            warning = "alpha would diverge on text this repetitive; using %.3g"
            logger.warning(warning, size.highest_alpha)
        self._windows = _core.Windows(
            tree, corpus.file.fileno(), corpus.total_words + corpus.sentences, corpus.longest,
            _array(words), _array(keep), _array(noise), [_array(each) for each in ngrams],
            size.cursors, size.span, size.sharers, min(model.window, 2**31), model.negative,
            bool(model.shrink_windows), not model.sg,
        )  # fmt: skip
        self._cbow = None if model.sg else "mean" if model.cbow_mean else "sum"
        self._outputs = {"targets": Source(model, "syn1neg", np.ones(1))} if model.negative else {}
        if tree:
            self._outputs["nodes"] = Source(model, "syn1", np.append(size.node_rates, 1))
        self._trainer: Trainer | None = None
        self._made_from: list[Any] = []
        self._rates: list[NDArray[Any]] = []
        self._copies: list[tuple[NDArray[Any], NDArray[Any]]] = []

    @property
    def words_used(self) -> int:
        return self._windows.words_used()

    def _current_trainer(self) -> Trainer:
        """A callback may have replaced the tables or the loss, or have frozen other rows."""
        sources, loss = self._model._input_tables() | self._outputs, self._model.loss
        arrays = [_writable(source) for source in sources.values()]
        rates = [source.rates for source in sources.values()]
        if not (
            self._trainer
            and all(a is b for a, b in zip([loss, *arrays], self._made_from, strict=True))
            and all(map(np.array_equal, rates, self._rates))
        ):
            # bfloat16 cannot take steps this small, so its tables are trained as float32 copies.
            kind = np.float64 if arrays[0].dtype == np.float64 else np.float32
            trained = [np.require(array, kind, ["C", "A"]) for array in arrays]
            tensors = [from_numpy(array) for array in trained]
            for each in tensors:  # or `compile` could defer no kernel that uses it
                each._array.mark_exclusive()
            tables = dict(zip(sources, map(Table, tensors, rates), strict=True))
            self._trainer = Trainer(tables, loss, self._cbow, self._damping)
            self._made_from, self._rates = [loss, *arrays], rates
            self._copies = [(a, b) for a, b in zip(trained, arrays, strict=True) if a is not b]
        for copy, array in self._copies:
            np.copyto(copy, array, where=copy.astype(array.dtype) != array)
        return self._trainer

    def run(self, epoch: int, seed: int, bar: Any, log_every: float) -> float:
        """Train one epoch, and return the sum of its losses."""
        with self._team:
            return self._run(epoch, seed, bar, log_every)

    def _run(self, epoch: int, seed: int, bar: Any, log_every: float) -> float:
        trainer, windows = self._current_trainer(), self._windows
        alphas = self._model.alpha, self._model.min_alpha  # a callback may have changed them
        first, last = (each * min(self._highest_alpha / max(*alphas, 1e-30), 1) for each in alphas)
        group, words = trainer.optimizer.param_groups[0], self._corpus.total_words
        trainer.total.zero_()
        windows.start_epoch(seed)
        done, shown, logged = 0.0, time.monotonic(), time.monotonic()
        try:
            while batch := windows.next():
                fallen = max(epoch + done - _STEADY, 0) / (self._epochs - _STEADY)
                group["lr"] = first + (last - first) * fallen
                trainer.step(*map(wrap, batch))
                done = windows.progress()
                self._team.follow_load(now := time.monotonic())
                if now - shown > _REPORT_SECONDS:
                    shown, loss = now, self._checked(trainer) / (done * words)
                    bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
                    bar.update(int((epoch + done) * words) - bar.n)
                    if now - logged >= log_every:
                        logged = now
                        logger.info("epoch %d: %.0f%%, loss %.3f a word", epoch, 100 * done, loss)
        finally:
            for copy, array in self._copies:
                array[...] = copy
        bar.set_postfix_str(f"loss {self._checked(trainer) / words:.3f}", refresh=False)
        bar.update((epoch + 1) * words - bar.n)
        return self._checked(trainer)

    def _checked(self, trainer: Trainer) -> float:
        if not math.isfinite(total := float(trainer.total)):
            raise FloatingPointError(
                f"train: the loss became {total}; lower alpha, or check the loss function"
            )
        return total


def rates_of(wv: KeyedVectors, name: str, rows: int) -> NDArray[Any]:
    """A copy of the attribute that scales the steps of a table's rows."""
    rates = np.array(getattr(wv, name))
    if rates.shape not in ((1,), (rows,)):
        raise ValueError(f"train: {name} has shape {rates.shape}, for {rows} rows")
    return np.broadcast_to(rates, rows)


def _writable(source: Source) -> NDArray[Any]:
    """The table, which is first brought into memory if it is mapped read-only from a file."""
    table: NDArray[Any] = getattr(source.owner, source.name)
    if not table.flags.writeable:
        setattr(source.owner, source.name, table := np.array(table))
    return table


def _array(values: NDArray[Any]) -> _core.Array:
    return from_numpy(np.ascontiguousarray(values))._array
