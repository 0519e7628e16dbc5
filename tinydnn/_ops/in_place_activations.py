"""The activations under the names that work in place."""

from __future__ import annotations

from tinydnn._autograd.tape import Tensor
from tinydnn._ops import activation


def relu_(input: Tensor) -> Tensor:
    """``relu`` in place."""
    return activation.relu(input, True)


def selu_(input: Tensor) -> Tensor:
    """``selu`` in place."""
    return activation.selu(input, True)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """``elu`` in place."""
    return activation.elu(input, alpha, True)


def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """``celu`` in place."""
    return activation.celu(input, alpha, True)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """``leaky_relu`` in place."""
    return activation.leaky_relu(input, negative_slope, True)


def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """``hardtanh`` in place."""
    return activation.hardtanh(input, min_val, max_val, True)


def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """``threshold`` in place."""
    return activation.threshold(input, threshold, value, True)
