"""Convolution layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tinydnn._core import dtype as DType
from tinydnn._ops.convolution import sides
from tinydnn._ops.windows import Sizes, pair, per_dim
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn.modules._weighted import Weighted

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")
# The settings with a size for each dim, and the size for which a repr leaves each out.
_DEFAULTS = {"kernel_size": None, "stride": None, "padding": 0, "dilation": 1, "output_padding": 0}


class _ConvNd(Weighted):
    _dims = 0  # a subclass that does not say takes them from its kernel_size
    _assigned_pad: Sequence[int] | None = None
    _function: ClassVar[Callable[..., Tensor]]
    in_channels: int
    out_channels: int

    def __init_subclass__(
        cls, dims: int = 0, function: Callable[..., Tensor] | None = None, **options: Any
    ) -> None:
        super().__init_subclass__(**options)
        if function:
            cls._dims, cls._function = dims, staticmethod(function)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Sizes,
        padding: Sizes | str,
        dilation: Sizes,
        transposed: bool,
        output_padding: Sizes,
        groups: int,
        bias: bool,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: {groups} groups do not divide {in_channels} and {out_channels} channels"
            )
        if padding_mode not in _PADDING_MODES[: 1 if transposed else None]:
            raise ValueError(f"{name}: there is no padding_mode {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.transposed, self.padding_mode = transposed, padding_mode
        self._dims = self._dims or len(kernel_size)
        sizes = (kernel_size, stride, padding, dilation, output_padding)
        for (key, default), value in zip(_DEFAULTS.items(), sizes, strict=True):
            if not isinstance(value, str):
                value = per_dim(name, key, value, self._dims, int(default != 0))
            setattr(self, key, value)
        if (
            isinstance(padding, str)
            and padding != "valid"
            and (padding, max(self.stride)) != ("same", 1)
        ):
            raise ValueError(f"{name}: padding {padding!r} does not work with stride {stride}")
        rows, columns = (in_channels, out_channels) if transposed else (out_channels, in_channels)
        shape = (rows, columns // groups, *self.kernel_size)
        self._create(shape, out_channels if bias else None, device, dtype)

    @property
    def _reversed_padding_repeated_twice(self) -> Sequence[int]:
        """What ``F.pad`` takes, under the name that PyTorch's users read and assign."""
        if self._assigned_pad is not None:
            return self._assigned_pad
        dims = self._dims
        size, gaps = (pair("pad", "", n, dims) for n in (self.kernel_size, self.dilation))
        before, after = sides("pad", self.padding, dims, size, gaps)
        return tuple(side[-axis] for axis in range(1, dims + 1) for side in (before, after))

    @_reversed_padding_repeated_twice.setter
    def _reversed_padding_repeated_twice(self, sizes: Sequence[int]) -> None:
        self._assigned_pad = sizes

    def extra_repr(self) -> str:
        parts = [str(self.in_channels), str(self.out_channels)]
        for key, default in _DEFAULTS.items():
            if set(getattr(self, key)) != {default}:
                parts.append(f"{key}={getattr(self, key)}")
        parts += [f"groups={self.groups}"] * (self.groups > 1)
        parts += ["bias=False"] * (self.bias is None)
        parts += [f"padding_mode={self.padding_mode}"] * (self.padding_mode != "zeros")
        return ", ".join(parts)


class _Direct(_ConvNd):
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        sizes = (kernel_size, stride, padding, dilation)
        super().__init__(
            in_channels, out_channels, *sizes, False, 0, groups, bias, padding_mode, device, dtype
        )

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
            padding = 0
        function = type(self)._function
        return function(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _ConvTransposeNd(_ConvNd):
    transposed = True
    padding_mode = "zeros"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        sizes = (kernel_size, stride, padding, dilation, True, output_padding)
        super().__init__(
            in_channels, out_channels, *sizes, groups, bias, padding_mode, device, dtype
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` chooses among the sizes that the stride allows."""
        extra = self._output_padding(
            input,
            output_size,
            self.stride,
            self.padding,
            self.kernel_size,
            self._dims,
            self.dilation,
        )
        settings = (self.stride, self.padding, extra, self.groups, self.dilation)
        return type(self)._function(input, self.weight, self.bias, *settings)

    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Sequence[int],
        padding: Sequence[int],
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Sequence[int] | None = None,
    ) -> Sequence[int]:
        if output_size is None:
            return self.output_padding  # type: ignore[no-any-return]
        extra = []
        for axis in range(-num_spatial_dims, 0):
            step, span = (
                stride[axis],
                (dilation[axis] if dilation else 1) * (kernel_size[axis] - 1) + 1,
            )
            least = (input.shape[axis] - 1) * step + span - 2 * padding[axis]
            if (
                len(output_size) not in (num_spatial_dims, input.ndim)
                or not 0 <= output_size[axis] - least < step
            ):
                raise ValueError(
                    f"{type(self).__name__}: an input of shape {tuple(input.shape)} cannot give "
                    f"size {tuple(output_size)}; dim {axis} can be {least} to {least + step - 1}"
                )
            extra.append(output_size[axis] - least)
        return extra


class Conv1d(_Direct, dims=1, function=F.conv1d):
    """Convolution over (batch, channels, length)."""


class Conv2d(_Direct, dims=2, function=F.conv2d):
    """Convolution over (batch, channels, height, width)."""


class Conv3d(_Direct, dims=3, function=F.conv3d):
    """Convolution over (batch, channels, depth, height, width)."""


class ConvTranspose1d(_ConvTransposeNd, dims=1, function=F.conv_transpose1d):
    """Transposed convolution over (batch, channels, length)."""


class ConvTranspose2d(_ConvTransposeNd, dims=2, function=F.conv_transpose2d):
    """Transposed convolution over (batch, channels, height, width)."""


class ConvTranspose3d(_ConvTransposeNd, dims=3, function=F.conv_transpose3d):
    """Transposed convolution over (batch, channels, depth, height, width)."""
