"""Derivatives of a function of tensors: whole matrices, or their products with a vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinydnn._autograd.backward import grad
from tinydnn._autograd.forward_mode import forward_mode
from tinydnn._autograd.modes import enable_grad
from tinydnn._ops.creation import eye, ones_like, zeros, zeros_like
from tinydnn._ops.join import stack
from tinydnn._tensor import Tensor

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Tensors = Tensor | tuple[Tensor, ...]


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


def _like(given: Any, values: Sequence[Any], keep_graph: bool = True) -> Any:
    """A tuple if `given` is one, and otherwise the only value."""
    values = values if keep_graph else [each.detach() for each in values]
    return tuple(values) if isinstance(given, tuple) else values[0]


def _derivatives(
    output: Tensor,
    inputs: Sequence[Tensor],
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
) -> list[Tensor]:
    """Of `output` by each input, with the output's dims first."""
    if strict and not output.requires_grad:
        raise RuntimeError("jacobian: an output is independent of every input; pass strict=False")
    if not (output.requires_grad and output.numel()):
        return [zeros(output.shape + x.shape, dtype=x.dtype) for x in inputs]

    def pull(seed: Tensor, batched: bool = False) -> tuple[Tensor, ...]:
        return grad(output, inputs, seed, True, create_graph, True, None, batched, not strict)

    def row(index: tuple[int, ...]) -> list[Tensor]:
        seed = zeros_like(output)
        seed[index] = 1
        return [each.to_dense() for each in pull(seed)]

    found: Sequence[Tensor] = ()
    if vectorize and output.numel() > 1:
        try:
            found = pull(eye(output.numel(), dtype=output.dtype).view(-1, *output.shape), True)
        except RuntimeError as error:
            if "vmap" not in str(error):  # a backward that reads values gets the loop
                raise
    found = found or [stack(x) for x in zip(*map(row, np.ndindex(output.shape)), strict=True)]
    return [each.reshape(output.shape + x.shape) for each, x in zip(found, inputs, strict=True)]


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian of `func` at `inputs`. Its dims are the output's, followed by the input's.

    With several outputs and inputs, ``result[i][j]`` is the Jacobian of output i with respect to
    input j. If an output does not depend on an input, that Jacobian is zeros, or an error with
    `strict`. `vectorize` computes all the rows in one backward pass. With
    ``strategy="forward-mode"``, one pass computes all the columns.
    """
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"jacobian: {strategy!r} is neither 'reverse-mode' nor 'forward-mode'")
    given = _tracked("jacobian", inputs, create_graph)
    returned: list[Any] = []

    def outputs(*values: Tensor) -> tuple[Tensor, ...]:
        returned.append(func(*values))
        return _tensors("jacobian", "output", returned[0])

    if strategy == "forward-mode":
        from tinydnn.func import jacfwd

        if strict:
            raise RuntimeError("jacobian: forward mode cannot be strict")
        columns = jacfwd(outputs, tuple(range(len(given))))
        rows = columns(*(given if create_graph else (x.detach() for x in given)))
    else:
        rows = [_derivatives(y, given, create_graph, strict, vectorize) for y in outputs(*given)]
    return _like(returned[0], [_like(inputs, row, create_graph) for row in rows])


def _scalar(op: str, func: Callable[..., Tensor], *values: Tensor) -> Tensor:
    result = func(*values)
    if not isinstance(result, Tensor) or result.numel() != 1:
        raise RuntimeError(f"{op}: the function must return a tensor with a single element")
    return result


def hessian(
    func: Callable[..., Tensor],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a function with one number as its result. See ``jacobian``."""

    def slopes(*values: Tensor) -> Any:
        result = _scalar("hessian", func, *values).reshape(())
        return _like(inputs, _derivatives(result, values, True, strict))

    return jacobian(slopes, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)


def _vectors(op: str, v: Any, like: Sequence[Tensor]) -> Sequence[Tensor]:
    if v is None and (len(like) > 1 or like[0].numel() != 1):
        raise RuntimeError(f"{op}: v can be left out only where it would have a single element")
    vectors = [ones_like(like[0])] if v is None else _tensors(op, "v", v)
    if len(vectors) != len(like):
        raise RuntimeError(f"{op}: v has {len(vectors)} tensors, but {len(like)} are needed")
    for index, (vector, x) in enumerate(zip(vectors, like, strict=True)):
        if vector.shape != x.shape:
            raise RuntimeError(
                f"{op}: v {index} has shape {tuple(vector.shape)}, but {tuple(x.shape)} is needed"
            )
    return vectors


def _pulled(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    create_graph: bool,
    strict: bool,
) -> tuple[Tensor, ...]:
    kept = [i for i, output in enumerate(outputs) if output.requires_grad or strict]
    roots, weights = [outputs[i] for i in kept], [seeds[i] for i in kept]
    return grad(roots, inputs, weights, None, create_graph, materialize_grads=not strict)


@enable_grad()
def vjp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """``func(*inputs)``, and the product of `v` with its Jacobian. See ``jacobian``."""
    given = _tracked("vjp", inputs, create_graph)
    returned = func(*given)
    outputs = _tensors("vjp", "output", returned)
    seeds = (None,) * len(outputs) if v is None else _vectors("vjp", v, outputs)
    found = _pulled(outputs, given, seeds, create_graph, strict)
    return _like(returned, outputs, create_graph), _like(inputs, found)


@enable_grad()
def jvp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """``func(*inputs)``, and the product of its Jacobian with `v`. See ``jacobian``."""
    given = _tracked("jvp", inputs, create_graph)
    tangents, returned = _vectors("jvp", v, given), func(*given)
    outputs = _tensors("jvp", "output", returned)
    # Backward is linear in these, so its gradient by them is the Jacobian, whatever they hold.
    seeds = [zeros(y.shape, dtype=y.dtype if y.requires_grad else None) for y in outputs]
    with forward_mode.transposing():
        slopes = _pulled(outputs, given, [x.requires_grad_() for x in seeds], True, strict)
    found = _pulled([x.to_dense() for x in slopes], seeds, tangents, create_graph, strict)
    found = tuple(x.to(y.dtype) for x, y in zip(found, outputs, strict=True))
    return _like(returned, outputs, create_graph), _like(returned, found)


def _with_hessian(
    op: str, product: Any, func: Callable[..., Tensor], inputs: Tensors, *options: Any
) -> tuple[Tensor, Any]:
    v, create_graph, strict = options
    results: list[Tensor] = []

    def slopes(*values: Tensor) -> Any:
        results.append(_scalar(op, func, *values))
        return _like(inputs, _pulled(results, values, [None], True, strict))

    vectors = _vectors(op, v, _tensors(op, "input", inputs))
    found = product(slopes, inputs, tuple(vectors), create_graph, strict)[1]
    return _like(None, results, create_graph), found


def vhp(
    func: Callable[..., Tensor],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensor, Any]:
    """``func(*inputs)``, which is one number, and the product of `v` with its Hessian."""
    return _with_hessian("vhp", vjp, func, inputs, v, create_graph, strict)


def hvp(
    func: Callable[..., Tensor],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensor, Any]:
    """The result of `func`, and its Hessian times `v`. For a smooth function, ``vhp`` is faster."""
    return _with_hessian("hvp", jvp, func, inputs, v, create_graph, strict)
