"""Negative log-likelihoods of a target under a predicted distribution."""

from __future__ import annotations

import math

from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor, record
from tinydnn._ops.arguments import check_range
from tinydnn._ops.compare import where
from tinydnn._ops.loss import legacy_reduction, operands, reduced


@replayed
@legacy_reduction
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Tensor:
    """For a rate, or with `log_input` its logarithm. `full` adds Stirling's ``log(target!)``."""
    x, target = operands("poisson_nll_loss", input, target)
    losses = x.exp() - target * x if log_input else x - target * (x + eps).log()
    if full:
        count = target.clamp(min=1).to(losses.dtype)
        stirling = (count + 0.5) * count.log() - count + math.log(2 * math.pi) / 2
        losses = losses + where(target > 1, stirling, 0)
    return reduced("poisson_nll_loss", losses, reduction)


@replayed
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """For the mean `input` and a variance of at least `eps`. `full` adds the constant term.

    `var` has the input's shape, but may lack the last dim or have one dim of size 1.
    """
    op = "gaussian_nll_loss"
    x, target = operands(op, input, target)
    (variance,) = operands(op, var) if isinstance(var, Tensor) else [x.new_full(x.shape, var)]
    if variance.shape != x.shape and variance.shape == x.shape[:-1]:
        variance = variance.unsqueeze(-1)
    differing = [n for n, size in zip(variance.shape, x.shape, strict=False) if n != size]
    if variance.ndim != x.ndim or differing not in ([], [1]):
        raise ValueError(f"{op}: var of shape {tuple(variance.shape)} is not for {tuple(x.shape)}")
    message = f"{op}: var must not be negative, got {{}}"
    check_range(variance.detach().nan_to_num(), 0, math.inf, message, ValueError)
    variance = record(op, variance.detach().clamp(min=eps)._array, (variance, None))
    losses = 0.5 * (variance.log() + (x - target).square() / variance)
    return reduced(op, losses + math.log(2 * math.pi) / 2 if full else losses, reduction)
