"""The tensors that a module owns: parameters, which an optimizer updates, and buffers."""

from __future__ import annotations

from tinydnn._ops.arguments import unwrap
from tinydnn._ops.creation import empty
from tinydnn._tensor import Tensor

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A tensor that a module trains. It is registered when you assign it to an attribute.

    It shares memory with `data`, and has no autograd history.
    """

    __slots__ = ()

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        self._array = unwrap("Parameter", empty(0) if data is None else data)
        self._node = self._base = self._grad = None
        self.requires_grad_(requires_grad)

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()


class Buffer(Tensor):
    """A tensor that a module keeps but does not train, registered when you assign it.

    It shares memory with `data`.
    """

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        data = empty(0) if data is None else data
        self._array, self.persistent = unwrap("Buffer", data), persistent
        self._node = self._base = self._grad = None
        self.requires_grad_(data.requires_grad)
