"""Schedules in which the rates rise as well as fall."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from tinydnn.optim._scheduler import LRScheduler
from tinydnn.optim.optimizer import Optimizer, _Group


def half_cosine(done: float) -> float:
    """Falls from 1 to 0 as `done` goes from 0 to 1."""
    return (1 + math.cos(math.pi * done)) / 2


def _check_momentum(scheduler: LRScheduler, cycles: bool) -> None:
    kind, settings = type(scheduler.optimizer).__name__, scheduler.optimizer.defaults
    able = not cycles or "momentum" in settings or "betas" in settings
    scheduler._require(able, f"{kind} has no momentum; set cycle_momentum=False")


def _set_momentum(group: _Group, momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum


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
        _check_momentum(self, cycle_momentum)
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
            if self.cycle_momentum:
                _set_momentum(group, momentum)
        return rates

    def _anneal_func(self, start: float, end: float, pct: float) -> float:
        return (self._annealing_linear if self._linear else self._annealing_cos)(start, end, pct)

    @staticmethod
    def _annealing_cos(start: float, end: float, pct: float) -> float:
        return end + (start - end) * half_cosine(pct)

    @staticmethod
    def _annealing_linear(start: float, end: float, pct: float) -> float:
        return end + (start - end) * (1 - pct)


class CyclicLR(LRScheduler):
    """Moves the rates from `base_lr` to `max_lr` and back, again and again. Step it every batch.

    The height is constant in the mode "triangular", halves every cycle in "triangular2", and is
    ``gamma ** step`` in "exp_range". A `scale_fn` of the "cycle" or the "iterations" replaces the
    mode. With `cycle_momentum`, the momentum (or Adam's first beta) moves the opposite way.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer, last_epoch)
        known = scale_fn is not None or mode in ("triangular", "triangular2", "exp_range")
        self._require(known, f"there is no mode {mode!r}")
        down = step_size_up if step_size_down is None else step_size_down
        self._require(
            step_size_up > 0 and down >= 0,
            f"cannot rise for {step_size_up} steps and fall for {down}",
        )
        _check_momentum(self, cycle_momentum)
        self.total_size = step_size_up + down
        self.step_ratio, self.mode, self.gamma = step_size_up / self.total_size, mode, gamma
        self._scale_fn_custom, self.cycle_momentum = scale_fn, cycle_momentum
        self.scale_mode = (
            scale_mode if scale_fn else "iterations" if mode == "exp_range" else "cycle"
        )
        lows, self.max_lrs = self._per_group("base_lr", base_lr), self._per_group("max_lr", max_lr)
        self.base_momentums = self._per_group("base_momentum", base_momentum)
        self.max_momentums = self._per_group("max_momentum", max_momentum)
        if last_epoch == -1:
            self._set_rates(lows)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = lows

    def scale_fn(self, x: float) -> float:
        """The height in the cycle or at the step `x`, as a share of the full one."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return math.pow(self.gamma, x)
        return math.pow(0.5, x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[float]:
        cycles, step = divmod(self.last_epoch, self.total_size)
        done, peak = step / self.total_size, self.step_ratio
        height = done / peak if done <= peak else (1 - done) / (1 - peak)
        height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        momentums = zip(
            self.optimizer.param_groups, self.base_momentums, self.max_momentums, strict=False
        )
        for group, low, high in momentums if self.cycle_momentum else ():
            _set_momentum(group, high - (high - low) * height)
        rates = zip(self.base_lrs, self.max_lrs, strict=True)
        return [low + (high - low) * height for low, high in rates]

    def state_dict(self) -> dict[str, Any]:
        """The position and the settings, with a callable object's attributes but no function."""
        scale = self._scale_fn_custom
        attributes = {} if inspect.isroutine(scale) else dict(getattr(scale, "__dict__", {}))
        return {**super().state_dict(), "_scale_fn_custom": attributes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})
        if attributes := state_dict["_scale_fn_custom"]:
            vars(self._scale_fn_custom).update(attributes)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rates to `eta_min` along a cosine, and then starts again from the top.

    The first fall takes `T_0` epochs, and each later one `T_mult` times as many as the last.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            whole = isinstance(value, int) and value > 0
            self._require(whole, f"{name} must be a positive integer, got {value!r}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = half_cosine(self.T_cur / self.T_i)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Set the rates for the next epoch, or for the given one, which may have a fraction."""
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: float | None = None) -> None:
        if epoch is None:
            self.T_cur += 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            self._require(epoch >= 0, f"the epoch must not be negative, got {epoch}")
            self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
            while self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        super()._update_lr(None if epoch is None else math.floor(epoch))
