"""Gradients and products with a Jacobian, as functions of a function's arguments.

There is one tape. Each transform gives its inputs new nodes, and asks for the gradients of those
alone, so nested transforms do not confuse their inputs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tinydnn._autograd.backward import gradients, writable
from tinydnn._autograd.forward_mode import forward_mode
from tinydnn._autograd.modes import enable_grad, mode, set_grad_enabled
from tinydnn._autograd.tape import Node, node_of, record
from tinydnn._autograd.trees import leaves, mapped, matched, refilled
from tinydnn._ops.creation import zeros, zeros_like
from tinydnn._tensor import Tensor
from tinydnn._types import type_name

Argnums = int | tuple[int, ...]


class Linearized:
    """One run of a function, and products with its Jacobian from either side."""

    def __init__(
        self,
        op: str,
        func: Callable[..., Any],
        primals: tuple[Any, ...],
        has_aux: bool = False,
        *,
        forward: bool = False,
    ) -> None:
        self._op, self._start, self._outer = op, Node._made(), mode.enabled
        self._own_leaves: list[Node] = []
        self._transposed: tuple[list[Tensor | None], list[Tensor]] | None = None
        with enable_grad():
            self.primals = mapped(self._tracked, primals)
            self.inputs: list[Tensor] = leaves(self.primals)
            self._targets = [x._required_node(op) for x in self.inputs]
            if forward:  # it may write to its arguments, so they must not be leaves
                given = mapped(lambda x: record("alias", x._array, (x, None)), self.primals)
                returned, self.met_no_grad = forward_mode.call(lambda: func(*given))
            else:
                returned = func(*self.primals)
            if has_aux and not (isinstance(returned, tuple) and len(returned) == 2):
                raise RuntimeError(f"{op}: with has_aux, the function must return (output, aux)")
            self.returned = returned[0] if has_aux else returned
            self._aux = returned[1] if has_aux else None
            self.outputs: list[Tensor] = leaves(self.returned)
            for output in self.outputs:
                if not isinstance(output, Tensor):
                    raise RuntimeError(
                        f"{op}: the function must return tensors, got a {type_name(output)}"
                    )
            self._roots = [node_of(output) for output in self.outputs]
        self._has_aux = has_aux
        # Whether something outside may differentiate what we return.
        self.is_nested = any(map(self._leads_outside, self.outputs))

    def _tracked(self, x: object) -> Tensor:
        if not isinstance(x, Tensor) or not x.is_floating_point():
            found = x.dtype.name if isinstance(x, Tensor) else type_name(x)
            raise RuntimeError(
                f"{self._op}: only floating-point tensors can be differentiated by, got {found}"
            )
        if self._outer and node_of(x):
            return x.view(x.shape)
        leaf = x.detach().requires_grad_()
        self._own_leaves.append(leaf._required_node(self._op))
        return leaf

    def _leads_outside(self, value: object) -> bool:
        node = node_of(value) if self._outer else None
        return node is not None and node._reaches_past(self._start, self._own_leaves)

    def released(self, tree: Any) -> Any:
        """`tree`, in which a tensor stays on the tape only if that leads to one from outside."""
        return mapped(lambda x: x if not node_of(x) or self._leads_outside(x) else x.detach(), tree)

    def with_aux(self, *results: Any) -> Any:
        if self._has_aux:
            return (*results, self.released(self._aux))
        return results if len(results) > 1 else results[0]

    def _product(
        self,
        roots: Sequence[Node | None],
        seeds: Sequence[Tensor | None],
        targets: Sequence[Node],
        retain: bool,
        create: bool,
        tangents: bool = False,
    ) -> list[Tensor | None]:
        pairs = [(node, seed) for node, seed in zip(roots, seeds, strict=True) if node]
        found = (
            gradients(pairs, targets, retain or create, create, tangents)
            if pairs and targets
            else {}
        )
        return [found.get(node) for node in targets]

    def _must_record(self, seeds: Sequence[object]) -> bool:
        return mode.enabled and (self.is_nested or any(map(node_of, seeds)))

    def backward(self, seeds: Sequence[Tensor | None], retain: bool = True) -> list[Tensor]:
        """The product of a tensor for each output with the Jacobian. None stands for ones."""
        retain = retain or any(map(self._leads_outside, leaves(self._aux)))
        found = self._product(self._roots, seeds, self._targets, retain, self._must_record(seeds))
        return _or_zeros(found, self.inputs)

    def transpose(self) -> tuple[list[Tensor | None], list[Tensor]]:
        """Put ``backward`` on the tape. It is linear, so any values of its seeds will do."""
        if self._transposed is None:
            seeds = [
                zeros(out.shape, dtype=out.dtype, requires_grad=bool(root))
                for out, root in zip(self.outputs, self._roots, strict=True)
            ]
            with forward_mode.transposing():
                found = self._product(self._roots, seeds, self._targets, True, True, True)
            self._transposed = [None if x is None else _dense(x) for x in found], seeds
        return self._transposed

    def forward(self, tangents: Sequence[Tensor], strict: bool = False) -> list[Tensor]:
        """The product of the Jacobian with a tensor for each input: ``backward``'s gradient."""
        slopes, seeds = self.transpose()
        targets = [seed._node for seed in seeds if seed._node]
        roots, create = [node_of(x) for x in slopes], self._must_record(tangents)
        arrived = iter(self._product(roots, tangents, targets, True, create, True))
        found = [next(arrived) if seed._node else None for seed in seeds]
        if strict and any(x is None for x in found):
            raise RuntimeError(f"{self._op}: an output is independent of the inputs")
        return _or_zeros(found, self.outputs)


