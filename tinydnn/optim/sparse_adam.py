"""SparseAdam."""

from __future__ import annotations

from tinydnn._core import Method
from tinydnn._tensor import Tensor
from tinydnn.optim._adaptive import Adaptive, Buffers
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["SparseAdam"]


class SparseAdam(Adaptive):
    """Adam for sparse gradients. Rows absent from a gradient keep their values and state."""

    _method = Method.SparseAdam

    def __init__(
        self,
        params: _Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        self._check_not_negative(lr=lr, eps=eps)
        self._check_betas(betas)
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize})

    def _check_gradient(self, group: _Group, grad: Tensor) -> None:
        if not grad.is_sparse:
            raise RuntimeError(
                "SparseAdam does not support dense gradients; use Adam, or Embedding(sparse=True)"
            )

    def _kernel_state(self, group: _Group) -> tuple[str | None, ...]:
        return ("",)  # which no state has, so that a dense gradient gets to its error

    def _buffers(self, group: _Group) -> Buffers:
        return ("exp_avg", 0), ("exp_avg_sq", 0)

    @staticmethod
    def _own_numbers(group: _Group) -> tuple[float, float]:
        return group["betas"][0], group["betas"][1]
