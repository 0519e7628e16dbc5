"""Moving a tensor into a call of vmap and out of it, on the tape.

Under vmap a tensor shows one sample, and its storage hides the batch (csrc/core/batching.h).
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tinydnn import _core
from tinydnn._autograd.tape import record
from tinydnn._ops import embedding, linalg
from tinydnn._tensor import Tensor
from tinydnn.func._rules import run_batched

# One call of vmap: its id, and the size of its batch.
Level = tuple[int, int]


def differs_over(value: object, level: Level) -> bool:
    is_dense = isinstance(value, Tensor) and not value.is_sparse
    return is_dense and level in _core.levels_of(value._array)  # type: ignore[attr-defined]


def hide(x: Tensor, level: Level) -> Tensor:
    """`x` with its first dim hidden as the batch of `level`."""
    return record("vmap", _core.hide_batch(x._array, level), (x, _gathered, level))


def show(x: Tensor, level: Level) -> Tensor:
    """The reverse of ``hide``."""
    if not differs_over(x, level):
        return x.expand(level[1], *x.shape)
    return record("vmap", _core.show_batch(x._array, level), (x, hide, level))


def _gathered(grad: Tensor, level: Level) -> Tensor:
    if _core.is_running(level):
        raise RuntimeError(
            "vmap: inside the mapped function, take gradients by its argument, not by the whole "
            "batch that the argument comes from"
        )
    return show(grad, level)


def _sum_samples(grad: Tensor, level: Level) -> Tensor:
    return show(grad, level).sum(0)


# Gradients of weights. Given more leading dims, these rules sum over them as they go.
_SUMMING = (
    linalg._weight_gradient, linalg._left_gradient, linalg._right_gradient, embedding._gradient,
)  # fmt: skip


def _across_samples(rule: Any, level: Level) -> Any:
    """Spare a weight that all samples share from getting a gradient for each of them first."""
    if rule in _SUMMING or getattr(rule, "func", None) is _summed:
        return functools.partial(_summed, rule, level)
    return rule


def _summed(
    rule: Callable[..., Tensor], level: Level, grad: Tensor, other: Tensor, *rest: Any
) -> Tensor:
    if not differs_over(other, level):
        return rule(_sum_samples(grad, level), other, *rest)
    return rule(show(grad, level), _aligned(rule, show(other, level), grad.ndim + 1), *rest)


def _aligned(rule: Any, other: Tensor, rank: int) -> Tensor:
    """The batch dims of a matrix product line up from the right."""
    while isinstance(rule, functools.partial):
        rule = rule.args[0]
    while other.ndim < rank and rule is not embedding._gradient:
        other = other.unsqueeze(1)
    return other


_core.set_batching_rules(run_batched, _sum_samples, _across_samples)
