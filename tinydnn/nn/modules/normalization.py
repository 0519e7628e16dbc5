"""Normalization layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from tinydnn._core import dtype as DType
from tinydnn._ops.creation import ones, zeros
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn import init
from tinydnn.nn._overrides import call_from_constructor
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = ["BatchNorm1d", "BatchNorm2d", "GroupNorm", "LayerNorm", "RMSNorm"]


class _Normalization(Module):
    def _create(
        self, shape: Sequence[int], weight: bool, bias: bool, device: Device, dtype: DType | None
    ) -> None:
        for name, wanted, make in (("weight", weight, ones), ("bias", weight and bias, zeros)):
            value = Parameter(make(shape, dtype=dtype, device=device)) if wanted else None
            self.register_parameter(name, value)

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class _BatchNorm(_Normalization):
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
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._create((num_features,), affine, True, device, dtype)
        statistics = {
            "running_mean": zeros(num_features, dtype=dtype),
            "running_var": ones(num_features, dtype=dtype),
            "num_batches_tracked": zeros((), dtype=DType.int64),
        }
        for name, value in statistics.items():
            self.register_buffer(name, value if track_running_stats else None)
        call_from_constructor(self, _BatchNorm, "reset_parameters")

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

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}"
        )


class BatchNorm1d(_BatchNorm):
    """Normalize each channel of (batch, channels) or (batch, channels, length)."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalize each channel of (batch, channels, height, width)."""

    _ranks = (4,)


class _OverLastDims(_Normalization):
    def __init__(self, shape: int | Sequence[int], eps: float | None, affine: bool) -> None:
        super().__init__()
        self.normalized_shape = tuple(shape) if isinstance(shape, Sequence) else (int(shape),)
        self.eps, self.elementwise_affine = eps, affine

    def extra_repr(self) -> str:
        affine = self.elementwise_affine
        return f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={affine}"


class LayerNorm(_OverLastDims):
    """Normalize over the last dims, whose sizes are `normalized_shape`."""

    eps: float

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine)
        self._create(self.normalized_shape, elementwise_affine, bias, device, dtype)
        call_from_constructor(self, _Normalization, "reset_parameters")

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_OverLastDims):
    """Divide by the root mean square over the last dims."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine)
        self._create(self.normalized_shape, elementwise_affine, False, device, dtype)
        call_from_constructor(self, _Normalization, "reset_parameters")

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Normalization):
    """Normalize each sample's channels in groups."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_groups} groups do not divide {num_channels} channels"
            )
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self._create((num_channels,), affine, True, device, dtype)
        call_from_constructor(self, _Normalization, "reset_parameters")

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}"
