"""Tensors of other libraries: taking over PyTorch's, and saying where one came from."""

from __future__ import annotations

from typing import Any

from tinydnn import _core
from tinydnn._autograd.tape import Tensor, wrap

_LIBRARIES = {"torch": "PyTorch", "jax": "JAX", "jaxlib": "JAX", "tensorflow": "TensorFlow"}


def other_library(value: object) -> str | None:
    """The library that `value` is a tensor of, if it is one of the well-known others."""
    kind = type(value)
    if hasattr(kind, "__dlpack__") and not isinstance(value, Tensor):
        for base in kind.__mro__:
            if library := _LIBRARIES.get(base.__module__.partition(".")[0]):
                return library
    return None


def refuse_other_library(op: str, value: object) -> None:
    """Without this, the error would say that it expected a tensor and got a Tensor."""
    if library := other_library(value):
        raise TypeError(
            f"{op}: got a tensor from {library}, not tinydnn. Convert it with tinydnn.as_tensor"
        ) from None


def from_pytorch(value: Any) -> Any:
    """A tensor of PyTorch's as one of ours, without its history. Anything else is left as it is.

    The two share memory, unless it has to be fetched from a GPU.
    """
    if other_library(value) != "PyTorch":
        return value
    name = str(value.dtype).removeprefix("torch.")
    if name not in _core.dtype.__members__:
        raise TypeError(f"tinydnn lacks {value.dtype}; convert the tensor in PyTorch first")
    if str(value.layout) != "torch.strided":
        raise TypeError(f"a tensor from PyTorch is {value.layout}; pass its to_dense()")
    return wrap(_core.from_dlpack(value.detach().cpu().resolve_neg().__dlpack__()))
