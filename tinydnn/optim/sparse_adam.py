"""SparseAdam."""

from __future__ import annotations

import math

from tinydnn._tensor import Tensor
from tinydnn.optim._composed import Composed, blend_
from tinydnn.optim.optimizer import _Group, _Params

__all__ = ["SparseAdam"]


class SparseAdam(Composed):
    """Adam for sparse gradients. Rows absent from a gradient keep their values and state."""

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

    def _buffers(self, group: _Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_avg_sq": 0}

    def _descent(
        self, group: _Group, step: Tensor, grad: Tensor, buffers: dict[str, Tensor]
    ) -> Tensor:
        beta1, beta2 = group["betas"]
        mean = blend_(buffers["exp_avg"], grad, beta1)
        scale = blend_(buffers["exp_avg_sq"], grad * grad, beta2).sqrt().add_(group["eps"])
        count = step.item()
        return (mean / scale).mul_(math.sqrt(1 - beta2**count) / (1 - beta1**count))
