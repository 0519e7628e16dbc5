"""Adagrad."""

from __future__ import annotations

from tinydnn._tensor import Tensor
from tinydnn.optim._composed import Composed
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["Adagrad"]


class Adagrad(Composed):
    """Divides each gradient by the root of the sum of its squares so far.

    A sparse gradient updates only the rows that it names. `foreach` and `fused` change nothing.
    """

    def __init__(
        self,
        params: _Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        fused: bool | None = None,
    ) -> None:
        settings = {"lr": lr, "lr_decay": lr_decay, "weight_decay": weight_decay, "eps": eps}
        settings["initial_accumulator_value"] = initial_accumulator_value
        self._check_not_negative(**settings)
        super().__init__(params, {**settings, "maximize": maximize})

    def _check_gradient(self, group: _Group, grad: Tensor) -> None:
        if grad.is_sparse and group["weight_decay"]:
            raise RuntimeError("Adagrad: weight_decay does not work with sparse gradients")

    def _buffers(self, group: _Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}

    def _descent(
        self, group: _Group, step: Tensor, grad: Tensor, buffers: dict[str, Tensor]
    ) -> Tensor:
        scale = buffers["sum"].add_(grad * grad).sqrt().add_(group["eps"])
        if decay := group["lr_decay"]:
            scale.mul_(1 + (step.double() - 1) * decay)
        return grad / scale
