"""Averaging a model's weights over the course of training."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tinydnn._autograd.modes import no_grad
from tinydnn._ops.from_data import tensor
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn.modules.batchnorm import _BatchNorm
from tinydnn.nn.modules.module import Module
from tinydnn.optim._scheduler import LRScheduler
from tinydnn.optim.optimizer import Optimizer

__all__ = [
    "SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn",
    "get_swa_multi_avg_fn", "update_bn",
]  # fmt: skip

# From the average so far, the new value and their count: the new average, or a change in place.
_Average = Callable[[Tensor, Tensor, Any], Tensor]
_AverageAll = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def get_swa_avg_fn() -> _Average:
    """The `avg_fn` that weighs all values equally."""
    return lambda average, new, count: average + (new - average) / (count + 1)


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """The `avg_fn` of an exponential moving average."""
    if not 0 <= decay <= 1:
        raise ValueError(f"the decay of an average must be in [0, 1], got {decay}")
    return lambda average, new, count: decay * average + (1 - decay) * new


def _for_all(function: _Average) -> _AverageAll:
    @no_grad()
    def update(averages: Sequence[Tensor], news: Sequence[Tensor], count: Any) -> None:
        for average, new in zip(averages, news, strict=True):
            average.copy_(function(average, new, count))

    return update


def get_swa_multi_avg_fn() -> _AverageAll:
    """``get_swa_avg_fn`` as a `multi_avg_fn`."""
    return _for_all(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> _AverageAll:
    """``get_ema_avg_fn`` as a `multi_avg_fn`."""
    return _for_all(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model` that holds an average of its parameters, by default the plain mean.

    Buffers are averaged with `use_buffers`, and otherwise copied.
    """

    def __init__(
        self,
        model: Module,
        device: Device = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _AverageAll | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn and multi_avg_fn:
            raise AssertionError("AveragedModel: give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model)
        self.register_buffer("n_averaged", tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take the present values of `model` into the average."""
        averages, news = (
            [
                each.detach()
                for each in (*m.parameters(), *(m.buffers() if self.use_buffers else ()))
            ]
            for m in (self.module, model)
        )
        if not self.n_averaged:
            update = _for_all(lambda average, new, count: new)
        else:
            update = self.multi_avg_fn or _for_all(self.avg_fn or get_swa_avg_fn())
        update(averages, news, self.n_averaged)
        if not self.use_buffers:
            for ours, theirs in zip(self.module.buffers(), model.buffers(), strict=True):
                ours.copy_(theirs)
        self.n_averaged.add_(1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Device = None) -> None:
    """Recompute the running statistics of the model's batch norms, from the batches of `loader`.

    Each batch is the model's input, or a list or tuple whose first item is.
    """
    norms = {each: each.momentum for each in model.modules() if isinstance(each, _BatchNorm)}
    was_training = model.training
    try:
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        for batch in loader if norms else ():
            input = batch[0] if isinstance(batch, (list, tuple)) else batch
            model(input if device is None else input.to(device))
    finally:
        for norm, momentum in norms.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves the rates to `swa_lr` in `anneal_epochs` epochs, and keeps them there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer, last_epoch)
        known = anneal_strategy in ("cos", "linear")
        self._require(known, f"anneal_strategy must be 'cos' or 'linear', got {anneal_strategy!r}")
        self._require(anneal_epochs >= 0, f"anneal_epochs {anneal_epochs} is negative")
        self.anneal_epochs, self._linear = anneal_epochs, anneal_strategy == "linear"
        for group, rate in zip(
            optimizer.param_groups, self._per_group("swa_lr", swa_lr), strict=True
        ):
            group["swa_lr"] = rate
        super().__init__(optimizer, last_epoch)

    def _gap(self, steps: int) -> float:
        """The share of the distance to `swa_lr` that is left after so many steps."""
        done = min(max(steps, 0) / self.anneal_epochs, 1) if self.anneal_epochs else 1
        return 1 - done if self._linear else (1 + math.cos(math.pi * done)) / 2

    def get_lr(self) -> list[float]:
        now, before = self._gap(self._step_count - 1), self._gap(self._step_count - 2)
        shrink = now / before if before else 0
        groups = self.optimizer.param_groups
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * shrink for group in groups]
