"""Adadelta."""

from __future__ import annotations

from tinydnn._tensor import Tensor
from tinydnn.optim._composed import Composed, blend_
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["Adadelta"]


class Adadelta(Composed):
    """Scales each gradient by the size of recent steps over the size of recent gradients.

    `foreach` changes nothing.
    """

    def __init__(
        self,
        params: _Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        self._check_not_negative(**settings)
        if not 0 <= rho <= 1:
            raise ValueError(f"Adadelta: rho must be in [0, 1], got {rho}")
        super().__init__(params, {**settings, "rho": rho, "maximize": maximize})

    def _buffers(self, group: _Group) -> dict[str, float]:
        return {"square_avg": 0, "acc_delta": 0}

    def _descent(
        self, group: _Group, step: Tensor, grad: Tensor, buffers: dict[str, Tensor]
    ) -> Tensor:
        rho, eps = group["rho"], group["eps"]
        squares = blend_(buffers["square_avg"], grad * grad, rho)
        delta: Tensor = (buffers["acc_delta"] + eps).div_(squares + eps).sqrt().mul_(grad)
        blend_(buffers["acc_delta"], delta * delta, rho)
        return delta
