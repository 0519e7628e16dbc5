"""Layers that learn their number of input features from their first input or state dict.

Until then that number is 0. Their tensors grow in place, so an optimizer may hold them already.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tinydnn._autograd.modes import no_grad
from tinydnn._tensor import Tensor
from tinydnn.nn.modules import batchnorm, conv, linear
from tinydnn.nn.modules.module import Module

__all__ = [
    "LazyBatchNorm1d", "LazyBatchNorm2d", "LazyBatchNorm3d", "LazyConv1d", "LazyConv2d",
    "LazyConv3d", "LazyConvTranspose1d", "LazyConvTranspose2d", "LazyConvTranspose3d", "LazyLinear",
]  # fmt: skip


class _Lazy(Module):
    _never_called = ("initialize_parameters",)
    _size: str  # the attribute that is to be found, which is the layer's first argument

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)

    def _size_of(self, input: Tensor) -> int:
        raise NotImplementedError

    def _saved_size(self, shape: Sequence[int]) -> int:
        return shape[-1]

    def _shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        raise NotImplementedError

    @no_grad()
    def _grow(self, size: int) -> None:
        for name, shape in self._shapes(size).items():
            if (tensor := getattr(self, name)) is not None:
                tensor.data = tensor.new_empty(shape)
        setattr(self, self._size, size)
        self.reset_parameters()
        if type(self).__module__ == __name__:  # a subclass stays what it is
            self.__class__ = type(self).__bases__[-1]

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        forward = super().forward
        if not getattr(self, self._size):
            self._grow(self._size_of(input))
        return forward(input, *args, **kwargs)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        load = super()._load_from_state_dict
        for name, empty in () if getattr(self, self._size) else self._shapes(0).items():
            shape = getattr(state_dict.get(prefix + name), "shape", ())
            if len(shape) == len(empty) and 0 not in shape:
                self._grow(self._saved_size(shape))
                break
        load(state_dict, prefix, *args, **kwargs)


class LazyLinear(_Lazy, linear.Linear):
    """``Linear``, without the argument `in_features`."""

    _size = "in_features"

    def _size_of(self, input: Tensor) -> int:
        return input.shape[-1]

    def _shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        return {"weight": (self.out_features, size)}


class _LazyConv(_Lazy):
    _size = "in_channels"

    def _size_of(self, input: Tensor) -> int:
        name, dims, shape = type(self).__name__, len(self.kernel_size), tuple(input.shape)
        if len(shape) - dims not in (1, 2) or shape[-dims - 1] % self.groups:
            raise RuntimeError(
                f"{name}: shape {shape} does not suit {dims}-d in {self.groups} group(s)"
            )
        return shape[-dims - 1]

    def _saved_size(self, shape: Sequence[int]) -> int:
        return int(shape[0] if self.transposed else shape[1] * self.groups)

    def _shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        rows, columns = (size, self.out_channels) if self.transposed else (self.out_channels, size)
        return {"weight": (rows, columns // self.groups, *self.kernel_size)}


class _LazyNorm(_Lazy):
    _size = "num_features"

    def _size_of(self, input: Tensor) -> int:
        self._check_input_dim(input)
        return input.shape[1]

    def _shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(("weight", "bias", "running_mean", "running_var"), (size,))


class LazyConv1d(_LazyConv, conv.Conv1d):
    """``Conv1d``, without the argument `in_channels`."""


class LazyConv2d(_LazyConv, conv.Conv2d):
    """``Conv2d``, without the argument `in_channels`."""


class LazyConv3d(_LazyConv, conv.Conv3d):
    """``Conv3d``, without the argument `in_channels`."""


class LazyConvTranspose1d(_LazyConv, conv.ConvTranspose1d):
    """``ConvTranspose1d``, without the argument `in_channels`."""


class LazyConvTranspose2d(_LazyConv, conv.ConvTranspose2d):
    """``ConvTranspose2d``, without the argument `in_channels`."""


class LazyConvTranspose3d(_LazyConv, conv.ConvTranspose3d):
    """``ConvTranspose3d``, without the argument `in_channels`."""


class LazyBatchNorm1d(_LazyNorm, batchnorm.BatchNorm1d):
    """``BatchNorm1d``, without the argument `num_features`."""


class LazyBatchNorm2d(_LazyNorm, batchnorm.BatchNorm2d):
    """``BatchNorm2d``, without the argument `num_features`."""


class LazyBatchNorm3d(_LazyNorm, batchnorm.BatchNorm3d):
    """``BatchNorm3d``, without the argument `num_features`."""
