"""The losses, as modules."""

from __future__ import annotations

from tinydnn._tensor import Tensor
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless

__all__ = ["CrossEntropyLoss", "MSELoss"]


class _Loss(Stateless):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:  # type: ignore[override]
        return self._apply_function(input, target)


class MSELoss(_Loss, function=F.mse_loss):
    """The squared error."""

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class CrossEntropyLoss(_Loss, function=F.cross_entropy):
    """The cross-entropy of logits against class indices or probabilities."""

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
