"""Batch normalization."""

from __future__ import annotations

from typing import Any, ClassVar

from tinydnn._core import dtype as DType
from tinydnn._ops.creation import ones, zeros
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn._overrides import call_from_constructor
from tinydnn.nn.modules._weighted import Affine

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d"]


class _NormBase(Affine):
    _ranks: ClassVar[tuple[int, ...]]
    _version = 2  # as in PyTorch, whose first version had no num_batches_tracked

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._create((num_features,), affine, bias, device, dtype)
        statistics = {
            "running_mean": zeros(num_features, dtype=dtype),
            "running_var": ones(num_features, dtype=dtype),
            "num_batches_tracked": zeros((), dtype=DType.int64),
        }
        for name, value in statistics.items():
            self.register_buffer(name, value if track_running_stats else None)
        call_from_constructor(self, _NormBase, "reset_parameters")

    def reset_running_stats(self) -> None:
        """Forget the running statistics."""
        for name in ("running_mean", "running_var", "num_batches_tracked"):
            if (value := getattr(self, name)) is not None:
                value.fill_(name == "running_var")

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros, and forget the running statistics."""
        super().reset_parameters()
        self.reset_running_stats()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if (local_metadata.get("version") or 1) < 2 and self.num_batches_tracked is not None:
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            raise ValueError(
                f"{type(self).__name__}: expected {' or '.join(map(str, self._ranks))} dims, got "
                f"shape {tuple(input.shape)}"
            )

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var = self.running_mean, self.running_var
        momentum: Tensor | float = self.momentum or 0
        if self.training and not self.track_running_stats:
            mean = var = None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if self.momentum is None:  # a plain average of all batches
                momentum = 1 / self.num_batches_tracked.double()
        from_batch = self.training or mean is None
        return F.batch_norm(
            input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps
        )


class BatchNorm1d(_BatchNorm):
    """Normalize each channel of (batch, channels) or (batch, channels, length)."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalize each channel of (batch, channels, height, width)."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalize each channel of (batch, channels, depth, height, width)."""

    _ranks = (5,)
