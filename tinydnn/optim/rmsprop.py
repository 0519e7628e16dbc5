"""RMSprop."""

from __future__ import annotations

from tinydnn._core import Method
from tinydnn.optim._adaptive import Adaptive, Buffers
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["RMSprop"]


class RMSprop(Adaptive):
    """Divides each gradient by its running root mean square or, if `centered`, its deviation.

    `foreach` changes nothing.
    """

    _method = Method.RMSprop
    _switches = ("centered", "momentum")

    def __init__(
        self,
        params: _Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        self._refuse(capturable=capturable, differentiable=differentiable)
        settings = {"lr": lr, "alpha": alpha, "eps": eps}
        settings.update(weight_decay=weight_decay, momentum=momentum)
        self._check_not_negative(**settings)
        super().__init__(params, {**settings, "centered": centered, "maximize": maximize})

    def _buffers(self, group: _Group) -> Buffers:
        mean = ("grad_avg", 0) if group["centered"] else None
        return ("square_avg", 0), mean, ("momentum_buffer", 0) if group["momentum"] else None

    @staticmethod
    def _own_numbers(group: _Group) -> tuple[float, float]:
        return group["alpha"], group["momentum"]
