"""Layers that normalize each sample over its features or channels."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._core import dtype as DType
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn._overrides import call_from_constructor
from tinydnn.nn.modules._stateless import Stateless
from tinydnn.nn.modules._weighted import Affine
from tinydnn.nn.modules.batchnorm import BatchNorm1d, BatchNorm2d  # older pickles look here

__all__ = ["BatchNorm1d", "BatchNorm2d", "GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


class _OverLastDims(Affine):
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
        call_from_constructor(self, Affine, "reset_parameters")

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
        call_from_constructor(self, Affine, "reset_parameters")

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Affine):
    """Normalize each sample's channels in groups."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_groups} groups do not divide {num_channels} channels"
            )
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self._create((num_channels,), affine, bias, device, dtype)
        call_from_constructor(self, Affine, "reset_parameters")

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}"


class LocalResponseNorm(Stateless, function=F.local_response_norm):
    """Divide by a power of the mean square of `size` nearby channels."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__(size=size, alpha=alpha, beta=beta, k=k)

    def extra_repr(self) -> str:
        return f"{self.size}, alpha={self.alpha}, beta={self.beta}, k={self.k}"
