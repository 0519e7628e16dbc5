"""Limited-memory BFGS."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tinydnn._autograd.modes import enable_grad, no_grad
from tinydnn._autograd.tape import wrap
from tinydnn._ops.join import cat
from tinydnn._ops.precision import widened
from tinydnn._tensor import Tensor
from tinydnn.optim._line_search import Point, strong_wolfe
from tinydnn.optim.optimizer import Optimizer, _Group, _Params

__all__ = ["LBFGS"]


class LBFGS(Optimizer):
    """A quasi-Newton method over all parameters as one vector, so there is only one group.

    A step is up to `max_iter` iterations. `line_search_fn` is None, for steps of `lr`, or
    "strong_wolfe". The state holds two copies of the parameters for each of `history_size`.
    """

    _never_called = (
        "_gather_flat_grad", "_add_grad", "_clone_param", "_set_param", "_directional_evaluate",
        "_numel",
    )  # fmt: skip

    def __init__(
        self,
        params: _Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        self._check_not_negative(lr=lr, max_iter=max_iter)
        if history_size < 1:
            raise ValueError(f"LBFGS: history_size must be at least 1, got {history_size}")
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(
                f"LBFGS: line_search_fn must be None or 'strong_wolfe', got {line_search_fn!r}"
            )
        settings = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, settings)

    def add_param_group(self, param_group: _Group) -> None:
        """Refuses any group but the first."""
        if self.param_groups:
            raise ValueError("LBFGS does not support more than one parameter group")
        super().add_param_group(param_group)

    @no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Iterate, and return the first loss. `closure` computes the loss and its gradients."""
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and calls backward")
        group = self.param_groups[0]
        state = self.state[group["params"][0]]
        state.setdefault("n_iter", 0)
        limit = state.setdefault("func_evals", 0) + group["max_eval"]

        def evaluate() -> tuple[Any, Tensor]:
            with enable_grad():
                loss = closure()
            if loss is None:
                raise TypeError("LBFGS.step: the closure must return the loss")
            state["func_evals"] += 1
            return loss, self._flat_gradient()

        def probe(origin: Tensor, direction: Tensor, t: float) -> Point:
            self._move_to(origin.add(direction, alpha=t))
            loss, grad = evaluate()
            return Point(t, float(loss), _dot(grad, direction), grad)

        first_loss, grad = evaluate()
        loss, tolerance = float(first_loss), group["tolerance_change"]
        for remaining in reversed(range(group["max_iter"])):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            t, direction = _next_move(group, state, grad)
            start = Point(0, loss, _dot(grad, direction), grad)
            if start.slope > -tolerance:
                break
            origin, longest_move = self._flat_weights(), _largest(direction)
            along = functools.partial(probe, origin, direction)
            if group["line_search_fn"]:
                end = strong_wolfe(along, start, t, longest_move, limit - state["func_evals"])
                self._move_to(origin.add(direction, alpha=end.t))
            elif remaining:
                end = along(t)
            else:  # the next step begins by evaluating, perhaps on other data
                self._move_to(origin.add(direction, alpha=t))
                break
            state["t"], loss, grad = end.t, end.loss, end.grad
            stalled = longest_move * end.t <= tolerance or abs(loss - start.loss) < tolerance
            if stalled or state["func_evals"] >= limit:
                break
        return first_loss

    def _in_unsorted_order(self, params: list[Tensor]) -> list[Tensor]:
        raise ValueError(
            "LBFGS: this state seems to be from before ParameterDict sorted its keys; give that "
            "ParameterDict a list of pairs, in the order that the state has"
        )

    def _flat_gradient(self) -> Tensor:
        grads = [self._zeros_for(p) if p.grad is None else p.grad for p in self._params()]
        return cat([widened(grad.to_dense()).reshape(-1) for grad in grads])

    def _flat_weights(self) -> Tensor:
        return cat([self._weights(p).reshape(-1) for p in self._params()])

    def _move_to(self, flat: Tensor) -> None:
        params = self._params()
        for param, piece in zip(params, flat.split([p.numel() for p in params]), strict=True):
            if master := self._master(param):
                wrap(master).copy_(piece.view(param.shape))
            param.copy_(piece.view(param.shape))

    def _weights(self, param: Tensor) -> Tensor:
        """A parameter at full precision. Writes to the parameter refresh its master copy."""
        if (master := self._master(param)) is None:
            return param
        return wrap(master).where(wrap(master).to(param.dtype) == param, param.float())


def _dot(a: Tensor, b: Tensor) -> float:
    return float((a * b).sum())


def _largest(vector: Tensor) -> float:
    return float(vector.abs().amax())


def _next_move(group: _Group, state: dict[str, Any], grad: Tensor) -> tuple[float, Tensor]:
    """Learn from the last move, and choose the next one's length and direction."""
    t = float(group["lr"])
    if state["n_iter"]:
        change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
        curvature = _dot(change, move)
        if curvature > 1e-10:  # anything less would make the estimate indefinite or huge
            # New lists, because a state dict that was taken earlier shares the old ones.
            for name, item in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
                state[name] = [*state[name], item][-group["history_size"] :]
            state["H_diag"] = curvature / _dot(change, change)
    else:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
        t /= max(1.0, float(grad.abs().sum()))
    direction = _times_inverse_hessian(state, -grad)
    state.update(n_iter=state["n_iter"] + 1, prev_flat_grad=grad, d=direction, t=t)
    return t, direction


def _times_inverse_hessian(state: dict[str, Any], vector: Tensor) -> Tensor:
    """Nocedal's two-loop recursion, in place."""
    history = list(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True))
    shares = []
    for change, move, weight in reversed(history):
        shares.append(weight * _dot(move, vector))
        vector.sub_(change, alpha=shares[-1])
    vector.mul_(state["H_diag"])
    for change, move, weight in history:
        vector.add_(move, alpha=shares.pop() - weight * _dot(change, vector))
    return vector
