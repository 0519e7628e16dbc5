"""Ways to initialize a parameter. Each fills it in place, outside autograd, and returns it."""

from __future__ import annotations

import math

import numpy as np

from tinydnn._autograd.modes import no_grad
from tinydnn._core import dtype
from tinydnn._ops.creation import empty
from tinydnn._ops.from_data import as_tensor
from tinydnn._ops.generators import Generator
from tinydnn._ops.random import randn
from tinydnn._tensor import Tensor

__all__ = [
    "calculate_gain", "constant", "constant_", "dirac", "dirac_", "eye", "eye_", "kaiming_normal",
    "kaiming_normal_", "kaiming_uniform", "kaiming_uniform_", "normal", "normal_", "ones_",
    "orthogonal", "orthogonal_", "sparse", "sparse_", "trunc_normal_", "uniform", "uniform_",
    "xavier_normal", "xavier_normal_", "xavier_uniform", "xavier_uniform_", "zeros_",
]  # fmt: skip


@no_grad()
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform random numbers from `a` to `b`."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Normal random numbers."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill the tensor with `val`."""
    return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill the tensor with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill the tensor with ones."""
    return constant_(tensor, 1)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Ones on a matrix's diagonal, and zeros elsewhere."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: expected a matrix, got shape {tuple(tensor.shape)}")
    tensor.zero_().diagonal().fill_(1)
    return tensor


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """A convolution's weight that passes on as many of each group's channels as it can."""
    if tensor.ndim not in (3, 4, 5) or groups < 1 or len(tensor) % groups:
        raise ValueError(f"dirac_: {tuple(tensor.shape)} is not a weight for {groups} group(s)")
    centres = tensor.zero_()[(..., *(n // 2 for n in tensor.shape[2:]))]
    for group in centres.chunk(groups):
        group.diagonal().fill_(1)
    return tensor


@no_grad()
def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Normal random numbers, with a share of each column set to zero."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_: expected a matrix, got shape {tuple(tensor.shape)}")
    order = randn(tensor.shape, generator=generator).argsort(0)
    return normal_(tensor, 0, std, generator).masked_fill_(order < sparsity * len(tensor), 0)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normal random numbers, drawn from between `a` and `b` only."""
    from statistics import NormalDist  # slow to import, and needed only here

    normal = NormalDist(mean, std)
    shares = uniform_(
        empty(tensor.shape, dtype=dtype.float64), normal.cdf(a), normal.cdf(b), generator
    )
    values = [normal.inv_cdf(share) for share in shares.clamp(1e-300, 1 - 1e-16).view(-1).tolist()]
    return tensor.copy_(as_tensor(values, dtype.float64).view(tensor.shape).clamp(a, b))


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Random orthonormal rows or columns, times `gain`. The dims after the first count as one."""
    _calculate_fan_in_and_fan_out(tensor)
    shape = (len(tensor), math.prod(tensor.shape[1:]))
    tall = randn(max(shape), min(shape), generator=generator, dtype=dtype.float64)
    q, r = np.linalg.qr(tall.numpy())
    q *= gain * np.sign(np.diag(r))  # without the signs, QR favours some matrices
    return tensor.copy_(as_tensor(q.T if shape[0] < shape[1] else q).reshape(tensor.shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """How much to scale weights by so that `nonlinearity` keeps the variance."""
    if nonlinearity in ("linear", "sigmoid") or nonlinearity.startswith("conv"):
        return 1.0
    slope = 0.01 if param is None else param
    gains = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
    gains["leaky_relu"] = math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in gains:
        raise ValueError(f"calculate_gain: no gain is known for {nonlinearity!r}")
    return gains[nonlinearity]


# Under PyTorch's name, because custom layers call it.
def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"init: a weight needs at least 2 dims, got shape {tuple(tensor.shape)}")
    field = math.prod(tensor.shape[2:])
    return tensor.shape[1] * field, tensor.shape[0] * field


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"init: mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode == "fan_out"]


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_correct_fan(tensor, mode)
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))


def _uniform_with_std(tensor: Tensor, std: float, generator: Generator | None) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform random numbers with Glorot and Bengio's variance."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal random numbers with Glorot and Bengio's variance."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform random numbers with He's variance. `a` is leaky_relu's slope."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal random numbers with He's variance. `a` is leaky_relu's slope."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


# The names from before the underscore.
constant = constant_
dirac = dirac_
eye = eye_
kaiming_normal = kaiming_normal_
kaiming_uniform = kaiming_uniform_
normal = normal_
orthogonal = orthogonal_
sparse = sparse_
uniform = uniform_
xavier_normal = xavier_normal_
xavier_uniform = xavier_uniform_
