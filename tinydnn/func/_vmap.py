"""``vmap``: a function of one sample, applied to a whole batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from tinydnn import _core
from tinydnn._autograd.aliasing import begin_write, finish_write
from tinydnn._autograd.backward import SIDE_BRANCH, grad
from tinydnn._autograd.modes import enable_grad
from tinydnn._autograd.tape import Node, mark_as_views, node_of, record
from tinydnn._autograd.trees import leaves, matched, refilled
from tinydnn._ops.generators import get_rng_state, set_rng_state
from tinydnn._ops.join import cat
from tinydnn._tensor import Tensor
from tinydnn._types import type_name
from tinydnn.func._levels import Level, differs_over, hide, show

_RANDOMNESS = ("error", "same", "different")  # in the order of csrc/core/batching.h


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Turn a function of one sample into a function of a batch.

        dots = vmap(tinydnn.dot)(tinydnn.randn(8, 3), tinydnn.randn(8, 3))  # shape (8,)

    `func` runs once, and each op in it handles the whole batch. Keyword arguments are not mapped.

    - `in_dims` gives the batch dim of each argument, or None for an argument that all samples
      share.
    - `out_dims` gives the batch dim of each result. Both may be nested like the tuples, lists and
      dicts that they describe.
    - `randomness` says whether the samples draw the "same" random numbers or "different" ones.
    - `chunk_size` limits how many samples run at a time, to save memory.
    """
    if randomness not in _RANDOMNESS:
        raise RuntimeError(f"vmap: randomness must be one of {_RANDOMNESS}, got {randomness!r}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size must be None or positive, got {chunk_size}")

    @functools.wraps(func, updated=())
    def batched(*args: Any, **kwargs: Any) -> Any:
        values, dims = leaves(args), matched("vmap", "in_dims", in_dims, args, prefix=True)
        size = _batch_size(values, dims)

        def body(*samples: Any) -> Any:
            return func(*refilled(args, samples), **kwargs)

        def run(values: Sequence[Any], count: int) -> Any:
            call = functools.partial(_mapped_call, body, values, dims, out_dims)
            return _core.call_mapped(call, count, _RANDOMNESS.index(randomness))

        if chunk_size is None or chunk_size >= size:
            return run(values, size)
        state, chunks = get_rng_state() if randomness == "same" else None, []
        for start in range(0, size, chunk_size):
            count = min(chunk_size, size - start)
            if state is not None:
                set_rng_state(state)
            pairs = zip(values, dims, strict=True)
            chunks.append(
                run([x if d is None else x.narrow(d, start, count) for x, d in pairs], count)
            )
        columns = zip(_out_dims(out_dims, chunks[0]), *map(leaves, chunks), strict=True)
        return refilled(chunks[0], (xs[0] if d is None else cat(xs, d) for d, *xs in columns))

    return batched


def _batch_size(values: Sequence[Any], dims: Sequence[Any]) -> int:
    sizes = []
    for value, dim in zip(values, dims, strict=True):
        if dim is None:
            continue
        if not isinstance(dim, int):
            raise ValueError(f"vmap: in_dims must hold integers or None, got {dim!r}")
        if not isinstance(value, Tensor) or value.is_sparse:
            raise ValueError(
                f"vmap: only dense tensors can be mapped over, got a {type_name(value)}; give None "
                "as its place in in_dims"
            )
        if not -value.ndim <= dim < value.ndim:
            raise ValueError(f"vmap: in_dims names dim {dim} of shape {tuple(value.shape)}")
        sizes.append(value._array.shape[dim])
    if not sizes:
        raise ValueError("vmap: at least one positional argument must be a tensor to map over")
    if len(set(sizes)) > 1:
        raise ValueError(f"vmap: the mapped dims must have one size, got {sizes}")
    return sizes[0]


