"""Layers that one kernel computes, each with a plain definition in other ops.

The definition runs wherever the kernel does not. For oneDNN's kernels that is in float64, with
oneDNN off, or when one declines its arguments. Differentiating the definition also gives every
derivative past the first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tinydnn import _core
from tinydnn._autograd.backward import grad
from tinydnn._autograd.modes import enable_grad, mode
from tinydnn._autograd.tape import Tensor, node_of, record, record_multi, wrap
from tinydnn._core import Array, dtype
from tinydnn._ops.creation import zeros
from tinydnn._types import HALVES
from tinydnn._types import memory_format as MemoryFormat

Arrays = Sequence[Array | None]
# The results, and what else the gradient needs. None if oneDNN declines.
Computed = tuple[Sequence[Array], Sequence[object]] | None


def fused(
    name: str,
    inputs: Sequence[Tensor | None],
    definition: Callable[..., Tensor | Sequence[Tensor]],
    forward: Callable[..., Computed],
    gradient: Callable[..., Arrays | None],
    *,
    linear: bool = False,
    channels_last: bool | None = None,
    takes: Callable[[Array], bool] = _core.onednn_takes,
) -> list[Tensor]:
    """The results of ``forward(*arrays)``, or else of ``definition(*inputs)``.

    ``gradient(grads, needs, *arrays, *saved)`` gives an array or None for each input, or None if
    oneDNN declines. The gradient of a `linear` layer needs no inputs, and gets none. A layer on
    images says whether its result and its input's gradient show `channels_last` strides.
    `takes` says whether the kernel can be tried on the first input.
    """
    if channels_last is not None:
        definition = functools.partial(_on_images, definition, channels_last)
    arrays = [None if each is None else each._array for each in inputs]
    computed = forward(*arrays) if arrays[0] and takes(arrays[0]) else None
    if computed is None:
        return _precisely(definition, inputs)
    kept = () if linear else inputs
    specs = [(each.shape, each.dtype) for each in arrays if each] if linear else []
    count = len(inputs)

    def rule(grads: Sequence[Tensor | None], needs: Sequence[bool], *saved: Any) -> Sequence[Any]:
        found = None if mode.enabled else gradient(_arrays(grads), needs, *_arrays(saved))
        if found is not None:
            return [each and wrap(each) for each in found]
        values = [zeros(shape, dtype=kind) for shape, kind in specs] if linear else saved[:count]
        return _differentiate(definition, values, grads, needs)

    return record_multi(name, computed[0], inputs, rule, *kept, *computed[1])


def has_floats(x: Array) -> bool:
    """What the kernels that do not use oneDNN take."""
    return x.is_float and x.numel > 0


def _in_format(images: Tensor, channels_last: bool) -> Tensor:
    return images.contiguous(memory_format=MemoryFormat.channels_last if channels_last else None)


def _on_images(
    definition: Callable[..., Any], channels_last: bool, x: Tensor, *others: Any
) -> Sequence[Tensor]:
    """Run a definition so that its result and the gradient of `x` have the kernel's strides."""
    returned = definition(record("alias", x._array, (x, _in_format, channels_last)), *others)
    y, *rest = [returned] if isinstance(returned, Tensor) else returned
    return [_in_format(y, channels_last), *rest]


def will_differentiate(*inputs: Tensor | None) -> bool:
    return mode.enabled and any(node_of(each) for each in inputs)


def like(array: Array | None, kind: dtype | None = None) -> Array | None:
    """An uninitialised gradient for a parameter, or None if the parameter is None."""
    return array and _core.empty(array.shape, kind or array.dtype)


def _arrays(values: Sequence[Any]) -> list[Any]:
    return [each._array if isinstance(each, Tensor) else each for each in values]


def _precisely(definition: Callable[..., Any], inputs: Sequence[Any]) -> list[Tensor]:
    """Run the definition. 16-bit floats go through float32, so that they are rounded only once."""
    given = inputs[0].dtype
    rounded = given in HALVES
    if rounded:
        inputs = [x.float() if x is not None and x.is_floating_point() else x for x in inputs]
    before, mode.autocast = mode.autocast, False  # the layer has chosen its dtype already
    try:
        returned = definition(*inputs)
    finally:
        mode.autocast = before
    results = [returned] if isinstance(returned, Tensor) else list(returned)
    return [each.to(given) for each in results] if rounded else results


def _differentiate(
    definition: Callable[..., Any],
    inputs: Sequence[Any],
    grads: Sequence[Tensor | None],
    needs: Sequence[bool],
) -> list[Tensor | None]:
    higher_order = mode.enabled
    with enable_grad():
        # New nodes, so that each input gets only its own share even if another came from it.
        own = [
            record("alias", each._array, (each, None)).requires_grad_() if need else each
            for each, need in zip(inputs, needs, strict=True)
        ]
        pairs = zip(_precisely(definition, own), grads, strict=True)
        used = [(out, seed) for out, seed in pairs if seed is not None and out.requires_grad]
    wanted = [each for each, need in zip(own, needs, strict=True) if need]
    outputs, seeds = [out for out, _ in used], [seed for _, seed in used]
    found = iter(grad(outputs, wanted, seeds, create_graph=higher_order, allow_unused=True))
    return [next(found) if need else None for need in needs]
