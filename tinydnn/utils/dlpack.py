"""Sharing memory with other array libraries."""

from __future__ import annotations

from typing import Any

from tinydnn._ops.from_data import from_dlpack
from tinydnn._tensor import Tensor

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(tensor: Tensor) -> Any:
    """A capsule over the tensor's memory, for one use. Most libraries take the tensor itself."""
    shared = tensor.detach()
    # More libraries take the older kind of capsule, but only the newer can be marked read-only.
    return shared.__dlpack__(max_version=(1, 0) if shared._array.read_only else None)
