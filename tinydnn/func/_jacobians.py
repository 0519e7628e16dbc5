"""Whole Jacobians and Hessians: products with every unit vector, under vmap."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tinydnn._autograd.trees import refilled
from tinydnn._ops.creation import zeros
from tinydnn._ops.join import cat
from tinydnn._tensor import Tensor
from tinydnn.func._derivatives import Argnums, Linearized, by_argument, linearized
from tinydnn.func._vmap import vmap


def _unit_vectors(like: Sequence[Tensor], start: int, count: int) -> list[Tensor]:
    """Rows of the identity matrix, with its columns shaped as these tensors are."""
    pieces, offset = [], start
    for x in like:
        piece = zeros(count, x.numel(), dtype=x.dtype)
        piece.diagonal(offset).fill_(1)
        pieces.append(piece.view(count, *x.shape))
        offset -= x.numel()
    return pieces


def _products(
    product: Callable[[Sequence[Tensor]], list[Tensor]],
    like: Sequence[Tensor],
    chunk_size: int | None,
) -> list[Sequence[Tensor]]:
    """For each result of `product`, its rows for the unit vectors of each tensor in `like`."""
    sizes = [x.numel() for x in like]
    total = sum(sizes)
    step, chunks = chunk_size or max(total, 1), []
    for start in range(0, max(total, 1), step):
        units = _unit_vectors(like, start, count := min(step, total - start))
        if count == 1:  # a loop, which also serves a custom Function that reads values
            chunks.append([x.to_dense().unsqueeze(0) for x in product([x[0] for x in units])])
        else:
            chunks.append(vmap(product)(units))
    joined = [parts[0] if len(parts) == 1 else cat(parts) for parts in zip(*chunks, strict=True)]
    return [(x,) if len(sizes) == 1 else x.split(sizes) for x in joined]


def _blocks(run: Linearized, forward: bool, chunk_size: int | None = None) -> list[list[Tensor]]:
    """The derivatives of each output by each input, with the output's dims first."""
    if not run.outputs:
        raise RuntimeError("jacobian: the function must return at least one tensor")
    if forward:
        run.transpose()  # once, and not for each sample
        found = _products(run.forward, run.inputs, chunk_size)
    else:
        found = _products(run.backward, run.outputs, chunk_size)
    return [
        [
            (found[i][j].movedim(0, -1) if forward else found[j][i]).reshape(y.shape + x.shape)
            for j, x in enumerate(run.inputs)
        ]
        for i, y in enumerate(run.outputs)
    ]


def _jacobian(
    op: str,
    func: Callable[..., Any],
    argnums: Argnums,
    has_aux: bool,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        forward = op != "jacrev"
        run = linearized(op, func, argnums, args, kwargs, has_aux, forward)
        if op == "hessian" and not run.met_no_grad:  # the modes agree, so take fewer products
            forward = sum(map(Tensor.numel, run.inputs)) < sum(map(Tensor.numel, run.outputs))
        rows = [by_argument(run, argnums, row) for row in _blocks(run, forward, chunk_size)]
        return run.with_aux(refilled(run.returned, rows))

    return jacobian


def jacrev(
    func: Callable[..., Any],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `func`, from a backward pass for all its rows at once.

    The result has the output's structure and dims, and then the input's. `chunk_size` limits how
    many rows are computed at a time. See ``grad`` for the other arguments.
    """
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"jacrev: chunk_size must be None or positive, got {chunk_size}")
    return _jacobian("jacrev", func, argnums, has_aux, chunk_size)


def jacfwd(
    func: Callable[..., Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    *,
    randomness: str = "error",
) -> Callable[..., Any]:
    """Like ``jacrev``, but by columns, which is faster with fewer inputs than outputs.

    `func` runs once, so all columns see the same random numbers, whatever `randomness` says.
    """
    return _jacobian("jacfwd", func, argnums, has_aux)


def hessian(func: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """A function that gives the second derivatives of `func`: the Jacobian of its Jacobian."""
    return _jacobian("hessian", jacrev(func, argnums), argnums, False)
