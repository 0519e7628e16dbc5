"""Schedules for an optimizer's learning rates."""

from __future__ import annotations

import bisect
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tinydnn.nn._overrides import overrides
from tinydnn.optim._plateau import ReduceLROnPlateau
from tinydnn.optim._scheduler import LRScheduler
from tinydnn.optim.optimizer import Optimizer

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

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


def _half_cosine(done: float) -> float:
    """Falls from 1 to 0 as `done` goes from 0 to 1."""
    return (1 + math.cos(math.pi * done)) / 2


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
        now, before = (_half_cosine((self.last_epoch - back) / self.T_max) for back in (0, 1))
        if before == 0:  # at the bottom there is no height left to scale
            pairs = zip(self._rates(), self.base_lrs, strict=False)
            return [rate + (base - self.eta_min) * now for rate, base in pairs]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        height = _half_cosine(self.last_epoch / self.T_max)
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


class OneCycleLR(LRScheduler):
    """Raises the rates to `max_lr`, then lowers them far below their start. Step it every batch.

    With `cycle_momentum`, the momentum (or Adam's first beta) moves the opposite way.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer, last_epoch)
        total = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        self._require(total > 0, "give a positive total_steps, or epochs and steps_per_epoch")
        self._require(0 <= pct_start <= 1, f"pct_start must be in [0, 1], got {pct_start}")
        known = anneal_strategy in ("cos", "linear")
        self._require(known, f"anneal_strategy must be 'cos' or 'linear', got {anneal_strategy!r}")
        able = not cycle_momentum or bool({"momentum", "betas"} & optimizer.defaults.keys())
        self._require(able, f"{type(optimizer).__name__} has no momentum; set cycle_momentum=False")
        self.total_steps, self.cycle_momentum = total, cycle_momentum
        self._linear = anneal_strategy == "linear"
        # Each corner of the schedule: its step, and the group's keys for its rate and momentum.
        self._corners = [
            (0, "initial_lr", "max_momentum"),
            (pct_start * total - 1, "max_lr", "base_momentum"),
            *[(2 * pct_start * total - 2, "initial_lr", "max_momentum")] * three_phase,
            (total - 1, "min_lr", "max_momentum"),
        ]
        given = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
        columns = {name: self._per_group(name, value) for name, value in given.items()}
        for index, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            group.update({name: column[index] for name, column in columns.items()})
            group["initial_lr"] = group["max_lr"] / div_factor
            group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        now, total = self.last_epoch, self.total_steps
        self._require(now <= total, f"stepped {now} times, but total_steps is {total}")
        phase = next((i for i, end in enumerate(self._corners[1:-1]) if now <= end[0]), None)
        start, end = self._corners[-2:] if phase is None else self._corners[phase : phase + 2]
        done = (now - start[0]) / (end[0] - start[0]) if end[0] != start[0] else 1
        rates = []
        for group in self.optimizer.param_groups:
            rate, momentum = (
                self._anneal_func(group[first], group[last], done)
                for first, last in zip(start[1:], end[1:], strict=True)
            )
            rates.append(rate)
            if self.cycle_momentum and "betas" in group:
                group["betas"] = (momentum, *group["betas"][1:])
            elif self.cycle_momentum:
                group["momentum"] = momentum
        return rates

    def _anneal_func(self, start: float, end: float, pct: float) -> float:
        return (self._annealing_linear if self._linear else self._annealing_cos)(start, end, pct)

    @staticmethod
    def _annealing_cos(start: float, end: float, pct: float) -> float:
        return end + (start - end) * _half_cosine(pct)

    @staticmethod
    def _annealing_linear(start: float, end: float, pct: float) -> float:
        return end + (start - end) * (1 - pct)


class SequentialLR(LRScheduler):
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
        for each in schedulers:
            self._require(each.optimizer is optimizer, "a scheduler has another optimizer")
            self._require(not isinstance(each, ReduceLROnPlateau), "cannot run ReduceLROnPlateau")
        self._schedulers, self._milestones = list(schedulers), list(milestones)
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

    def state_dict(self) -> dict[str, Any]:
        states = [each.state_dict() for each in self._schedulers]
        return {**super().state_dict(), "_schedulers": states}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        states, count = state_dict["_schedulers"], len(self._schedulers)
        self._require(len(states) == count, f"the state has {len(states)} schedulers, not {count}")
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})
        for each, state in zip(self._schedulers, states, strict=True):
            each.load_state_dict(state)
