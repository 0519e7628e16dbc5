"""A model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from tinydnn._ops.join import cat
from tinydnn._tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters, flattened and joined."""
    return cat([each.reshape(-1) for each in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter a view of its part of the vector."""
    tensors = list(parameters)
    parts = vec.detach().split([each.numel() for each in tensors])
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.data = part.view(tensor.shape)
