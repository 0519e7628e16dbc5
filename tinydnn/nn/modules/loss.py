"""The losses, as modules."""

from __future__ import annotations

from collections.abc import Callable

from tinydnn._ops.loss import chosen_reduction, legacy_reduction
from tinydnn._tensor import Tensor
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless
from tinydnn.nn.modules.module import Module

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CosineEmbeddingLoss", "CrossEntropyLoss", "GaussianNLLLoss",
    "HingeEmbeddingLoss", "HuberLoss", "KLDivLoss", "L1Loss", "MSELoss", "MarginRankingLoss",
    "MultiLabelSoftMarginLoss", "MultiMarginLoss", "NLLLoss", "PoissonNLLLoss", "SmoothL1Loss",
    "SoftMarginLoss", "TripletMarginLoss", "TripletMarginWithDistanceLoss",
]  # fmt: skip


class _Loss(Module):
    """The base that custom losses written for PyTorch derive from."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.reduction = chosen_reduction(size_average, reduce, reduction)


class _WeightedLoss(_Loss):
    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)


class _OfTriplet(Stateless, _Loss):
    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:  # type: ignore[override]
        return self._apply_function(anchor, positive, negative)


class _OfPair(Stateless, _Loss):
    @legacy_reduction
    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        super().__init__(margin=margin, reduction=reduction)

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:  # type: ignore[override]
        return self._apply_function(input1, input2, target)


class _OfTarget(Stateless, _Loss):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:  # type: ignore[override]
        return self._apply_function(input, target)


class _Error(_OfTarget):
    @legacy_reduction
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class MSELoss(_Error, function=F.mse_loss):
    """The squared error."""


class L1Loss(_Error, function=F.l1_loss):
    """The absolute error."""


class SmoothL1Loss(_OfTarget, function=F.smooth_l1_loss):
    """The absolute error, rounded off to a parabola within `beta` of zero."""

    @legacy_reduction
    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction, beta=beta)


class HuberLoss(_OfTarget, function=F.huber_loss):
    """Half the squared error within `delta` of zero, and a straight line beyond."""

    @legacy_reduction
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction, delta=delta)


class BCELoss(_OfTarget, _WeightedLoss, function=F.binary_cross_entropy):
    """The binary cross-entropy of probabilities."""

    @legacy_reduction
    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(weight=weight, reduction=reduction)


class BCEWithLogitsLoss(_OfTarget, function=F.binary_cross_entropy_with_logits):
    """The binary cross-entropy of logits."""

    @legacy_reduction
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(weight=weight, reduction=reduction, pos_weight=pos_weight)


class KLDivLoss(_OfTarget, function=F.kl_div):
    """The Kullback-Leibler divergence of a target from log-probabilities."""

    @legacy_reduction
    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction, log_target=log_target)


class NLLLoss(_OfTarget, _WeightedLoss, function=F.nll_loss):
    """The negative log-probability of each target class."""

    @legacy_reduction
    def __init__(
        self, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(weight=weight, ignore_index=ignore_index, reduction=reduction)


class CrossEntropyLoss(_OfTarget, _WeightedLoss, function=F.cross_entropy):
    """The cross-entropy of logits against class indices or probabilities."""

    @legacy_reduction
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
        )


class SoftMarginLoss(_Error, function=F.soft_margin_loss):
    """``log(1 + exp(-target * input))``, for a target of 1 or -1."""


class MultiLabelSoftMarginLoss(_OfTarget, _WeightedLoss, function=F.multilabel_soft_margin_loss):
    """Each sample's mean binary cross-entropy of logits, over its classes."""

    @legacy_reduction
    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(weight=weight, reduction=reduction)


class MultiMarginLoss(_OfTarget, _WeightedLoss, function=F.multi_margin_loss):
    """The hinge loss of each wrong class against the target class."""

    @legacy_reduction
    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
    ) -> None:
        super().__init__(p=p, margin=margin, weight=weight, reduction=reduction)


class HingeEmbeddingLoss(_OfTarget, function=F.hinge_embedding_loss):
    """The input where the target is 1, and ``max(margin - input, 0)`` where it is -1."""

    @legacy_reduction
    def __init__(self, margin: float = 1.0, *, reduction: str = "mean") -> None:
        super().__init__(margin=margin, reduction=reduction)


class MarginRankingLoss(_OfPair, function=F.margin_ranking_loss):
    """``max(margin - target * (input1 - input2), 0)``, for a target of 1 or -1."""


class CosineEmbeddingLoss(_OfPair, function=F.cosine_embedding_loss):
    """``1 - cosine`` where the target is 1, and ``max(cosine - margin, 0)`` where it is -1."""


class TripletMarginLoss(_OfTriplet, function=F.triplet_margin_loss):
    """By how much the positive fails to be nearer to the anchor than the negative, by `margin`."""

    @legacy_reduction
    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        *,
        reduction: str = "mean",
    ) -> None:
        super().__init__(margin=margin, p=p, eps=eps, swap=swap, reduction=reduction)


class TripletMarginWithDistanceLoss(_OfTriplet, function=F.triplet_margin_with_distance_loss):
    """``TripletMarginLoss`` for any distance."""

    def __init__(
        self,
        *,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            distance_function=distance_function, margin=margin, swap=swap, reduction=reduction
        )


class PoissonNLLLoss(_OfTarget, function=F.poisson_nll_loss):
    """The negative log-likelihood of counts, for a rate or with `log_input` its logarithm."""

    @legacy_reduction
    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        *,
        eps: float = 1e-8,
        reduction: str = "mean",
    ) -> None:
        super().__init__(log_input=log_input, full=full, eps=eps, reduction=reduction)


class GaussianNLLLoss(Stateless, _Loss, function=F.gaussian_nll_loss):
    """The negative log-likelihood of a target, for a mean and a variance."""

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(full=full, eps=eps, reduction=reduction)

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:  # type: ignore[override]
        return F.gaussian_nll_loss(input, target, var, self.full, self.eps, self.reduction)
