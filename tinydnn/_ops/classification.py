"""Losses over classes: cross-entropy and the negative log-likelihood."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import node_of, record, wrap
from tinydnn._core import Array, LossReduction
from tinydnn._ops.activation import log_softmax, softmax
from tinydnn._ops.along import untake_along
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.convert import cast
from tinydnn._ops.creation import arange
from tinydnn._ops.loss import REDUCTIONS, check_reduction, legacy_reduction, reduced
from tinydnn._ops.precision import widened
from tinydnn._types import HALVES

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


class ClassLoss(NamedTuple):
    ignore_index: int
    smoothing: float
    reduction: LossReduction


def _class_weights(op: str, weight: Tensor | None) -> Array | None:
    if mode.enabled and node_of(weight):
        raise RuntimeError(f"{op}: it has no gradient for weight; pass weight.detach()")
    return None if weight is None else unwrap(op, weight)


@replayed
@legacy_reduction
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits, whose classes lie along dim 1 (or dim 0 of a vector).

    `target` holds class indices, or probabilities in the input's shape. `weight` scales each class;
    the mean over class indices divides by their total weight.
    """
    if mode.autocast:
        input, target, weight = widened(input), widened(target), widened(weight)
    logits, classes = unwrap("cross_entropy", input), unwrap("cross_entropy", target)
    check_reduction("cross_entropy", reduction)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"cross_entropy: label_smoothing {label_smoothing} is not within [0, 1]")
    if classes.is_float and classes.shape == logits.shape:
        return _against_probabilities(input, target, weight, reduction, float(label_smoothing))
    settings = ClassLoss(ignore_index, label_smoothing, REDUCTIONS[reduction])
    if logits.ndim == 2 and classes.ndim == 1:
        return _against_classes(input, target, weight, settings)
    loss = _against_classes(*_class_rows("cross_entropy", input, target), weight, settings)
    return loss.view(classes.shape) if reduction == "none" else loss


def _class_rows(op: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The input with one row for each class index, and those indices as a vector."""
    shape, axis = tuple(input.shape), min(1, input.ndim - 1)
    if len(shape) == 1 and target.shape == (1,):
        target = target.view(())
    if not shape or target.shape != shape[:axis] + shape[axis + 1 :]:
        batches_differ = len(shape) > 1 and target.shape[:1] != shape[:1]
        raise (ValueError if batches_differ else RuntimeError)(
            f"{op}: a target of shape {tuple(target.shape)} does not fit an input of shape {shape}"
            ", whose classes lie along dim 1"
        )
    if len(shape) == 2:
        return input, target
    order = [*range(axis), *range(axis + 1, len(shape)), axis]
    return input.permute(order).reshape(target.numel(), shape[axis]), target.reshape(-1)


def _against_probabilities(
    input: Tensor, target: Tensor, weight: Tensor | None, reduction: str, smoothing: float
) -> Tensor:
    axis = 1 if input.ndim > 1 else 0
    if smoothing:
        target = target * (1 - smoothing) + smoothing / max(input.shape[axis], 1)
    if weight is not None:
        target = target * weight.view(input.shape[axis], *[1] * (input.ndim - axis - 1))
    return reduced("cross_entropy", -(log_softmax(input, axis) * target).sum(axis), reduction)


def _against_classes(
    input: Tensor, target: Tensor, weight: Tensor | None, settings: ClassLoss
) -> Tensor:
    if input._array.dtype in HALVES:  # log-probabilities need more precision
        return cast(_against_classes(input.float(), target, weight, settings), input.dtype)
    log_probs = _core.softmax(input._array, 1, True)
    weights = _class_weights("cross_entropy", weight)
    loss, divisor = _core.nll_loss(log_probs, target._array, weights, *settings)
    saved = (input, wrap(log_probs), target, weight, wrap(divisor), settings)
    return record("cross_entropy", loss, (input, _logits_gradient, *saved))


def _logits_gradient(
    grad: Tensor,
    logits: Tensor,
    log_probs: Tensor,
    target: Tensor,
    weight: Tensor | None,
    divisor: Tensor,
    settings: ClassLoss,
) -> Tensor:
    if not mode.enabled:
        weights = None if weight is None else weight._array
        arrays = (grad._array, divisor._array, log_probs._array, target._array)
        return wrap(_core.cross_entropy_backward(*arrays, weights, *settings))
    # The kernel's formula again, in ops that can be differentiated.
    count, column = logits.shape[1], target.unsqueeze(1)
    wanted = cast(column == arange(count), logits.dtype) * (1 - settings.smoothing)
    wanted = (wanted + settings.smoothing / count) * (1 if weight is None else weight.detach())
    slope = softmax(logits, 1) * wanted.sum(1, keepdim=True) - wanted
    return slope * where(column == settings.ignore_index, 0, (grad / divisor).unsqueeze(-1))


@replayed
@legacy_reduction
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """``cross_entropy`` of class indices, for an input that holds log-probabilities already."""
    check_reduction("nll_loss", reduction)
    unwrap("nll_loss", input), unwrap("nll_loss", target)
    if mode.autocast:
        input, weight = widened(input), widened(weight)
    rows, classes = _class_rows("nll_loss", input.detach(), target)
    settings = ClassLoss(ignore_index, 0, REDUCTIONS[reduction])
    weights = _class_weights("nll_loss", weight)
    loss, divisor = _core.nll_loss(rows._array, classes._array, weights, *settings)
    saved = (classes, weight, wrap(divisor), input._array.shape, ignore_index)
    result = record("nll_loss", loss, (input, _picked_gradient, *saved))
    return result.view(target.shape) if reduction == "none" else result


def _picked_gradient(
    grad: Tensor,
    classes: Tensor,
    weight: Tensor | None,
    divisor: Tensor,
    shape: tuple[int, ...],
    ignore_index: int,
) -> Tensor:
    counts = classes != ignore_index
    labels = where(counts, classes.long(), 0)
    share = grad / -divisor if weight is None else grad / -divisor * weight.detach()[labels]
    axis = min(1, len(shape) - 1)
    column = (*shape[:axis], 1, *shape[axis + 1 :])
    values = where(counts, share, 0).view(column)
    return untake_along(values, "nll_loss", axis, labels.view(column), shape)
