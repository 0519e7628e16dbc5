"""Adam."""

from __future__ import annotations

from tinydnn import _core
from tinydnn._autograd.capturing import pass_settings
from tinydnn._tensor import Tensor
from tinydnn.optim.optimizer import Optimizer, _Group, _Params

__all__ = ["Adam"]


class Adam(Optimizer):
    """Kingma and Ba's Adam.

    `foreach` and `fused` are accepted and change nothing: every step is fused.
    """

    _never_called = ("_init_group",)

    def __init__(
        self,
        params: _Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        self._refuse(capturable=capturable, differentiable=differentiable)
        settings = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        self._check_not_negative(**settings)
        self._check_betas(betas)
        flags = {"amsgrad": amsgrad, "maximize": maximize}
        flags["decoupled_weight_decay"] = decoupled_weight_decay
        super().__init__(params, {**settings, "betas": betas, **flags})

    def _kernel_state(self, group: _Group) -> tuple[str | None, ...]:
        return "exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else None, "step"

    def _launch_kernel(self, group: _Group, updates: _core.Updates) -> None:
        _core.flush_if_checking()  # dividing by a small gradient would magnify its rounding error
        pass_settings(group, _numbers, ("amsgrad",), _core.adam, updates)

    def _step_in_python(self, group: _Group, gradients: list[tuple[Tensor, Tensor]]) -> None:
        updates, amsgrad = [], group["amsgrad"]
        for param, grad in gradients:
            if grad.is_sparse:
                raise RuntimeError(f"{type(self).__name__} does not support sparse gradients")
            state = self.state[param]
            count = self._step_count(state)
            if "exp_avg" not in state:
                state.update(  # all at once, in case of Ctrl-C
                    exp_avg=self._zeros_for(param), exp_avg_sq=self._zeros_for(param)
                )
            if amsgrad and "max_exp_avg_sq" not in state:
                state["max_exp_avg_sq"] = self._zeros_for(param)
            updates.append(
                (
                    param._array,
                    self._master(param),
                    state["exp_avg"]._array,
                    state["exp_avg_sq"]._array,
                    state["max_exp_avg_sq"]._array if amsgrad else None,
                    count,
                    grad._array,
                )
            )
        self._launch_kernel(group, _core.Updates(updates))


def _numbers(group: _Group) -> tuple[float, ...]:
    decay = group["weight_decay"], group["decoupled_weight_decay"]
    return (float(group["lr"]), *group["betas"], group["eps"], *decay, group["maximize"])
