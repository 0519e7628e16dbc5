"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from tinydnn import _core
from tinydnn._autograd.capturing import pass_settings
from tinydnn._tensor import Tensor
from tinydnn._tensor.sparse import SparseTensor
from tinydnn.optim.optimizer import Optimizer, _Group, _Params

__all__ = ["SGD"]

_SWITCHES = ("momentum", "weight_decay")


class SGD(Optimizer):
    """Gradient descent, with optional momentum.

    Without momentum and weight decay, a sparse gradient updates only the rows that it names.
    `foreach` and `fused` are accepted and change nothing: every step is fused.
    """

    _never_called = ("_init_group",)

    def __init__(
        self,
        params: _Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        differentiable: bool = False,
    ) -> None:
        self._refuse(differentiable=differentiable)
        settings = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        self._check_not_negative(**settings)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("SGD: Nesterov momentum requires a momentum and zero dampening")
        settings.update(dampening=dampening, nesterov=nesterov, maximize=maximize)
        super().__init__(params, settings)

    def _kernel_state(self, group: _Group) -> tuple[str | None, ...]:
        return ("momentum_buffer" if group["momentum"] else None,)

    def _launch_kernel(self, group: _Group, updates: _core.Updates, first: bool = False) -> None:
        _core.flush_if_checking()  # a step from zero may be all rounding error
        pass_settings(group, _first_numbers if first else _numbers, _SWITCHES, _core.sgd, updates)

    def _step_in_python(self, group: _Group, gradients: list[tuple[Tensor, Tensor]]) -> None:
        momentum, decay = group["momentum"], group["weight_decay"]
        running, starting = [], []
        for param, grad in gradients:
            master = self._master(param)
            if isinstance(grad, SparseTensor) and not momentum and not decay:
                for indices, rows in grad._pieces:
                    operands = param._array, master, indices._array, rows._array
                    pass_settings(group, _rate, _SWITCHES, _sparse_sgd, *operands)
            elif not momentum:
                running.append((param._array, master, None, grad._array))
            elif (buffer := self.state[param].get("momentum_buffer")) is not None:
                running.append((param._array, master, buffer._array, grad._array))
            else:
                buffer = self.state[param]["momentum_buffer"] = self._zeros_for(param)
                starting.append((param._array, master, buffer._array, grad._array))
        for updates in (running, starting):
            if updates:
                self._launch_kernel(group, _core.Updates(updates), updates is starting)


def _numbers(group: _Group) -> tuple[float, ...]:
    flags = group["nesterov"], group["maximize"]
    return float(group["lr"]), group["momentum"], group["dampening"], group["weight_decay"], *flags


def _first_numbers(group: _Group) -> tuple[float, ...]:
    """The first gradient becomes the momentum as it is, undampened."""
    return _numbers({**group, "dampening": 0})


def _rate(group: _Group) -> tuple[float]:
    return (float(-group["lr"] if group["maximize"] else group["lr"]),)


def _sparse_sgd(param: Any, master: Any, indices: Any, rows: Any, rate: tuple[float]) -> None:
    _core.sparse_sgd(param, master, indices, rows, *rate)
