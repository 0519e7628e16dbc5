"""Adamax."""

from __future__ import annotations

from typing import Any

from tinydnn._tensor import Tensor
from tinydnn.optim._composed import Composed
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["Adamax"]


class Adamax(Composed):
    """Adam with a decaying maximum in place of the root mean square. `foreach` changes nothing."""

    _second_moment = "exp_inf"

    def __init__(
        self,
        params: _Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        self._refuse(capturable=capturable, differentiable=differentiable)
        numbers = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, betas, numbers, maximize=maximize)

    def _direction(self, group: _Group, state: dict[str, Any], grad: Tensor, step: int) -> Tensor:
        first, second = group["betas"]
        largest: Tensor = state["exp_inf"].mul_(second).clamp_(min=grad.abs().add_(group["eps"]))
        direction: Tensor = state["exp_avg"] / largest
        return direction.div_(1 - first**step)
