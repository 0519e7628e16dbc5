"""Computing a module's parameter or buffer from others, whenever it is read."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from tinydnn._autograd.modes import no_grad
from tinydnn._tensor import Tensor
from tinydnn.nn.modules.container import ModuleDict, ModuleList
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = [
    "ParametrizationList", "cached", "is_parametrized", "register_parametrization",
    "remove_parametrizations", "type_before_parametrizations",
]  # fmt: skip

_Module = TypeVar("_Module", bound=Module)
_caches: list[dict[Module, Tensor]] = []  # one for each open ``cached`` block; the first is used


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """A block in which each parametrized tensor is computed only once."""
    _caches.append({})
    try:
        yield
    finally:
        _caches.pop()


class ParametrizationList(ModuleList):
    """The modules that make a tensor, in order, and what they start from.

    That is ``original``, or ``original0`` and so on if the first module takes several tensors.
    """

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        self.unsafe, before = unsafe, (original.shape, original.dtype)
        with no_grad():
            parts: Any = original
            for module in reversed(list(self)):
                with contextlib.suppress(NotImplementedError):
                    parts = getattr(module, "right_inverse", lambda x: x)(parts)
        self.is_tensor = isinstance(parts, Tensor)
        self.ntensors = 1 if self.is_tensor else len(parts)
        if self.is_tensor and parts is not original:
            original.data = parts  # an optimizer may hold it already
        for name, part in zip(self._names(), [original] if self.is_tensor else parts, strict=True):
            if not isinstance(original, Parameter):
                self.register_buffer(name, part)
            else:
                kept = original if self.is_tensor else Parameter(part, original.requires_grad)
                self.register_parameter(name, kept)
        if not unsafe:
            _check_result(before, self())

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    @no_grad()
    def right_inverse(self, value: Any) -> None:
        """Set the originals so that they give `value`."""
        for module in reversed(list(self)):
            if not hasattr(module, "right_inverse"):
                raise RuntimeError(
                    f"cannot assign, as {type(module).__name__} has no right_inverse"
                )
            value = module.right_inverse(value)
        for name, part in zip(self._names(), [value] if self.is_tensor else value, strict=True):
            if part.dtype is not (original := getattr(self, name)).dtype:
                raise ValueError(
                    f"right_inverse gave {part.dtype} for an {name} of {original.dtype}"
                )
            original.data = part

    def forward(self) -> Tensor:
        values = [getattr(self, name) for name in self._names()]
        for module in self:
            values = [module(*values)]
        result: Tensor = values[0]
        return result


def _check_result(wanted: tuple[Any, ...], result: object) -> None:
    found = (result.shape, result.dtype) if isinstance(result, Tensor) else type(result).__name__
    if found != wanted:
        raise ValueError(
            f"register_parametrization: a tensor of {wanted} would become {found}; pass "
            "unsafe=True if that is meant"
        )


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module, or else any, is parametrized."""
    lists = getattr(module, "parametrizations", None)
    return isinstance(lists, ModuleDict) and (
        len(lists) > 0 if tensor_name is None else tensor_name in lists
    )


def type_before_parametrizations(module: Module) -> type:
    """The module's class, less the subclass that parametrizing it made."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def _computed(name: str) -> property:
    def read(module: Any) -> Any:
        steps = module.parametrizations[name]
        if _caches and steps not in _caches[0]:
            _caches[0][steps] = steps()
        return _caches[0][steps] if _caches else steps()

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    twin = memo[id(module)] = object.__new__(type(module))
    twin.__setstate__(copy.deepcopy(module.__getstate__(), memo))
    return twin


def _refuse_pickling(module: Module, protocol: int) -> None:
    raise RuntimeError("a parametrized module cannot be pickled; save its state_dict")


def _set_class(module: Any, base: type) -> None:
    """A new class for each change, since copies of the module share the old one."""
    members: dict[str, Any] = {name: _computed(name) for name in module.parametrizations}
    if not members:
        del module.parametrizations
        module.__class__ = base
        return
    members.update(
        __reduce_ex__=_refuse_pickling, __deepcopy__=getattr(base, "__deepcopy__", _deep_copy)
    )
    module.__class__ = type("Parametrized" + base.__name__, (base,), members)


def register_parametrization(
    module: _Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _Module:
    """Make reading the tensor give ``parametrization(original)``. Several apply in turn.

    If it has a ``right_inverse``, the tensor keeps its value and can be assigned to. Unless
    `unsafe`, it must keep the tensor's shape and dtype.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        steps = module.parametrizations[tensor_name]
        if not unsafe:
            _check_result(((value := steps()).shape, value.dtype), parametrization(value))
        steps.append(parametrization)
        return module
    original = {**module._buffers, **module._parameters}.get(tensor_name)
    if original is None:
        raise ValueError(
            f"register_parametrization: {type(module).__name__} has no parameter or buffer "
            f"{tensor_name!r}"
        )
    steps = ParametrizationList([parametrization], original, unsafe)
    base = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = steps
    _set_class(module, base)
    return module


def remove_parametrizations(
    module: _Module, tensor_name: str, leave_parametrized: bool = True
) -> _Module:
    """Make the tensor an ordinary one again, with its computed value or else the original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"remove_parametrizations: {tensor_name!r} is not parametrized")
    steps, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if steps.is_tensor:
        kept = steps.original
        if leave_parametrized:
            kept.data = steps().detach()
    elif leave_parametrized:
        kept, first = steps().detach(), steps.original0
        kept = Parameter(kept, first.requires_grad) if isinstance(first, Parameter) else kept
    else:
        raise ValueError(f"remove_parametrizations: {tensor_name!r} has no one original to keep")
    del module.parametrizations[tensor_name]
    _set_class(module, base)
    if isinstance(kept, Parameter):
        module.register_parameter(tensor_name, kept)
    else:
        module.register_buffer(tensor_name, kept)
    return module
