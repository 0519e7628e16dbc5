"""Feeding a corpus to the trainer: which words to use, in what batches, and at what rate."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._autograd.tape import wrap
from tinydnn._ops.creation import from_numpy
from tinydnn.word2vec._corpus import Corpus, logger
from tinydnn.word2vec._team import Team
from tinydnn.word2vec._training import Trainer
from tinydnn.word2vec._vectors import KeyedVectors

if TYPE_CHECKING:
    from tinydnn.word2vec._model import Word2Vec

# All gradients in a batch come from the same weights, so their updates to the most frequent word
# are summed. This bounds the learning rate times the number of those updates. Text with a handful
# of words diverges from about 3.
_MAX_SUMMED = 2
# In skip-gram, a window's pairs share their negative samples, so one draw moves a word by a whole
# window's updates. This bounds the learning rate, times the pairs in a window, times the chance
# that two words are the same. The loss starts to rise from about 0.15.
_MAX_SHARED = 0.08
_BATCH_BYTES = 2 << 20  # of vectors, so that a batch stays in cache
_REPORT_SECONDS = 0.2


class Epochs:
    def __init__(self, model: Word2Vec, corpus: Corpus) -> None:
        self._model, self._corpus, self._epochs = model, corpus, model.epochs
        self._team, wv = Team(model.workers), model.wv
        words = np.array([wv.key_to_index.get(word, -1) for word in corpus.words])
        keep = _chances_to_keep(*_frequencies(wv), model.sample)
        logits = np.log(_counts(wv)) * model.ns_exponent
        noise = np.exp(logits - logits.max())
        used = (corpus.counts * keep[words])[words >= 0]
        context = model.window + 1 if model.shrink_windows else 2 * model.window
        context = max(min(context, corpus.longest - 1), 1)
        shares, alpha = used / used.sum(), max(model.alpha, model.min_alpha)
        summed = _summed_updates(model, context, shares, noise / noise.sum())
        repeats = context * (1 + model.negative) * float(shares @ shares)
        limit = min(_MAX_SUMMED / summed, _MAX_SHARED / repeats if model.sg else math.inf)
        stable = _MAX_SUMMED / max(summed * min(alpha, limit), 1e-9)
        cached = _BATCH_BYTES / ((context + 1 + model.negative) * model.vector_size * 4)
        batch = max(int(min(stable, max(cached, 128), 1024, used.sum() / 16)), 1)
        self._highest_alpha = min(_MAX_SUMMED / (summed * batch), limit)
        if alpha > limit:
            logger.warning("alpha would diverge on text this repetitive; using %.3g", limit)
        self._windows = _core.Windows(
            corpus.file.fileno(), corpus.total_words + corpus.sentences, corpus.longest,
            words.tolist(), keep.tolist(), noise.tolist(), batch,
            min(model.window, 2**31), model.negative, bool(model.shrink_windows), not model.sg,
        )  # fmt: skip
        self._trainer: Trainer | None = None
        self._made_from: tuple[Any, ...] = ()
        self._tables: list[NDArray[Any]] = []

    @property
    def words_used(self) -> int:
        return self._windows.words_used()

    def _current_trainer(self) -> Trainer:
        """A callback may have replaced the tables or the loss, or have frozen other rows."""
        model = self._model
        sources = model.wv.vectors, model.syn1neg, model.loss
        rates = np.array(model.wv.vectors_lockf)
        if rates.shape not in ((1,), (len(model.wv),)):
            words = len(model.wv)
            raise ValueError(f"Word2Vec: vectors_lockf has shape {rates.shape}, for {words} words")
        rates = np.broadcast_to(rates, len(model.wv))
        unchanged = self._trainer and all(
            a is b for a, b in zip(sources, self._made_from, strict=False)
        )
        if not (self._trainer and unchanged and np.array_equal(rates, self._made_from[-1])):
            # bfloat16 cannot take steps this small, so its tables are trained as float32 copies.
            kind = np.float64 if sources[0].dtype == np.float64 else np.float32
            self._tables = [np.require(table, kind, ["C", "W", "A"]) for table in sources[:2]]
            cbow = None if model.sg else "mean" if model.cbow_mean else "sum"
            tables = [from_numpy(table) for table in self._tables]
            for each in tables:  # or `compile` could defer no kernel that uses it
                each._array.mark_exclusive()
            self._trainer = Trainer(tables[0], tables[1], rates, model.loss, cbow)
            self._made_from = (*sources, rates)
        for table, source in zip(self._tables, sources[:2], strict=True):
            if table is not source:
                np.copyto(table, source, where=table.astype(source.dtype) != source)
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
                group["lr"] = first + (last - first) * (epoch + done) / self._epochs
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
            for table, source in zip(self._tables, self._made_from, strict=False):
                if table is not source:
                    source[...] = table
        bar.set_postfix_str(f"loss {self._checked(trainer) / words:.3f}", refresh=False)
        bar.update((epoch + 1) * words - bar.n)
        return self._checked(trainer)

    def _checked(self, trainer: Trainer) -> float:
        if not math.isfinite(total := float(trainer.total)):
            raise FloatingPointError(
                f"Word2Vec: the loss became {total}; lower alpha, or check the loss function"
            )
        return total


def _summed_updates(
    model: Word2Vec, context: int, shares: NDArray[Any], noise: NDArray[Any]
) -> float:
    """How many updates one window makes to the most frequent word, on average."""
    as_input = shares.max() * (1 + model.negative)
    as_output = shares.max() + noise.max() * model.negative
    # A mean of vectors is shorter than they are, and their sum is longer.
    factor = context if model.sg else max(context / 2, 1) if model.cbow_mean else context**2
    return float(max(as_input, as_output) * factor)


def _counts(wv: KeyedVectors) -> NDArray[Any]:
    return np.asarray(np.maximum(wv.expandos.get("count", np.ones(len(wv))), 1), np.float64)


def _frequencies(wv: KeyedVectors) -> tuple[NDArray[Any], NDArray[Any]]:
    """The count that each word is subsampled by, and the size of the corpus that it is from."""
    counts = _counts(wv)
    total = max(np.sum(wv.expandos.get("count", counts)), 1)  # words not yet counted add nothing
    totals = wv.expandos.get("sample_total", np.zeros(len(wv)))
    own = np.where(totals > 0, wv.expandos.get("sample_count", counts), counts)
    return own, np.where(totals > 0, totals, total)


def fix_frequencies(wv: KeyedVectors, rows: NDArray[Any], counts: NDArray[Any]) -> None:
    """As in gensim, an update's words are subsampled by its counts alone, and others as before.

    Call it before the update's counts are added to ``count``.
    """
    own, totals = _frequencies(wv)
    own[rows], totals[rows] = counts, counts.sum()
    wv.expandos.update(sample_count=own.astype(np.int64), sample_total=totals.astype(np.int64))


def _chances_to_keep(counts: NDArray[Any], totals: NDArray[Any], sample: float) -> NDArray[Any]:
    """Mikolov's subsampling. As in gensim, from 1 on `sample` is the count at which it sets in."""
    if not sample:
        return np.ones(len(counts))
    threshold = sample * totals if sample < 1 else int(sample * (3 + math.sqrt(5)) / 2)
    chances: NDArray[Any] = np.minimum(np.sqrt(threshold / counts) + threshold / counts, 1)
    return chances