@enable_grad()
def _dense(x: Tensor) -> Tensor:
    return x.to_dense()


def _or_zeros(found: Sequence[Tensor | None], like: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(found, like, strict=True)
    return [zeros_like(model) if x is None else writable(x) for x, model in pairs]


def _seeds(op: str, role: str, given: Any, tree: Any) -> list[Tensor]:
    """The tensors in `given`, which must be like those in `tree`."""
    seeds = matched(op, role, given, tree)
    for seed, like in zip(seeds, leaves(tree), strict=True):
        if not isinstance(seed, Tensor) or seed.shape != like.shape:
            found = f"shape {tuple(seed.shape)}" if isinstance(seed, Tensor) else type_name(seed)
            raise RuntimeError(f"{op}: {role} must have shape {tuple(like.shape)}, got {found}")
    return seeds


def linearized(
    op: str,
    func: Callable[..., Any],
    argnums: Argnums,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    has_aux: bool,
    forward: bool = False,
) -> Linearized:
    """Run `func` as a function of the arguments at `argnums`."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(isinstance(i, int) and -len(args) <= i < len(args) for i in numbers):
        raise RuntimeError(f"{op}: argnums is {argnums}, but there are {len(args)} arguments")
    places = [number % len(args) for number in numbers]
    if len(set(places)) < len(places):
        raise RuntimeError(f"{op}: argnums {argnums} names an argument twice")

    def partly(*primals: Any) -> Any:
        chosen = dict(zip(places, primals, strict=True))
        return func(*(chosen.get(place, arg) for place, arg in enumerate(args)), **kwargs)

    return Linearized(op, partly, tuple(args[i] for i in places), has_aux, forward=forward)


def by_argument(run: Linearized, argnums: Argnums, values: Sequence[Tensor]) -> Any:
    """A value for each input, in the structure of the arguments at `argnums`."""
    tree = refilled(run.primals, values)
    return tree if isinstance(argnums, tuple) else tree[0]


def _gradient(run: Linearized, argnums: Argnums) -> Any:
    if not isinstance(run.returned, Tensor) or run.returned.ndim:
        shapes = mapped(lambda x: x.shape, run.returned)
        raise RuntimeError(
            f"grad: the function must return a tensor with no dims, got {shapes}; reduce it, or "
            "use vjp or jacrev"
        )
    return by_argument(run, argnums, run.backward([None], retain=False))


def grad(
    func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that computes the gradient of `func`, whose result must be a scalar.

        grad(tinydnn.sin)(tinydnn.tensor(0.0))  # 1

    `argnums` selects the arguments to differentiate with respect to. They may be nested tuples,
    lists and dicts of tensors. With `has_aux`, `func` returns ``(output, aux)``, and the new
    function returns ``(gradient, aux)``.
    """

    @functools.wraps(func, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        run = linearized("grad", func, argnums, args, kwargs, has_aux)
        return run.with_aux(_gradient(run, argnums))

    return gradient


def grad_and_value(
    func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like ``grad``, but the new function gives a pair: the gradient and what `func` returned."""

    @functools.wraps(func, updated=())
    def both(*args: Any, **kwargs: Any) -> Any:
        run = linearized("grad_and_value", func, argnums, args, kwargs, has_aux)
        return _gradient(run, argnums), run.with_aux(run.released(run.returned))

    return both


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """``func(*primals)``, and a function that multiplies cotangents by its Jacobian.

    The cotangents have the structure of the output, and the product is a tuple like `primals`.
    """
    run = Linearized("vjp", func, primals, has_aux)

    def product(
        cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        seeds = _seeds("vjp", "a cotangent", cotangents, run.returned)
        with set_grad_enabled(mode.enabled if create_graph is None else create_graph):
            return refilled(run.primals, run.backward(seeds, retain_graph or run.is_nested))

    return run.with_aux(run.released(run.returned), product)


def jvp(
    func: Callable[..., Any],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> Any:
    """``func(*primals)``, and its derivative in the direction of `tangents`.

    `strict` refuses an output that does not depend on the inputs, in place of giving zeros.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple, got a {type_name(primals)}")
    run = Linearized("jvp", func, primals, has_aux, forward=True)
    found = run.forward(_seeds("jvp", "a tangent", tangents, primals), strict)
    return run.with_aux(run.released(run.returned), refilled(run.returned, found))
