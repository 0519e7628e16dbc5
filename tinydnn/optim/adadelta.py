"""Adadelta."""

from __future__ import annotations

from tinydnn._core import Method
from tinydnn.optim._adaptive import Adaptive, Buffers
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["Adadelta"]


class Adadelta(Adaptive):
    """Scales each gradient by the size of recent steps over the size of recent gradients.

    `foreach` changes nothing.
    """

    _method = Method.Adadelta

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
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        self._refuse(capturable=capturable, differentiable=differentiable)
        settings = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        self._check_not_negative(**settings)
        if not 0 <= rho <= 1:
            raise ValueError(f"Adadelta: rho must be in [0, 1], got {rho}")
        super().__init__(params, {**settings, "rho": rho, "maximize": maximize})

    def _buffers(self, group: _Group) -> Buffers:
        return ("square_avg", 0), ("acc_delta", 0)

    @staticmethod
    def _own_numbers(group: _Group) -> tuple[float, float]:
        return group["rho"], 0
