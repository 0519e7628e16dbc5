"""Tensors of other libraries: taking over PyTorch's, and saying where one came from."""

from __future__ import annotations

from typing import Any

from tinydnn import _core
from tinydnn._autograd.tape import Tensor, wrap
from tinydnn._types import other_library


def tensor_library(value: object) -> str | None:
    """The other framework that `value` is a tensor of, if any."""
    return other_library(value) if hasattr(type(value), "__dlpack__") else None


def refuse_other_library(op: str, value: object) -> None:
    if library := tensor_library(value):
        raise TypeError(
            f"{op}: got a tensor from {library}, not tinydnn. Convert it with tinydnn.as_tensor"
        ) from None


def from_pytorch(value: Any) -> Any:
    """A tensor of PyTorch's as one of ours, without its history. Anything else is left as it is.

    The two share memory, unless it has to be fetched from a GPU.
    """
    if isinstance(value, Tensor) or tensor_library(value) != "PyTorch":
        return value
    name = str(value.dtype).removeprefix("torch.")
    if name not in _core.dtype.__members__:
        raise TypeError(f"tinydnn lacks {value.dtype}; convert the tensor in PyTorch first")
    if str(value.layout) != "torch.strided":
        raise TypeError(f"a tensor from PyTorch is {value.layout}; pass its to_dense()")
    return wrap(_core.from_dlpack(value.detach().cpu().resolve_neg().__dlpack__()))
