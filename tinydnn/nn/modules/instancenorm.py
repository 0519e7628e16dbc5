"""Instance normalization."""

from __future__ import annotations

from tinydnn._autograd.replay import warn
from tinydnn._core import dtype as DType
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn.modules.batchnorm import _NormBase

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
    _never_called = ("_apply_instance_norm", "_get_no_batch_dim", "_handle_no_batch_input")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = (eps, momentum, affine, track_running_stats)
        super().__init__(num_features, *settings, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batch = input if input.ndim == self._ranks[1] else input.unsqueeze(0)
        if batch.shape[1] != self.num_features:
            name, shape = type(self).__name__, tuple(input.shape)
            fault = f"{name}: shape {shape} does not have {self.num_features} channels"
            if self.affine:
                raise ValueError(fault)
            warn(fault)
        state = (self.running_mean, self.running_var, self.weight, self.bias)
        from_input = self.training or not self.track_running_stats
        result = F.instance_norm(batch, *state, from_input, self.momentum or 0.0, self.eps)
        return result if batch is input else result.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalize each channel of each sample of (batch, channels, length)."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalize each channel of each sample of (batch, channels, height, width)."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalize each channel of each sample of (batch, channels, depth, height, width)."""

    _ranks = (4, 5)
