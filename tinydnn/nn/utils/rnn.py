"""Making a batch of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Iterable

from tinydnn._ops.join import stack
from tinydnn._ops.rearrange import pad
from tinydnn._tensor import Tensor

__all__ = ["pad_sequence"]


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Pad each sequence to the longest, and stack them as (time, batch, ...)."""
    if padding_side not in ("left", "right"):
        raise ValueError(f"pad_sequence: padding_side must be 'left' or 'right': {padding_side!r}")
    tensors = list(sequences)
    longest, padded = max(map(len, tensors), default=0), []
    for each in tensors:
        ends = (0, longest - len(each))[:: 1 if padding_side == "right" else -1]
        padded.append(pad(each, (0, 0) * (each.ndim - 1) + ends, value=padding_value))
    return stack(padded, 0 if batch_first else 1)
