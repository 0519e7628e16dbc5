"""Spectral normalization, as a hook. ``parametrizations`` has the newer form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from tinydnn._autograd.modes import inference_mode
from tinydnn._autograd.replay import replayed
from tinydnn._ops.distance import normalize
from tinydnn._ops.random import randn
from tinydnn._tensor import Tensor
from tinydnn.nn.utils._recomputed import Recomputed

if TYPE_CHECKING:
    from tinydnn.nn.modules.module import Module

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]

_Module = TypeVar("_Module", bound="Module")


def _output_dim(module: Module, dim: int | None) -> int:
    return int(getattr(module, "transposed", False) is True) if dim is None else dim


def _as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.size(dim), -1)


def _first_guesses(weight: Tensor, dim: int, iterations: int, eps: float) -> list[Tensor]:
    """Random unit vectors for the left and the right singular vector."""
    if iterations < 1:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, got {iterations}")
    sizes = _as_matrix(weight.detach(), dim).shape
    return [normalize(randn(n, dtype=weight.dtype), dim=0, eps=eps) for n in sizes]


@replayed
def _improve(matrix: Tensor, first: Tensor, second: Tensor, iterations: int, eps: float) -> None:
    """Power iteration in place. `first` is the left singular vector, and moves first."""
    for _ in range(iterations):
        first.copy_(normalize(matrix @ second, dim=0, eps=eps))
        second.copy_(normalize(first @ matrix, dim=0, eps=eps))


@replayed
def _divided(weight: Tensor, matrix: Tensor, u: Tensor, v: Tensor) -> Tensor:
    # Copies, since another call may move the vectors before backward reads them.
    return weight / (u.clone() @ (matrix @ v.clone()))


class SpectralNorm(Recomputed):
    """The hook that ``spectral_norm`` adds."""

    def __init__(
        self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        """The weight over the estimate of its largest singular value."""
        weight, u, v = (getattr(module, self.name + suffix) for suffix in ("_orig", "_u", "_v"))
        matrix = _as_matrix(weight, self.dim)
        if do_power_iteration:
            with inference_mode():
                _improve(matrix.T, v, u, self.n_power_iterations, self.eps)
        return _divided(weight, matrix, u, v)

    @staticmethod
    def apply(
        module: Module, name: str, n_power_iterations: int, dim: int, eps: float
    ) -> SpectralNorm:
        """``spectral_norm``, returning the hook."""
        hook = SpectralNorm(name, n_power_iterations, dim, eps)
        weight = hook._original(module)
        u, v = _first_guesses(weight, dim, n_power_iterations, eps)
        hook._install(module, {"_orig": weight, "_u": u, "_v": v})
        setattr(module, name, weight.data)  # so that initializing it reaches the parameter
        return hook

    def remove(self, module: Module) -> None:
        """Make the weight a parameter again."""
        self._restore(module, self.compute_weight(module, False), ("_orig", "_u", "_v"))

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))


def spectral_norm(
    module: _Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Module:
    """Divide a weight by its largest singular value, whose estimate each call in training improves.

    The weight counts as a matrix with a row for each index of `dim`, by default the outputs' dim.
    """
    SpectralNorm.apply(module, name, n_power_iterations, _output_dim(module, dim), eps)
    return module


def remove_spectral_norm(module: _Module, name: str = "weight") -> _Module:
    """Undo ``spectral_norm``, keeping the normalized weight."""
    SpectralNorm._uninstall(module, name)
    return module
