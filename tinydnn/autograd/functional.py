"""Derivatives of a function: whole matrices, a backward pass for each row, or one product."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinydnn._autograd.backward import grad
from tinydnn._autograd.modes import enable_grad
from tinydnn._ops.creation import zeros, zeros_like
from tinydnn._ops.join import stack
from tinydnn._tensor import Tensor

__all__ = ["hessian", "jacobian", "vjp"]


def _tensors(op: str, role: str, given: Any) -> tuple[Tensor, ...]:
    values = given if isinstance(given, tuple) else (given,)
    for index, value in enumerate(values):
        if not isinstance(value, Tensor):
            raise TypeError(f"{op}: {role} {index} must be a tensor, got {type(value).__name__}")
    return values


def _tracked(op: str, inputs: Any, create_graph: bool) -> list[Tensor]:
    return [
        x.view(x.shape) if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in _tensors(op, "input", inputs)
    ]


def _derivatives(
    output: Tensor, inputs: Sequence[Tensor], create_graph: bool = False, strict: bool = False
) -> list[Tensor]:
    """Of `output` by each input, with the output's dims first."""
    if strict and not output.requires_grad:
        raise RuntimeError("jacobian: an output is independent of every input; pass strict=False")
    rows = []
    for index in np.ndindex(output.shape) if output.requires_grad else ():
        seed = zeros_like(output)
        seed[index] = 1
        rows.append(grad(output, inputs, seed, True, create_graph, materialize_grads=not strict))
    return [
        stack([row[place].to_dense() for row in rows]).view(output.shape + x.shape)
        if rows
        else zeros(output.shape + x.shape, dtype=x.dtype)
        for place, x in enumerate(inputs)
    ]


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Tensor | tuple[Tensor, ...],
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
) -> Any:
    """The derivatives of ``func(*inputs)``, with the output's dims and then the input's.

    For tuples, ``result[i][j]`` is that of output i by input j. `strict` refuses an output that
    does not depend on an input, in place of zeros. `vectorize` changes nothing.
    """
    given = _tracked("jacobian", inputs, create_graph)
    returned = func(*given)
    rows = [
        _derivatives(output, given, create_graph, strict)
        for output in _tensors("jacobian", "output", returned)
    ]
    found = tuple(tuple(row) if isinstance(inputs, tuple) else row[0] for row in rows)
    return found if isinstance(returned, tuple) else found[0]


def hessian(
    func: Callable[..., Tensor],
    inputs: Tensor | tuple[Tensor, ...],
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
) -> Any:
    """The second derivatives of a function with one number as its result. See ``jacobian``."""

    def scalar(*values: Tensor) -> Tensor:
        result = func(*values)
        if not isinstance(result, Tensor) or result.numel() != 1:
            raise RuntimeError("hessian: the function must return a tensor with a single element")
        return result.reshape(())

    def slopes(*values: Tensor) -> Any:
        return jacobian(scalar, values if isinstance(inputs, tuple) else values[0], True, strict)

    return jacobian(slopes, inputs, create_graph, strict)


@enable_grad()
def vjp(
    func: Callable[..., Any],
    inputs: Tensor | tuple[Tensor, ...],
    v: Tensor | tuple[Tensor, ...] | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """``func(*inputs)``, and the product of `v` with its Jacobian. See ``jacobian``."""
    given = _tracked("vjp", inputs, create_graph)
    returned = func(*given)
    outputs = _tensors("vjp", "output", returned)
    seeds = (None,) * len(outputs) if v is None else _tensors("vjp", "v", v)
    if len(seeds) != len(outputs):
        raise RuntimeError(f"vjp: v has {len(seeds)} tensors for {len(outputs)} outputs")
    kept = [i for i, output in enumerate(outputs) if output.requires_grad or strict]
    roots, weights = [outputs[i] for i in kept], [seeds[i] for i in kept]
    found = grad(roots, given, weights, None, create_graph, materialize_grads=not strict)
    outputs = outputs if create_graph else tuple(each.detach() for each in outputs)
    return (
        outputs if isinstance(returned, tuple) else outputs[0],
        found if isinstance(inputs, tuple) else found[0],
    )
