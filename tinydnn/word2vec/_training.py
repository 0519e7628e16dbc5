"""The model and its training step, in tinydnn's public API."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tinydnn
from tinydnn import Tensor, nn
from tinydnn.nn import functional as F

Loss = Callable[[Tensor, Tensor], Tensor]


def negative_sampling_loss(inputs: Tensor, outputs: Tensor) -> Tensor:
    """Word2Vec's own loss, for each pair of an input vector and an output vector.

    `inputs` is (batch, context, size). `outputs` is (batch, 1 + negative, size): the word that was
    really there, and then the negative samples. As in gensim, a pair whose score is wrong by more
    than 6 gives no gradient, which keeps an overshoot from growing; its loss counts as about 6.
    """
    signs = tinydnn.tensor([-1.0] + [1.0] * (outputs.shape[1] - 1), dtype=inputs.dtype)
    return _logistic_loss(signs * (inputs @ outputs.mT))


def _logistic_loss(errors: Tensor) -> Tensor:
    return F.softplus(F.hardtanh(errors, -math.inf, 6.0))


def _scale_gradient(x: Tensor, factor: Tensor) -> Tensor:
    x.register_hook(lambda grad: grad * factor)
    return x


def _column(factors: NDArray[Any], like: Tensor) -> Tensor | None:
    return None if np.all(factors == 1) else tinydnn.tensor(factors, dtype=like.dtype).view(-1, 1)


class Table:
    """Rows with a sparse gradient. `rates` scales the steps of each."""

    def __init__(self, values: Tensor, rates: NDArray[Any]) -> None:
        self.weight, self._rates = nn.Parameter(values), _column(rates, values)

    def rows(self, indices: Tensor) -> Tensor:
        rows = F.embedding(indices, self.weight, sparse=True)
        return rows if self._rates is None else _scale_gradient(rows, self._rates[indices])

    def sums(self, indices: Tensor, offsets: Tensor) -> Tensor:
        rates = None if self._rates is None else self._rates[indices].view(-1)
        sums = F.embedding_bag(
            indices, self.weight, offsets, mode="sum", sparse=True, per_sample_weights=rates
        )
        if rates is None:
            return sums
        whole = F.embedding_bag(indices, self.weight.detach(), offsets, mode="sum")
        return whole + (sums - sums.detach())


class Trainer:
    """Plain SGD on a model's tables, in place."""

    def __init__(
        self, tables: dict[str, Table], loss: Loss, cbow: str | None, damping: NDArray[Any]
    ) -> None:
        """The tables are "words", and any of "ngrams", "targets" and "nodes".

        `cbow` is "sum", "mean" or None. `damping` scales the steps of each word with its n-grams.
        """
        self._tables, self._loss, self._cbow = tables, loss, cbow
        self._damping = _column(damping, tables["words"].weight)
        self.optimizer = tinydnn.optim.SGD([table.weight for table in tables.values()])
        self.total = tinydnn.zeros((), dtype=tinydnn.float64)  # of the losses so far
        # A user's loss may depend on Python's state, which `capture` would fix.
        accelerate = tinydnn.capture if loss is negative_sampling_loss else tinydnn.compile
        self.step = accelerate(self._step)

    def _step(self, *arrays: Tensor) -> None:
        """csrc/text/windows.h describes the arrays."""
        batch, losses = iter(arrays), []
        inputs = self._inputs(batch)
        if "targets" in self._tables:
            losses.append(self._negative_sampling(inputs, next(batch), next(batch)))
        if "nodes" in self._tables:
            losses.append(self._hierarchical_softmax(inputs, next(batch), next(batch)))
        total = sum(losses[1:], losses[0])
        total.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()  # so that the gradients need never be stored
        self.total.add_(total.detach())

    def _inputs(self, batch: Iterator[Tensor]) -> Tensor:
        """As in the original, each row in a mean gets its whole gradient, not a share of it."""
        context, sizes = next(batch), None
        present = next(batch) if self._cbow else None
        if "ngrams" in self._tables:
            words, sizes, buckets, offsets = (next(batch) for _ in range(4))
            sums = self._tables["words"].rows(words) + self._tables["ngrams"].sums(buckets, offsets)
            if self._damping is not None:
                sums = _scale_gradient(sums, self._damping[words])
            vectors = sums if self._cbow else _scale_gradient(sums, sizes) / sizes
            inputs = F.embedding(context, vectors)
        else:
            inputs = self._tables["words"].rows(context)
        if present is None:
            return inputs
        counts = present if sizes is None else present * sizes[context].mT
        count = counts.sum(2, keepdim=True).clamp(min=1).to(inputs.dtype)
        if self._cbow == "mean":
            return _scale_gradient((present / count) @ inputs, count)
        return _scale_gradient(present.to(inputs.dtype) @ inputs, 1 / count)  # as in gensim

    def _negative_sampling(self, inputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        losses = self._loss(inputs, self._tables["targets"].rows(targets))
        if losses.shape not in (weights.shape, weights.shape[:2]):
            wanted = f"{tuple(weights.shape)} or {tuple(weights.shape[:2])}"
            raise ValueError(f"train: the loss has shape {tuple(losses.shape)}, not {wanted}")
        return (losses * (weights if losses.ndim == 3 else weights[:, :, 0])).sum()

    def _hierarchical_softmax(self, inputs: Tensor, nodes: Tensor, turns: Tensor) -> Tensor:
        scores = inputs @ self._tables["nodes"].rows(nodes).mT
        return (_logistic_loss(turns * scores) * turns.abs()).sum()
