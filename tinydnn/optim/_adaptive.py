"""Optimizers that scale each element's step by its own history, and share one kernel."""

from __future__ import annotations

from typing import Any, ClassVar

from tinydnn import _core
from tinydnn._autograd.capturing import pass_settings
from tinydnn._core import Array
from tinydnn._tensor import Tensor
from tinydnn._tensor.sparse import SparseTensor
from tinydnn.optim.optimizer import Optimizer, _Group

# The name and first value of a tensor that is kept for each parameter. None for an unused place.
Buffers = tuple[tuple[str, float] | None, ...]


class Adaptive(Optimizer):
    """csrc/loops/update.h lists each method's buffers and numbers."""

    _never_called = ("_init_group",)
    _method: ClassVar[_core.Method]
    _switches: ClassVar[tuple[str, ...]] = ()

    def _buffers(self, group: _Group) -> Buffers:
        raise NotImplementedError

    @staticmethod
    def _own_numbers(group: _Group) -> tuple[float, float]:
        raise NotImplementedError

    def _check_gradient(self, group: _Group, grad: Tensor) -> None:
        if grad.is_sparse:
            raise RuntimeError(f"{type(self).__name__} does not support sparse gradients")

    def _numbers(self, group: _Group) -> tuple[float, ...]:
        common = float(group["lr"]), group["eps"], group.get("weight_decay", 0), group["maximize"]
        return common + self._own_numbers(group)

    def _kernel_state(self, group: _Group) -> tuple[str | None, ...]:
        first, second, third = (*self._buffers(group), None, None)[:3]
        return first and first[0], second and second[0], third and third[0], "step"

    def _launch_kernel(self, group: _Group, updates: _core.Updates) -> None:
        _core.flush_if_checking()  # dividing by a small gradient would magnify its rounding error
        pass_settings(group, self._numbers, self._switches, _core.adaptive, self._method, updates)

    def _step_in_python(self, group: _Group, gradients: list[tuple[Tensor, Tensor]]) -> None:
        buffers, updates = self._buffers(group), []
        for param, grad in gradients:
            self._check_gradient(group, grad)
            state = self.state[param]
            update: list[Array | None] = [param._array, self._master(param), None, None, None]
            for place, buffer in enumerate(buffers, 2):
                if buffer:
                    update[place] = self._kept(state, param, *buffer)
            if isinstance(grad, SparseTensor):
                indices, rows = grad._joined()
                update += self._step_count(state), rows._array, indices._array
            else:
                update += self._step_count(state), grad._array, None
            updates.append(update)
        self._launch_kernel(group, _core.Updates(updates))

    def _kept(self, state: dict[str, Any], param: Tensor, name: str, first: float) -> Array:
        if name not in state:
            state[name] = self._zeros_for(param).fill_(first)
        array: Array = state[name]._array
        return array
