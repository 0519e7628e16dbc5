"""Limiting the size of gradients."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from tinydnn._autograd.modes import no_grad
from tinydnn._autograd.replay import replayed
from tinydnn._ops.arguments import check_range
from tinydnn._ops.creation import zeros
from tinydnn._ops.join import cat, stack
from tinydnn._tensor import Tensor

__all__ = [
    "clip_grad_norm", "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_",
    "get_total_norm",
]  # fmt: skip

_BATCH = 64  # gradients in one replay


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """Dense tensors that hold the gradients' values. A sparse one is coalesced to that end."""
    tensors = [parameters] if isinstance(parameters, Tensor) else parameters
    grads = [grad for each in tensors if (grad := each.grad) is not None]
    return [grad.values() if grad.is_sparse else grad for grad in grads]


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients, dense or sparse, so that together their norm is at most `max_norm`.

    Returns the norm that they had.
    """
    grads, order = [grad for grad in _gradients(parameters) if grad._array.numel], float(norm_type)
    if not grads:
        return zeros(())
    batches = [grads[i : i + _BATCH] for i in range(0, len(grads), _BATCH)]
    total, scale = _total([_norms(batch, order) for batch in batches], order, max_norm)
    if error_if_nonfinite:
        check_range(total, 0, sys.float_info.max, "clip_grad_norm_: the gradients' norm is {}")
    for batch in batches:
        _scale(batch, scale)
    return total


clip_grad_norm = clip_grad_norm_  # its old name


@no_grad()
def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements together."""
    given = [tensors] if isinstance(tensors, Tensor) else [each for each in tensors if each.numel()]
    if not given:
        return zeros(())
    total = stack([each.norm(float(norm_type)) for each in given]).norm(float(norm_type))
    if error_if_nonfinite:
        check_range(total, 0, sys.float_info.max, "get_total_norm: the norm is {}")
    return total


@no_grad()
def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    total_norm: Tensor,
    foreach: bool | None = None,
) -> None:
    """``clip_grad_norm_`` for gradients whose norm is known."""
    _scale(_gradients(parameters), (max_norm / (total_norm + 1e-6)).clamp(max=1))


@replayed
def _norms(grads: list[Tensor], order: float) -> Tensor:
    return stack([grad.norm(order) for grad in grads])


@replayed
def _total(norms: list[Tensor], order: float, max_norm: float) -> tuple[Tensor, Tensor]:
    total = cat(norms).norm(order)
    return total, (max_norm / (total + 1e-6)).clamp(max=1)


@replayed
def _scale(grads: list[Tensor], scale: Tensor) -> None:
    for grad in grads:
        grad.mul_(scale)


@no_grad()
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Limit each element of the gradients, dense or sparse, to [-clip_value, clip_value]."""
    grads = _gradients(parameters)
    for i in range(0, len(grads), _BATCH):
        _clamp(grads[i : i + _BATCH], clip_value)


@replayed
def _clamp(grads: list[Tensor], limit: float) -> None:
    for grad in grads:
        grad.clamp_(-limit, limit)
