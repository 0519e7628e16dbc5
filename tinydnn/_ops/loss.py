"""Losses that compare a prediction with a target of its shape."""

from __future__ import annotations

import functools
import typing
from typing import TYPE_CHECKING, Any

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed, warn
from tinydnn._autograd.tape import record
from tinydnn._core import LossReduction, dtype
from tinydnn._ops.activation import huber, logsigmoid
from tinydnn._ops.arguments import Function, check_range, number, unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.precision import widened
from tinydnn._ops.statistics import sum_of_powers

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

REDUCTIONS = dict(LossReduction.__members__)


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    total = "mean" if size_average is None or size_average else "sum"
    return total if reduce is None or reduce else "none"


def legacy_reduction(loss: Function) -> Function:
    """Let a loss take ``size_average`` and ``reduce``, the arguments before ``reduction``.

    Its keyword-only arguments can then be given by position, among those two as in PyTorch.
    """
    code = loss.__code__
    count, later = (
        code.co_argcount,
        list(code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]),
    )
    if later:
        later.insert(later.index("reduction"), "reduce")
        later.insert(0, "size_average")

    @functools.wraps(loss)
    def call(*args: Any, **kwargs: Any) -> Any:
        if count < len(args) <= count + len(later):
            named = dict(zip(later, args[count:], strict=False))
            return call(*args[:count], **named, **kwargs)
        if "size_average" in kwargs or "reduce" in kwargs:
            old = kwargs.pop("size_average", None), kwargs.pop("reduce", None)
            if reduction := chosen_reduction(*old, ""):
                kwargs["reduction"] = reduction
        return loss(*args, **kwargs)

    return typing.cast(Function, call)


def check_reduction(op: str, reduction: str) -> None:
    if reduction not in REDUCTIONS:
        raise ValueError(f"{op}: reduction must be 'none', 'mean' or 'sum', got {reduction!r}")


def reduced(op: str, losses: Tensor, reduction: str) -> Tensor:
    check_reduction(op, reduction)
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def operands(op: str, *given: Tensor) -> list[Tensor]:
    """A loss's tensors, which under autocast are in float32."""
    for each in given:
        unwrap(op, each)
    return [widened(each) if mode.autocast else each for each in given]


def _weighted(op: str, losses: Tensor, weight: Tensor, reduction: str) -> Tensor:
    if unwrap(op, weight).shape != losses.shape:
        raise ValueError(f"{op}: weight has shape {tuple(weight.shape)}, not {tuple(losses.shape)}")
    if reduction == "mean" and op != "huber_loss":  # whose mean, in PyTorch, is over the elements
        return (losses * weight).sum() / weight.sum()
    return reduced(op, losses * weight, reduction)


def _difference(op: str, input: Tensor, target: Tensor) -> Tensor:
    ours, theirs = unwrap(op, input).shape, unwrap(op, target).shape
    if ours != theirs:
        _core.broadcast_shapes(op, ours, theirs)
        warn(
            f"{op}: the target's shape {theirs} differs from the input's {ours}; they are "
            "broadcast, which is probably not what you mean"
        )
    if mode.autocast:
        input, target = widened(input), widened(target)
    return input - target


@replayed
@legacy_reduction
def mse_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", weight: Tensor | None = None
) -> Tensor:
    """The squared error."""
    error = _difference("mse_loss", input, target)
    if weight is not None:
        return _weighted("mse_loss", error.square(), weight, reduction)
    if reduction not in ("mean", "sum") or error.dtype not in (dtype.float32, dtype.float64):
        return reduced("mse_loss", error.square(), reduction)
    total = sum_of_powers(error, 2, (), False, "mse_loss")
    return total / error.numel() if reduction == "mean" else total


@replayed
@legacy_reduction
def l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", weight: Tensor | None = None
) -> Tensor:
    """The absolute error."""
    losses = _difference("l1_loss", input, target).abs()
    if weight is not None:
        return _weighted("l1_loss", losses, weight, reduction)
    return reduced("l1_loss", losses, reduction)


def _huber(error: Tensor, delta: float, factor: float) -> Tensor:
    error = error if error.is_floating_point() else error.float()
    return huber(error, False, number("huber_loss", delta), number("huber_loss", factor))


@replayed
@legacy_reduction
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute error, rounded off to a parabola within `beta` of zero."""
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss: beta must not be negative, got {beta}")
    error = _difference("smooth_l1_loss", input, target)
    # The reciprocal of a smaller beta could overflow.
    losses = _huber(error, beta, 1 / float(beta)) if beta > 1e-30 else error.abs()
    return reduced("smooth_l1_loss", losses, reduction)


@replayed
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared error within `delta` of zero, and a straight line beyond."""
    if delta <= 0:
        raise RuntimeError(f"huber_loss: delta must be positive, got {delta}")
    losses = _huber(_difference("huber_loss", input, target), delta, 1)
    if weight is not None:
        return _weighted("huber_loss", losses, weight, reduction)
    return reduced("huber_loss", losses, reduction)


def _same_shape(op: str, input: Tensor, target: Tensor) -> None:
    ours, theirs = unwrap(op, input).shape, unwrap(op, target).shape
    if ours != theirs:
        raise ValueError(f"{op}: the target's shape {theirs} must be the input's, {ours}")


def _log_loss(p: Tensor, target: Tensor) -> Tensor:
    # PyTorch's limits, so that a saturated sigmoid gives neither infinity nor NaN.
    def by_input(grad: Tensor, p: Tensor, target: Tensor) -> Tensor:
        return grad * (p - target) / (p * (1 - p)).clamp(min=1e-12)

    def by_target(grad: Tensor, p: Tensor) -> Tensor:
        return (-p).log1p().sub_(p.log()).mul_(grad)

    out = _core.log_loss(p, target)
    return record("binary_cross_entropy", out, (p, by_input, p, target), (target, by_target, p))


@replayed
@legacy_reduction
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """The cross-entropy of probabilities. No logarithm counts as less than -100."""
    op = "binary_cross_entropy"
    _same_shape(op, input, target)
    if mode.autocast:
        input, target = widened(input), widened(target)
    message = f"{op}: the input must be between 0 and 1, got {{}}; for logits use {op}_with_logits"
    check_range(input, 0, 1, message)
    check_range(target, 0, 1, f"{op}: the target must be between 0 and 1, got {{}}")
    losses = _log_loss(input, target)
    return reduced(op, losses if weight is None else losses * weight, reduction)


@replayed
@legacy_reduction
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """``binary_cross_entropy`` of ``sigmoid(input)``. `pos_weight` scales the positive term."""
    op = "binary_cross_entropy_with_logits"
    _same_shape(op, input, target)
    if mode.autocast:
        input, target = widened(input), widened(target)
    log_yes = logsigmoid(input)
    if pos_weight is not None:
        log_yes = log_yes * (1 + (pos_weight - 1) * target)
    losses = (1 - target) * input - log_yes
    return reduced(op, losses if weight is None else losses * weight, reduction)


@replayed
@legacy_reduction
def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """``target * (log(target) - input)``, where `input` holds log-probabilities.

    The reduction "batchmean" gives the divergence for each sample; "mean" is for each element.
    """
    unwrap("kl_div", input), unwrap("kl_div", target)
    if mode.autocast:
        input, target = widened(input), widened(target)
    if log_target:
        losses = target.exp() * (target - input)
    else:
        losses = target * where(target == 0, 1, target).log() - target * input
    if reduction == "batchmean":
        return losses.sum() / (len(input) if input.ndim else 1)
    return reduced("kl_div", losses, reduction)
