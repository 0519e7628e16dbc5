"""What every optimizer has: parameter groups, state, and master weights for bf16."""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from tinydnn._autograd.backward import clear_gradients
from tinydnn._autograd.capturing import Notes, capturing
from tinydnn._autograd.modes import enable_grad, no_grad
from tinydnn._core import Array, Updates, dtype, flush
from tinydnn._ops.creation import full, zeros_like
from tinydnn._ops.foreign import from_pytorch
from tinydnn._tensor import Tensor
from tinydnn._types import HALVES, type_name
from tinydnn.nn._given_order import has_given_place, in_given_order
from tinydnn.nn._overrides import warn_of_ignored_overrides

__all__ = ["Optimizer", "required"]

_Group = dict[str, Any]
_Params = Iterable[Tensor] | Iterable[_Group] | Iterable[tuple[str, Tensor]]
_SORTED = "sorted_parameter_dicts"  # marks a saved group whose order a ParameterDict has set


class _RequiredParameter:
    def __repr__(self) -> str:
        return "<required parameter>"


required = _RequiredParameter()  # as a default, it makes each group give its own value


def _was_sorted(params: list[Tensor]) -> bool:
    return any(a is not b for a, b in zip(params, in_given_order(params), strict=True))


class Optimizer:
    """The base of optimizers. `params` are tensors, or dicts of "params" and their own settings.

    The built-in ones keep their state in float32 for 16-bit parameters, along with a float32
    master copy of the parameter, so that small steps add up.
    """

    _never_called: ClassVar[tuple[str, ...]] = ("_optimizer_step_code",)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        warn_of_ignored_overrides(cls)

    def __init__(self, params: _Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("optimizer: params must be an iterable of tensors, not one tensor")
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[_Group] = []
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: _Group) -> None:
        """Optimize more parameters. Settings that the dict leaves out take the defaults."""
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("optimizer: params must be in a fixed order, so not a set")
        given = [given] if isinstance(given, Tensor) else given
        params = [each[1] if isinstance(each, tuple) else each for each in given]
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"optimizer: can only optimize tensors, got {type_name(param)}")
            if not param.is_leaf:
                raise ValueError("optimizer: can't optimize a non-leaf tensor")
        if not set(params).isdisjoint(self._params()):
            raise ValueError("optimizer: some parameters appear in more than one group")
        param_group["params"] = params
        for name, value in self.defaults.items():
            if param_group.setdefault(name, value) is required:
                raise ValueError(f"optimizer: a parameter group has no value for {name}")
        Notes.generation += bool(self.param_groups)
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Reset the gradient of every parameter that this optimizer updates."""
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure` computes the loss to return."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        if capturing.notes:
            capturing.notes.use_groups(self.param_groups)
            capturing.notes.use_gradients(self._params())
        for group in self.param_groups:
            params = group["params"]
            if updates := Updates.collect(params, self.state, self._kernel_state(group)):
                self._launch_kernel(group, updates)
                continue
            with no_grad():
                self._step_in_python(group, [(p, p._grad) for p in params if p._grad is not None])
        return loss

    def _kernel_state(self, group: _Group) -> tuple[str | None, ...]:
        """The state that the kernel takes, with None for each place that is unused."""
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def _launch_kernel(self, group: _Group, updates: Updates) -> None:
        raise NotImplementedError

    def _step_in_python(self, group: _Group, gradients: list[tuple[Tensor, Tensor]]) -> None:
        """A step that has state to make first, or sparse gradients."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """The state and the settings, with each parameter replaced by its number."""
        numbers = {param: number for number, param in enumerate(self._params())}
        return {
            "state": {numbers[p]: dict(self.state[p]) for p in numbers if self.state.get(p)},
            "param_groups": [
                {**group, "params": [numbers[param] for param in group["params"]]}
                | ({_SORTED: True} if any(map(has_given_place, group["params"])) else {})
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore a copy of a saved state. The parameters must be in the same order as then."""
        saved = copy.deepcopy(state_dict)
        ours, theirs = (
            [len(group["params"]) for group in groups]
            for groups in (self.param_groups, saved["param_groups"])
        )
        if ours != theirs:
            raise ValueError(
                f"load_state_dict: the saved groups hold {theirs} parameters, but ours hold {ours}"
            )
        state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        for group, settings in zip(self.param_groups, saved["param_groups"], strict=True):
            params = group["params"]
            # Only PyTorch's groups have "foreach", and PyTorch sorts too.
            if not settings.pop(_SORTED, "foreach" in settings) and _was_sorted(params):
                params = self._in_unsorted_order(params) if saved["state"] else params
            for param, number in zip(params, settings.pop("params"), strict=True):
                if number in saved["state"]:
                    state[param] = own = saved["state"][number]
                    if isinstance(own, dict):
                        own.update({name: from_pytorch(value) for name, value in own.items()})
        for group, settings in zip(self.param_groups, saved["param_groups"], strict=True):
            group.update(settings)
        Notes.generation += 1
        self.__setstate__({"state": state, "param_groups": self.param_groups})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _in_unsorted_order(self, params: list[Tensor]) -> list[Tensor]:
        warnings.warn(
            "load_state_dict: this state seems to be from before ParameterDict sorted its keys, so "
            "it is matched to the parameters in the order in which that dict was written",
            stacklevel=3,
        )
        return in_given_order(params)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {number}")
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])

    def _params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def _master(self, param: Tensor) -> Array | None:
        if param._array.dtype not in HALVES:
            return None
        state = self.state[param]
        if "master" not in state:
            flush()  # as in `_zeros_for`
            state["master"] = param.float()
        master: Array = state["master"]._array
        return master

    @staticmethod
    def _zeros_for(param: Tensor) -> Tensor:
        flush()  # under `compile`, an error that still waits would leave new state without values
        return zeros_like(param, dtype=dtype.float32 if param.dtype in HALVES else None)

    @staticmethod
    def _step_count(state: dict[str, Any]) -> Array:
        """It is missing at first, and a number in the checkpoints of old versions of PyTorch."""
        if not isinstance(state.get("step"), Tensor):
            flush()  # as in `_zeros_for`
            state["step"] = full((), state.get("step", 0), dtype=dtype.float32)
        count: Array = state["step"]._array
        return count

    def _check_not_negative(self, **settings: float) -> None:
        for name, value in settings.items():
            if not value >= 0:
                raise ValueError(f"{type(self).__name__}: {name} must not be negative, got {value}")

    def _refuse(self, **options: bool) -> None:
        for name, wanted in options.items():
            if wanted:
                raise NotImplementedError(f"{type(self).__name__}: tinydnn lacks {name}=True")

    def _check_betas(self, betas: tuple[float, float]) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{type(self).__name__}: betas must be two numbers in [0, 1): {betas}")
