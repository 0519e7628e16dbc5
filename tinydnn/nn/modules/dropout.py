"""Dropout layers."""

from __future__ import annotations

from tinydnn._ops.dropout import check_probability
from tinydnn._tensor import Tensor
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless

__all__ = ["AlphaDropout", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "FeatureAlphaDropout"]


class _DropoutNd(Stateless):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(p=check_probability(type(self).__name__, p), inplace=inplace)

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, self.p, self.training, self.inplace)


class Dropout(_DropoutNd, function=F.dropout):
    """In training, zero each element with probability `p`, and scale the rest by 1 / (1 - p)."""


class Dropout1d(_DropoutNd, function=F.dropout1d):
    """Dropout of whole channels of (batch, channels, length)."""


class Dropout2d(_DropoutNd, function=F.dropout2d):
    """Dropout of whole channels of (batch, channels, height, width)."""


class Dropout3d(_DropoutNd, function=F.dropout3d):
    """Dropout of whole channels of (batch, channels, depth, height, width)."""


class AlphaDropout(_DropoutNd, function=F.alpha_dropout):
    """The dropout that suits ``SELU``: it keeps a mean of 0 and a variance of 1."""


class FeatureAlphaDropout(_DropoutNd, function=F.feature_alpha_dropout):
    """``AlphaDropout`` of whole channels."""
