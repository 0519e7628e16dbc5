"""Making a batch of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tinydnn._ops.creation import arange
from tinydnn._ops.from_data import as_tensor
from tinydnn._ops.join import stack
from tinydnn._ops.rearrange import pad
from tinydnn._tensor import Tensor

__all__ = [
    "PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "pad_sequence", "unpack_sequence", "unpad_sequence",
]  # fmt: skip


class PackedSequence(NamedTuple):
    """A batch of sequences without padding, as ``pack_padded_sequence`` returns it.

    `data` holds the first step of every sequence, longest sequence first, then the second steps,
    and so on. `batch_sizes` says how many sequences reach each step.
    """

    data: Tensor
    batch_sizes: Tensor  # how many sequences reach each step
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """``Tensor.to``, on the data."""
        return self._replace(data=self.data.to(*args, **kwargs))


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


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Drop the padding of (time, batch, ...), so that a recurrent layer stops at each length."""
    padded, sizes = input.transpose(0, 1) if batch_first else input, as_tensor(lengths).long()
    if sizes.shape != padded.shape[1:2] or not 0 < sizes.min() <= sizes.max() <= len(padded):
        raise RuntimeError(
            f"pack_padded_sequence: expected {padded.size(1)} lengths from 1 to {len(padded)}, "
            f"got {sizes.tolist()}"
        )
    order = None
    if not enforce_sorted:
        sizes, order = sizes.sort(descending=True)
        padded = padded.index_select(1, order)
    elif (sizes[1:] > sizes[:-1]).any():
        raise RuntimeError(
            f"pack_padded_sequence: lengths {sizes.tolist()} are not in falling order; pass "
            "enforce_sorted=False"
        )
    present = arange(sizes[0]).unsqueeze(1) < sizes
    undo = None if order is None else order.argsort()
    return PackedSequence(padded[: len(present)][present], present.sum(1), order, undo)


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """``pack_padded_sequence`` for a list of sequences."""
    lengths = [len(each) for each in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo ``pack_padded_sequence``: the padded batch, and the lengths."""
    data, batch_sizes, _, undo = sequence
    longest = len(batch_sizes)
    steps = longest if total_length is None else total_length
    if steps < longest:
        raise ValueError(
            f"pad_packed_sequence: total_length {steps} is under the longest, {longest}"
        )
    present = arange(batch_sizes[0]) < pad(batch_sizes, (0, steps - longest)).unsqueeze(1)
    padded, lengths = (
        data.new_full((*present.shape, *data.shape[1:]), padding_value),
        present.sum(0),
    )
    padded[present] = data
    if undo is not None:
        padded, lengths = padded.index_select(1, undo), lengths[undo]
    return padded.transpose(0, 1) if batch_first else padded, lengths


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """Undo ``pad_sequence``."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [each[: int(n)].clone() for each, n in zip(sequences, lengths, strict=True)]


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo ``pack_sequence``."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
