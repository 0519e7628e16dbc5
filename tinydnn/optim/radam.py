"""RAdam."""

from __future__ import annotations

import math
from typing import Any

from tinydnn._tensor import Tensor
from tinydnn.optim._composed import Composed
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["RAdam"]


class RAdam(Composed):
    """Adam that adapts its steps only once it can trust the variance. `foreach` changes nothing."""

    def __init__(
        self,
        params: _Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        self._refuse(capturable=capturable, differentiable=differentiable)
        numbers = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        flags = {"decoupled_weight_decay": decoupled_weight_decay, "maximize": maximize}
        super().__init__(params, betas, numbers, **flags)

    def _direction(self, group: _Group, state: dict[str, Any], grad: Tensor, step: int) -> Tensor:
        first, second = group["betas"]
        squares = self._mean_square(group, state, grad)
        mean: Tensor = state["exp_avg"] / (1 - first**step)
        # The lengths of the plain averages that the moving one resembles, in the end and now.
        limit = 2 / (1 - second) - 1
        length = limit - 2 * step * second**step / (1 - second**step)
        if length <= 5:
            return mean
        trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
        return mean.div_(squares.sqrt().add_(group["eps"])).mul_(
            math.sqrt(trust * (1 - second**step))
        )