def _out_dims(out_dims: Any, returned: Any) -> list[Any]:
    if isinstance(returned, Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1:
        return list(out_dims)
    return matched("vmap", "out_dims", out_dims, returned, prefix=True)


def _mapped_call(
    body: Callable[..., Any],
    values: Sequence[Any],
    dims: Sequence[Any],
    out_dims: Any,
    level: Level,
) -> Any:
    """``body(*values)``, with the dims hidden on the way in and shown on the way out."""
    arguments, entered, start = list(values), [], Node._made()
    for place, dim in enumerate(dims):
        if dim is not None:
            whole = values[place].movedim(dim, 0) if dim else values[place]
            arguments[place] = sample = hide(whole, level)
            entered.append((whole, sample, sample._node))
    returned = body(*arguments)
    outputs = leaves(returned)
    for whole, sample, node in entered:
        if sample._node is not node and sample._node and begin_write("vmap", whole, sample):
            _check_one_name(whole, values, _ancestors([sample, *outputs], start) - {node})
            finish_write(whole, show(sample, level))
    orders = [node._order for node in map(node_of, outputs) if node]
    used = _ancestors(outputs, min(orders), strictly=True) if len(orders) > 1 else set()

    results: list[Any] = []
    for value, dim in zip(outputs, _out_dims(out_dims, returned), strict=True):
        if dim is None:
            if differs_over(value, level):
                raise ValueError("vmap: out_dims is None for a result that differs among samples")
            results.append(value)
            continue
        if not isinstance(value, Tensor):
            raise ValueError(
                f"vmap: the function must return tensors, got a {type_name(value)}; give None as "
                "its place in out_dims"
            )
        shown = show(value.to_dense() if value.is_sparse else value, level)
        if shown._base is None and shown._array.is_float:
            shown = _with_aliases_known(shown, [whole for whole, *_ in entered], results)
        if used and node_of(value) in used and shown._base is None and shown._node:
            shown = record(SIDE_BRANCH, shown._array, (shown, None))
        results.append(shown.movedim(0, dim) if dim else shown)
    return refilled(returned, results)


def _ancestors(values: Sequence[Any], oldest: int, strictly: bool = False) -> set[Node]:
    """The nodes behind these values, back to the order `oldest`; unless `strictly`, theirs too."""
    left, found = list(filter(None, map(node_of, values))), set()
    left = [source for node in left for source in node._inputs()] if strictly else left
    while left:
        if (node := left.pop())._order >= oldest and node not in found:
            found.add(node)
            left += node._inputs()
    return found


def _check_one_name(written: Tensor, arguments: Sequence[Any], nodes: set[Node]) -> None:
    """The tape learns of a write to an argument only when the function has returned."""
    tensors = (x for x in arguments if isinstance(x, Tensor) and not x.is_sparse)
    own = {node_of(written), node_of(written._base)}
    others = (node for node in nodes if node is not written._node)
    if sum(x._array.shares_storage(written._array) for x in tensors) > 1 or any(
        own.intersection(node._inputs()) for node in others
    ):
        raise RuntimeError(
            "vmap: the function writes to an argument that it also reaches under another name, so "
            "its gradients would be wrong; clone() the argument first"
        )


def _with_aliases_known(result: Tensor, inputs: Sequence[Tensor], others: Sequence[Any]) -> Tensor:
    """The tape must learn of a later write to `result` for each tensor that shares its memory."""
    array = result._array
    for input in inputs:
        if array.shares_storage(input._array):
            mark_as_views([result], input, True)
            return result
    is_alias = any(node_of(other) and array.shares_storage(other._array) for other in others)
    return result.clone() if is_alias else result


def batched_gradients(outputs: Sequence[Tensor], inputs: Any, seeds: Any, options: Any) -> Any:
    """``autograd.grad`` with `is_grads_batched`."""
    seeds = [seeds] if seeds is None or isinstance(seeds, Tensor) else list(seeds)
    if not all(isinstance(seed, Tensor) and seed.ndim for seed in seeds):
        raise RuntimeError("grad: is_grads_batched needs a batch of gradients for each output")
    found: list[Tensor | None] = []

    def each(*given: Tensor) -> list[Tensor]:
        found.extend(grad(outputs, inputs, given, *options))
        return [x for x in found if x is not None]

    with enable_grad():  # the results are on the tape only with create_graph
        batches = iter(vmap(each)(*seeds))
    return [None if x is None else next(batches) for x in found]


def forward_by_rule(function: Any, level: Level, *args: Any) -> Any:
    """The results of a custom Function for a batch, from its own ``vmap`` method."""
    values = leaves(args)
    dims = [0 if differs_over(x, level) else None for x in values]
    given = [x if dim is None else show(x, level) for x, dim in zip(values, dims, strict=True)]
    info = SimpleNamespace(batch_size=level[1], randomness=_RANDOMNESS[_core.randomness_of(level)])
    returned, out_dims = function.vmap(info, refilled(args, dims), *refilled(args, given))
    pairs = zip(leaves(returned), _out_dims(out_dims, returned), strict=True)
    return refilled(returned, (x if d is None else hide(x.movedim(d, 0), level) for x, d in pairs))
