"""NAdam."""

from __future__ import annotations

from typing import Any

from tinydnn._core import dtype
from tinydnn._ops.creation import full
from tinydnn._tensor import Tensor
from tinydnn.optim._composed import Composed
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["NAdam"]


class NAdam(Composed):
    """Adam with Nesterov's momentum. `foreach` changes nothing."""

    def __init__(
        self,
        params: _Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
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
        super().__init__(params, betas, {**numbers, "momentum_decay": momentum_decay}, **flags)

    def _direction(self, group: _Group, state: dict[str, Any], grad: Tensor, step: int) -> Tensor:
        (first, second), decay = group["betas"], group["momentum_decay"]
        now, coming = (first * (1 - 0.96 ** (n * decay) / 2) for n in (step, step + 1))
        state["mu_product"] = full((), now * float(state.get("mu_product", 1)), dtype=dtype.float32)
        product = float(state["mu_product"])
        scale = (self._mean_square(group, state, grad) / (1 - second**step)).sqrt_()
        direction: Tensor = grad * ((1 - now) / (1 - product))
        direction.add_(state["exp_avg"], alpha=coming / (1 - product * coming))
        return direction.div_(scale.add_(group["eps"]))
