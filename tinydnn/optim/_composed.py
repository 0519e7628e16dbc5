"""Adam's relatives, whose steps are written in ops and have no kernel of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from tinydnn._autograd.capturing import capturing
from tinydnn._autograd.modes import enable_grad, no_grad
from tinydnn._autograd.tape import wrap
from tinydnn._core import dtype
from tinydnn._ops.compare import where
from tinydnn._tensor import Tensor
from tinydnn.optim.optimizer import Optimizer, _Group, _Params


class Composed(Optimizer):
    _never_called = ("_init_group",)
    _second_moment: ClassVar[str] = "exp_avg_sq"

    def __init__(
        self, params: _Params, betas: tuple[float, float], numbers: dict[str, float], **flags: bool
    ) -> None:
        self._check_not_negative(**numbers)
        self._check_betas(betas)
        super().__init__(params, {**numbers, "betas": betas, **flags})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure` computes the loss to return."""
        if capturing.notes:
            capturing.notes.refuse(
                f"{type(self).__name__} works out each step's size in Python; use compile"
            )
        with enable_grad():
            loss = None if closure is None else closure()
        with no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    if (grad := param.grad) is not None:
                        self._step_one(group, param, grad)
        return loss

    def _step_one(self, group: _Group, param: Tensor, grad: Tensor) -> None:
        if grad.is_sparse:
            raise RuntimeError(f"{type(self).__name__} does not support sparse gradients")
        state, weight = self.state[param], param
        count = wrap(self._step_count(state))
        if "exp_avg" not in state:
            state.update({key: self._zeros_for(param) for key in ("exp_avg", self._second_moment)})
        if master := self._master(param):
            weight, grad = wrap(master), grad.to(dtype.float32)
            weight.copy_(where(weight.to(param.dtype) == param, weight, param))  # it may be edited
        rate, decay = float(group["lr"]), group["weight_decay"]
        grad = -grad if group["maximize"] else grad
        if decay and group.get("decoupled_weight_decay"):
            weight.mul_(1 - rate * decay)
        elif decay:
            grad = grad.add(weight, alpha=decay)
        state["exp_avg"].lerp_(grad, 1 - group["betas"][0])
        weight.add_(self._direction(group, state, grad, int(count.add_(1))), alpha=-rate)
        if weight is not param:
            param.copy_(weight)

    def _direction(self, group: _Group, state: dict[str, Any], grad: Tensor, step: int) -> Tensor:
        """Update the rest of the state, and give the step for a rate of 1."""
        raise NotImplementedError

    @staticmethod
    def _mean_square(group: _Group, state: dict[str, Any], grad: Tensor) -> Tensor:
        average: Tensor = state["exp_avg_sq"].lerp_(grad * grad, 1 - group["betas"][1])
        return average
