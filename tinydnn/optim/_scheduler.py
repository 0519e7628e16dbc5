"""The base of the schedules for learning rates."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

from tinydnn._autograd.capturing import capturing
from tinydnn.nn._overrides import warn_of_ignored_overrides
from tinydnn.optim.optimizer import Optimizer


class LRScheduler:
    """The base of schedulers. A subclass defines ``get_lr``, from `last_epoch` and `base_lrs`.

    Making one takes its first step. An "epoch" is whatever lies between two calls of ``step``.
    """

    _never_called: ClassVar[tuple[str, ...]] = ()
    # Subclasses written for PyTorch read these. They are attributes only while they are true.
    _is_initial = _get_lr_called_within_step = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        warn_of_ignored_overrides(cls)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer, last_epoch)
        for group in optimizer.param_groups:
            known = last_epoch == -1 or "initial_lr" in group
            self._require(known, "load the optimizer's state before resuming at a last_epoch")
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            vars(self).pop("_is_initial", None)

    def get_lr(self) -> list[float]:
        """Compute each group's rate for `last_epoch`. To read the rates, use ``get_last_lr``."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def get_last_lr(self) -> list[float]:
        """The rate that the last step gave each group."""
        return list(self._last_lr)

    def step(self, epoch: int | None = None) -> None:
        """Set the rates for the next epoch, or for the given one."""
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch: int = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        try:
            self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())
        finally:
            vars(self).pop("_get_lr_called_within_step", None)

    def state_dict(self) -> dict[str, Any]:
        """The position and the settings. The current rates are in the optimizer's state."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from what ``state_dict`` returned."""
        vars(self).update(state_dict)

    def _get_closed_form_lr(self) -> list[float]:
        return self.get_lr()

    def _attach(self, optimizer: Optimizer, last_epoch: int) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"{type(self).__name__}: expected an Optimizer, got {type(optimizer).__name__}"
            )
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self._last_lr = self._rates()

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        if capturing.notes:
            capturing.notes.refuse(
                "it steps a scheduler, which a replay would not; do that outside"
            )
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            group["lr"] = rate
        self._last_lr = self._rates()

    def _per_group(self, name: str, value: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        values = list(value) if isinstance(value, (list, tuple)) else [value] * count
        self._require(len(values) == count, f"{name} has {len(values)} values for {count} groups")
        return values

    def _require(self, condition: bool, fault: str) -> None:
        if not condition:
            raise ValueError(f"{type(self).__name__}: {fault}")
