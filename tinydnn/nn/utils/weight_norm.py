"""Weight normalization, as a hook. ``parametrizations`` has the newer form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from tinydnn._autograd.replay import replayed
from tinydnn._ops.arguments import axis_of
from tinydnn._tensor import Tensor
from tinydnn.nn.parameter import Parameter
from tinydnn.nn.utils._recomputed import Recomputed

if TYPE_CHECKING:
    from tinydnn.nn.modules.module import Module

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]

_Module = TypeVar("_Module", bound="Module")


def _lengths(v: Tensor, dim: int) -> Tensor:
    """The norm over all dims but `dim`. As in PyTorch, -1 stands for no dim."""
    if dim == -1:
        return v.norm()
    kept = axis_of("weight_norm", v._array, dim)
    others = [axis for axis in range(v.ndim) if axis != kept]
    return v.norm(2, others, True) if others else v.abs()


@replayed
def _scaled(g: Tensor, v: Tensor, dim: int) -> Tensor:
    return v * (g / _lengths(v, dim)).to(v.dtype)


class WeightNorm(Recomputed):
    """The hook that ``weight_norm`` adds."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        """The weight, from its length and its direction."""
        g, v = getattr(module, self.name + "_g"), getattr(module, self.name + "_v")
        return _scaled(g, v, self.dim)

    @staticmethod
    def apply(module: Module, name: str, dim: int | None) -> WeightNorm:
        """``weight_norm``, returning the hook."""
        hook = WeightNorm(name, dim)
        v = hook._original(module).detach()
        parts = {"_g": Parameter(_lengths(v, hook.dim)), "_v": Parameter(v)}
        hook._install(module, parts)
        setattr(module, name, hook.compute_weight(module))
        return hook

    def remove(self, module: Module) -> None:
        """Make the weight a parameter again."""
        self._restore(module, self.compute_weight(module), ("_g", "_v"))

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """Learn a weight as a length, ``weight_g``, and a direction, ``weight_v``.

    Each slice along `dim` has its own length. With None, the whole weight has one.
    """
    WeightNorm.apply(module, name, dim)
    return module


def remove_weight_norm(module: _Module, name: str = "weight") -> _Module:
    """Undo ``weight_norm``, keeping the weight's present values."""
    WeightNorm._uninstall(module, name)
    return module
