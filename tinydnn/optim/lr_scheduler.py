"""Schedules for an optimizer's learning rates."""

from __future__ import annotations

import bisect
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tinydnn.nn._overrides import overrides
from tinydnn.optim._cycles import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR, half_cosine
from tinydnn.optim._plateau import ReduceLROnPlateau
from tinydnn.optim._scheduler import LRScheduler
from tinydnn.optim.optimizer import Optimizer

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts",
    "CyclicLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR",
    "MultiplicativeLR", "OneCycleLR", "PolynomialLR", "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip

_LRScheduler = LRScheduler


class _Scaling(LRScheduler):
    """Multiplies the current rates, so that it combines with other schedulers and with edits."""

    def _factor(self) -> float:
        """From the epoch before to this one."""
        raise NotImplementedError

    def _total_factor(self) -> float:
        """From the base rate to this epoch."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [rate * self._factor() for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self._total_factor() for base in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies the rates by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._require(step_size > 0, f"step_size must be positive, got {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        return self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1

    def _total_factor(self) -> float:
        return self.gamma ** (self.last_epoch // self.step_size)


class MultiStepLR(_Scaling):
    """Multiplies the rates by `gamma` at each epoch in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = sorted(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.milestones = sorted(Counter(self.milestones).elements())  # PyTorch saves a Counter

    def _factor(self) -> float:
        return self.gamma ** self.milestones.count(self.last_epoch)

    def _total_factor(self) -> float:
        return self.gamma ** bisect.bisect_right(self.milestones, self.last_epoch)


class ExponentialLR(_Scaling):
    """Multiplies the rates by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        return self.gamma if self._step_count > 1 else 1

    def _total_factor(self) -> float:
        return self.gamma**self.last_epoch


class LinearLR(_Scaling):
    """Scales the rates by a factor that goes from start to end in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, f"start_factor must be in (0, 1], got {start_factor}")
        self._require(0 <= end_factor <= 1, f"end_factor must be in [0, 1], got {end_factor}")
        self._require(total_iters >= 0, f"total_iters must not be negative, got {total_iters}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        if self.last_epoch == 0:
            return self.start_factor
        if self._step_count == 1 or self.last_epoch > self.total_iters:
            return 1
        return self._total_factor() / self._total_factor(back=1)

    def _total_factor(self, back: int = 0) -> float:
        done = min(self.last_epoch - back, self.total_iters) / (self.total_iters or 1)
        return self.start_factor + (self.end_factor - self.start_factor) * done


class ConstantLR(_Scaling):
    """Scales the rates by `factor` for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 <= factor <= 1, f"factor must be in [0, 1], got {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        if self.last_epoch == 0:
            return self.factor
        return 1 / self.factor if self.last_epoch == self.total_iters else 1

    def _total_factor(self) -> float:
        return self.factor if self.last_epoch < self.total_iters else 1


class PolynomialLR(_Scaling):
    """Multiplies the initial rates by ``(1 - epoch / total_iters) ** power``, down to 0."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self._require(total_iters > 0, f"total_iters must be positive, got {total_iters}")
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        left = self.total_iters - self.last_epoch
        return 1 if self._is_initial or left < 0 else math.pow(left / (left + 1), self.power)

    def _total_factor(self) -> float:
        return math.pow(max(1 - self.last_epoch / self.total_iters, 0), self.power)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rates to `eta_min` along a cosine in `T_max` epochs, after which they rise."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self._require(T_max > 0, f"T_max must be positive, got {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._step_count == 1:
            return self._rates()
        now, before = (half_cosine((self.last_epoch - back) / self.T_max) for back in (0, 1))
        if before == 0:  # at the bottom there is no height left to scale
            pairs = zip(self._rates(), self.base_lrs, strict=False)
            return [rate + (base - self.eta_min) * now for rate, base in pairs]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        height = half_cosine(self.last_epoch / self.T_max)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]


class LambdaLR(LRScheduler):
    """Sets each rate to its first value times ``lr_lambda(epoch)``: one function, or one a group.

    The state dict holds no functions, but it does hold the attributes of callable objects.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer, last_epoch)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        attributes = [
            None if inspect.isroutine(each) else dict(getattr(each, "__dict__", {}))
            for each in self.lr_lambdas
        ]
        return {**super().state_dict(), "lr_lambdas": attributes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        saved = self._per_group("the saved lr_lambda", state_dict["lr_lambdas"])
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for each, attributes in zip(self.lr_lambdas, saved, strict=True):
            if attributes:
                vars(each).update(attributes)


class MultiplicativeLR(LambdaLR):
    """Multiplies each rate by ``lr_lambda(epoch)`` every epoch."""

    def get_lr(self) -> list[float]:
        pairs = zip(self._rates(), self.lr_lambdas, strict=True)
        return [rate * (1 if self._is_initial else each(self.last_epoch)) for rate, each in pairs]


class _Compound(LRScheduler):
    def _adopt(self, schedulers: Sequence[LRScheduler]) -> None:
        for each in schedulers:
            self._require(each.optimizer is self.optimizer, "a scheduler has another optimizer")
            self._require(not isinstance(each, ReduceLROnPlateau), "cannot run ReduceLROnPlateau")
        self._schedulers = list(schedulers)

    def state_dict(self) -> dict[str, Any]:
        states = [each.state_dict() for each in self._schedulers]
        return {**super().state_dict(), "_schedulers": states}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        states, count = state_dict["_schedulers"], len(self._schedulers)
        self._require(len(states) == count, f"the state has {len(states)} schedulers, not {count}")
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})
        for each, state in zip(self._schedulers, states, strict=True):
            each.load_state_dict(state)


class SequentialLR(_Compound):
    """Runs `schedulers` in turn. At each of `milestones`, the next starts from its epoch 0."""

    _never_called = ("recursive_undo",)

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer, last_epoch + 1)
        counts = f"{len(schedulers)} schedulers and {len(milestones)} milestones"
        self._require(len(milestones) == len(schedulers) - 1, f"{counts} do not alternate")
        self._adopt(schedulers)
        self._milestones = list(milestones)
        # Each scheduler changed the rates when it was made, but only the first has begun.
        self._set_rates(group["initial_lr"] for group in optimizer.param_groups)
        self.step(self.last_epoch)

    def step(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        turn = bisect.bisect_right(self._milestones, self.last_epoch)
        elapsed = self.last_epoch - [0, *self._milestones][turn]
        scheduler = self._schedulers[turn]
        if epoch is None and elapsed:
            scheduler.step()
        elif overrides(scheduler, LRScheduler, "get_lr"):
            scheduler._update_lr(elapsed)  # a subclass's step may take no epoch
        else:
            scheduler.step(elapsed)
        self._last_lr = self._rates()


class ChainedScheduler(_Compound):
    """Steps all of `schedulers` every epoch, so that their effects multiply."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        self._require(len(schedulers) > 0, "there is no scheduler to chain")
        self._attach(optimizer or schedulers[0].optimizer, 0)
        self._adopt(schedulers)

    def step(self, epoch: int | None = None) -> None:
        """Step each scheduler. They keep their own counts, so there can be no `epoch`."""
        self._require(epoch is None, "step takes no epoch")
        self.last_epoch += 1
        for each in self._schedulers:
            each.step()
        self._last_lr = self._rates()
