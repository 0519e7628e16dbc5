"""Losses that ask for a margin between scores or distances."""

from __future__ import annotations

from collections.abc import Callable

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._ops.activation import logsigmoid
from tinydnn._ops.arithmetic import minimum
from tinydnn._ops.compare import where
from tinydnn._ops.distance import pairwise_distance
from tinydnn._ops.loss import legacy_reduction, operands, reduced
from tinydnn._ops.statistics import precise


def _same_rank(op: str, *tensors: Tensor) -> None:
    if len({each.ndim for each in tensors}) > 1:
        shapes = ", ".join(str(tuple(each.shape)) for each in tensors)
        raise RuntimeError(f"{op}: expected tensors with as many dims as each other, got {shapes}")


@replayed
@legacy_reduction
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """``max(margin - target * (input1 - input2), 0)``, for a target of 1 or -1."""
    op = "margin_ranking_loss"
    first, second, target = operands(op, input1, input2, target)
    _same_rank(op, first, second, target)
    return reduced(op, (target * (second - first) + margin).clamp(min=0), reduction)


@replayed
@legacy_reduction
def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    """The input where the target is 1, and ``max(margin - input, 0)`` where it is -1."""
    x, target = operands("hinge_embedding_loss", input, target)
    losses = where(target != 1, (margin - x).clamp(min=0), 0) + where(target != -1, x, 0)
    return reduced("hinge_embedding_loss", losses, reduction)


@replayed
@legacy_reduction
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """``1 - cosine`` where the target is 1, and ``max(cosine - margin, 0)`` where it is -1."""
    op = "cosine_embedding_loss"
    a, b, target = operands(op, input1, input2, target)
    if target.ndim > 1 or not a.ndim == b.ndim == target.ndim + 1:
        raise RuntimeError(
            f"{op}: expected two matrices and a vector, or two vectors and a number, got shapes "
            f"{tuple(a.shape)}, {tuple(b.shape)} and {tuple(target.shape)}"
        )
    kind, a, b = _core.result_type(a, b), precise(op, a), precise(op, b)  # float16 would overflow
    squares = ((a * a).sum(-1) + 1e-12) * ((b * b).sum(-1) + 1e-12)
    cosine = (a * b).sum(-1) / squares.sqrt()
    apart = where(target == -1, (cosine - margin).clamp(min=0), 0)
    return reduced(op, where(target == 1, 1 - cosine, apart), reduction).to(kind)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """By how much the positive fails to be nearer to the anchor than the negative, by `margin`.

    With `swap`, the negative's distance is from the nearer of the anchor and the positive.
    """
    op, distance = "triplet_margin_loss", distance_function or pairwise_distance
    anchor, positive, negative = operands(op, anchor, positive, negative)
    _same_rank(op, anchor, positive, negative)
    if margin <= 0:
        raise ValueError(f"{op}: margin must be positive, got {margin}")
    near, far = distance(anchor, positive), distance(anchor, negative)
    far = minimum(far, distance(positive, negative)) if swap else far
    return reduced(op, (margin + near - far).clamp(min=0), reduction)


@replayed
@legacy_reduction
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    """``triplet_margin_with_distance_loss`` for the p-norm."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda a, b: pairwise_distance(a, b, p, eps),
        margin=margin,
        swap=swap,
        reduction=reduction,
    )


@replayed
@legacy_reduction
def soft_margin_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """``log(1 + exp(-target * input))``, for a target of 1 or -1."""
    x, target = operands("soft_margin_loss", input, target)
    return reduced("soft_margin_loss", -logsigmoid(x * target.expand_as(x).to(x.dtype)), reduction)


@replayed
@legacy_reduction
def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """Each sample's mean binary cross-entropy of logits, over the classes in the last dim."""
    x, target = operands("multilabel_soft_margin_loss", input, target)
    losses = (1 - target) * x - logsigmoid(x)
    losses = losses if weight is None else losses * weight
    return reduced("multilabel_soft_margin_loss", losses.mean(-1), reduction)


@replayed
@legacy_reduction
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of each wrong class against the target class, over the number of classes."""
    op = "multi_margin_loss"
    x, target = operands(op, input, target)
    if p not in (1, 2):
        raise ValueError(f"{op}: p must be 1 or 2, got {p}")
    if x.ndim not in (1, 2) or target.ndim > 1 or target.numel() != x.shape[:-1].numel():
        raise RuntimeError(
            f"{op}: expected (batch, classes) and a class for each sample, got shapes "
            f"{tuple(x.shape)} and {tuple(target.shape)}"
        )
    if weight is not None and weight.shape != x.shape[-1:]:
        raise RuntimeError(f"{op}: weight {tuple(weight.shape)} is not for {x.size(-1)} classes")
    rows, column = x.reshape(target.numel(), x.size(-1)), target.reshape(-1, 1)
    hinges = (rows - (rows.gather(1, column) - margin)).scatter_(1, column, 0).relu()
    losses = (hinges if p == 1 else hinges.square()).mean(1)
    losses = losses if weight is None else losses * weight[column[:, 0]]
    return reduced(op, losses.view(target.shape), reduction)
