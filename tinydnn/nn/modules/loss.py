"""The losses, as modules."""

from __future__ import annotations

from tinydnn._ops.loss import legacy_reduction
from tinydnn._tensor import Tensor
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "NLLLoss",
    "SmoothL1Loss",
]


class _Loss(Stateless):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:  # type: ignore[override]
        return self._apply_function(input, target)


class _Error(_Loss):
    @legacy_reduction
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class MSELoss(_Error, function=F.mse_loss):
    """The squared error."""


class L1Loss(_Error, function=F.l1_loss):
    """The absolute error."""


class SmoothL1Loss(_Loss, function=F.smooth_l1_loss):
    """The absolute error, rounded off to a parabola within `beta` of zero."""

    @legacy_reduction
    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction, beta=beta)


class HuberLoss(_Loss, function=F.huber_loss):
    """Half the squared error within `delta` of zero, and a straight line beyond."""

    @legacy_reduction
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction, delta=delta)


class BCELoss(_Loss, function=F.binary_cross_entropy):
    """The binary cross-entropy of probabilities."""

    @legacy_reduction
    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(weight=weight, reduction=reduction)


class BCEWithLogitsLoss(_Loss, function=F.binary_cross_entropy_with_logits):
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


class KLDivLoss(_Loss, function=F.kl_div):
    """The Kullback-Leibler divergence of a target from log-probabilities."""

    @legacy_reduction
    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction, log_target=log_target)


class NLLLoss(_Loss, function=F.nll_loss):
    """The negative log-probability of each target class."""

    @legacy_reduction
    def __init__(
        self, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(weight=weight, ignore_index=ignore_index, reduction=reduction)


class CrossEntropyLoss(_Loss, function=F.cross_entropy):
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
