"""Steps that are written in ops, not as a kernel: full precision, and only the rows in use."""

from __future__ import annotations

from typing import Any

from tinydnn import _core
from tinydnn._autograd.recording import Settings
from tinydnn._autograd.tape import wrap
from tinydnn._core import dtype
from tinydnn._ops.compare import where
from tinydnn._ops.creation import ones, zeros
from tinydnn._ops.indexing import put_, take
from tinydnn._tensor import Tensor
from tinydnn.optim.optimizer import Optimizer, _Group

State = dict[str, Any]


def widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype is dtype.bfloat16 else tensor


def _read(tensor: Tensor, rows: Tensor | None) -> Tensor:
    return tensor if rows is None else take(tensor, rows)


def _write(tensor: Tensor, rows: Tensor | None, values: Tensor) -> None:
    if rows is not None:
        put_(tensor, (rows,), values.to(tensor.dtype), False)
    elif values is not tensor:
        tensor.copy_(values)


def read_weights(param: Tensor, state: State, rows: Tensor | None = None) -> Tensor:
    """A parameter at full precision. Writes to the parameter refresh its master copy."""
    seen = _read(param, rows)
    if param.dtype is not dtype.bfloat16:
        return seen
    if "master" not in state:
        state["master"] = param.float()
    master = _read(state["master"], rows)
    return where(master.bfloat16() == seen, master, seen.float())


def write_weights(param: Tensor, state: State, values: Tensor, rows: Tensor | None = None) -> None:
    """Store the new values of what ``read_weights`` returned."""
    if param.dtype is dtype.bfloat16:
        _write(state["master"], rows, values)
    _write(param, rows, values)


def _negative_rate(group: _Group) -> Tensor:
    """As a 0-d tensor that a compiled step fills anew on every call."""
    one = ones((), dtype=dtype.float64)._array
    settings = Settings(group, lambda group: (-float(group["lr"]),), ("lr",))
    return wrap(settings.passed_to(lambda numbers: _core.broadcast(one, (), *numbers)))


class Composed(Optimizer):
    """An optimizer that treats each element alone, given as its buffers and a formula."""

    _never_called = ("_init_group",)

    def _buffers(self, group: _Group) -> dict[str, float]:
        """The name and first value of each tensor that is kept for a parameter."""
        raise NotImplementedError

    def _descent(
        self, group: _Group, step: Tensor, grad: Tensor, buffers: dict[str, Tensor]
    ) -> Tensor:
        """Update the buffers in place, and return what to subtract at a learning rate of 1."""
        raise NotImplementedError

    def _check_gradient(self, group: _Group, grad: Tensor) -> None:
        if grad.is_sparse:
            raise RuntimeError(f"{type(self).__name__} does not support sparse gradients")

    def _update(self, group: _Group, gradients: list[tuple[Tensor, Tensor]]) -> None:
        for _, grad in gradients:
            self._check_gradient(group, grad)
        initial, rate = self._buffers(group), _negative_rate(group)
        for param, grad in gradients:
            state = self._prepared_state(param, initial)
            state["step"].add_(1)
            grad, rows = widened(grad), None
            if grad.is_sparse:
                grad = grad.coalesce()
                grad, rows = grad.values(), grad.indices()[0]
            weights = read_weights(param, state, rows)
            if group["maximize"]:
                grad = -grad
            if decay := group.get("weight_decay"):
                grad = grad.add(weights, alpha=decay)
            buffers = {name: _read(state[name], rows) for name in initial}
            direction = self._descent(group, state["step"], grad, buffers)
            for name, values in buffers.items():
                _write(state[name], rows, values)
            write_weights(param, state, weights.add_(direction * rate), rows)

    def _prepared_state(self, param: Tensor, initial: dict[str, float]) -> State:
        state = self.state[param]
        if "step" not in state:
            state["step"] = zeros((), dtype=dtype.float32)
        for name, value in initial.items():
            if name not in state:
                state[name] = self._zeros_for(param).fill_(value)
            elif state[name].shape != param.shape:
                raise RuntimeError(
                    f"{type(self).__name__}: state of shape {tuple(state[name].shape)} does not "
                    f"fit a parameter of shape {tuple(param.shape)}"
                )
        return state


def blend_(average: Tensor, value: Tensor, kept: float) -> Tensor:
    """Move a running average towards `value`, keeping the fraction `kept` of it."""
    return average.mul_(kept).add_(value, alpha=1 - kept)
