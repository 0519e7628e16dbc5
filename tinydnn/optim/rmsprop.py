"""RMSprop."""

from __future__ import annotations

from tinydnn._tensor import Tensor
from tinydnn.optim._composed import Composed, blend_
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["RMSprop"]


class RMSprop(Composed):
    """Divides each gradient by its running root mean square or, if `centered`, its deviation.

    `foreach` changes nothing.
    """

    def __init__(
        self,
        params: _Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "alpha": alpha, "eps": eps}
        settings.update(weight_decay=weight_decay, momentum=momentum)
        self._check_not_negative(**settings)
        super().__init__(params, {**settings, "centered": centered, "maximize": maximize})

    def _buffers(self, group: _Group) -> dict[str, float]:
        used = {
            "square_avg": 1,
            "grad_avg": group["centered"],
            "momentum_buffer": group["momentum"],
        }
        return {name: 0 for name in used if used[name]}

    def _descent(
        self, group: _Group, step: Tensor, grad: Tensor, buffers: dict[str, Tensor]
    ) -> Tensor:
        squares = blend_(buffers["square_avg"], grad * grad, group["alpha"])
        if group["centered"]:
            squares = squares - blend_(buffers["grad_avg"], grad, group["alpha"]).square()
        direction = grad / squares.sqrt().add_(group["eps"])
        if group["momentum"]:
            direction = buffers["momentum_buffer"].mul_(group["momentum"]).add_(direction)
        return direction
