"""Weight and spectral normalization, as parametrizations."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from tinydnn._autograd.modes import inference_mode
from tinydnn._ops.distance import normalize
from tinydnn._tensor import Tensor
from tinydnn.nn.modules.module import Module
from tinydnn.nn.utils.parametrize import register_parametrization
from tinydnn.nn.utils.spectral_norm import (
    _as_matrix,
    _divided,
    _first_guesses,
    _improve,
    _output_dim,
)
from tinydnn.nn.utils.weight_norm import _lengths, _scaled

__all__ = ["spectral_norm", "weight_norm"]

_Module = TypeVar("_Module", bound=Module)
_FIRST_ITERATIONS = 15


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _scaled(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return _lengths(weight, self.dim), weight


def _rename_hooks_keys(name: str, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    old = [f"{prefix}{name}_g", f"{prefix}{name}_v"]
    for number, key in enumerate(old if all(key in state_dict for key in old) else ()):
        state_dict[f"{prefix}parametrizations.{name}.original{number}"] = state_dict.pop(key)


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """``nn.utils.weight_norm`` as a parametrization. It loads that one's state dicts too."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_hooks_keys, name))
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        u, v = _first_guesses(weight, dim, n_power_iterations, eps)
        if weight.ndim > 1:
            self.register_buffer("_u", u)
            self.register_buffer("_v", v)
            _improve(_as_matrix(weight.detach(), dim), u, v, _FIRST_ITERATIONS, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return normalize(weight, dim=0, eps=self.eps)
        matrix = _as_matrix(weight, self.dim)
        if self.training:
            with inference_mode():
                _improve(matrix, self._u, self._v, self.n_power_iterations, self.eps)
        return _divided(weight, matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: _Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Module:
    """``nn.utils.spectral_norm`` as a parametrization.

    In training, each read of the weight improves the estimate of its largest singular value.
    """
    if not isinstance(weight := getattr(module, name, None), Tensor):
        raise ValueError(f"spectral_norm: {type(module).__name__} has no tensor {name!r}")
    step = _SpectralNorm(weight, n_power_iterations, _output_dim(module, dim), eps)
    return register_parametrization(module, name, step)
