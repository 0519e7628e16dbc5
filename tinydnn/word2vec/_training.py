"""The model and its training step, in tinydnn's public API."""

from __future__ import annotations

import math
from collections.abc import Callable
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
    return F.softplus(F.hardtanh(signs * (inputs @ outputs.mT), -math.inf, 6.0))


class Trainer:
    """Plain SGD on two tables, in place."""

    def __init__(
        self, vectors: Tensor, syn1neg: Tensor, rates: NDArray[Any], loss: Loss, cbow: str | None
    ) -> None:
        """`rates` scales the steps of each row of `vectors`. `cbow` is "sum", "mean" or None."""
        self._inputs = nn.Parameter(vectors)
        self._outputs = nn.Parameter(syn1neg)
        self._rates = None
        if not np.all(rates == 1):
            self._rates = tinydnn.tensor(rates, dtype=self._inputs.dtype).view(-1, 1)
        self._loss, self._cbow = loss, cbow
        self.optimizer = tinydnn.optim.SGD([self._inputs, self._outputs])
        self.total = tinydnn.zeros((), dtype=tinydnn.float64)  # of the losses so far
        # A user's loss may depend on Python's state, which `capture` would fix.
        accelerate = tinydnn.capture if loss is negative_sampling_loss else tinydnn.compile
        self.step = accelerate(self._step)

    def _step(
        self, context: Tensor, targets: Tensor, weights: Tensor, target_weights: Tensor
    ) -> None:
        """csrc/text/windows.h describes the arguments."""
        inputs = F.embedding(context, self._inputs, sparse=True)
        outputs = F.embedding(targets, self._outputs, sparse=True)
        if self._rates is not None:
            inputs = inputs.detach() + (inputs - inputs.detach()) * self._rates[context]
        if self._cbow:
            inputs = weights.to(inputs.dtype) @ inputs
            # As in the original, each word gets the mean's whole gradient, not its share of it.
            if self._cbow == "mean":
                count = weights.sum(2, keepdim=True).clamp(min=1)
                inputs = inputs + inputs.detach() * (1 / count - 1)
            weights = target_weights
        losses = self._loss(inputs, outputs)
        if losses.shape not in (weights.shape, weights.shape[:2]):
            wanted = f"{tuple(weights.shape)} or {tuple(weights.shape[:2])}"
            raise ValueError(f"Word2Vec: the loss has shape {tuple(losses.shape)}, not {wanted}")
        total = (losses * (weights if losses.ndim == 3 else weights[:, :, 0])).sum()
        total.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()  # so that the gradients need never be stored
        self.total.add_(total.detach())
