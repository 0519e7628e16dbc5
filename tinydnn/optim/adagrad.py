"""Adagrad."""

from __future__ import annotations

from tinydnn._core import Method
from tinydnn._tensor import Tensor
from tinydnn.optim._adaptive import Adaptive, Buffers
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["Adagrad"]


class Adagrad(Adaptive):
    """Divides each gradient by the root of the sum of its squares so far.

    A sparse gradient updates only the rows that it names. `foreach` and `fused` change nothing.
    """

    _method = Method.Adagrad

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
        differentiable: bool = False,
    ) -> None:
        self._refuse(differentiable=differentiable)
        settings = {"lr": lr, "lr_decay": lr_decay, "weight_decay": weight_decay, "eps": eps}
        settings["initial_accumulator_value"] = initial_accumulator_value
        self._check_not_negative(**settings)
        super().__init__(params, {**settings, "maximize": maximize})

    def _check_gradient(self, group: _Group, grad: Tensor) -> None:
        if grad.is_sparse and group["weight_decay"]:
            raise RuntimeError("Adagrad: weight_decay does not work with sparse gradients")

    def _buffers(self, group: _Group) -> Buffers:
        return (("sum", group["initial_accumulator_value"]),)

    @staticmethod
    def _own_numbers(group: _Group) -> tuple[float, float]:
        return group["lr_decay"], 0
