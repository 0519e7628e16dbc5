"""Ops whose forward and backward a user writes."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tinydnn import _core
from tinydnn._autograd.aliasing import begin_write, finish_write
from tinydnn._autograd.anomaly import check_results, detector, has_nan
from tinydnn._autograd.backward import writable
from tinydnn._autograd.forward_mode import forward_mode
from tinydnn._autograd.modes import inference_mode, mode
from tinydnn._autograd.tape import Result, mark_as_views, node_of, record_custom, record_multi
from tinydnn._autograd.trees import leaves
from tinydnn._ops.arguments import check_range
from tinydnn._ops.composite import isclose
from tinydnn._ops.creation import full_like, zeros
from tinydnn._tensor import Tensor
from tinydnn._tensor.sparse import Sparse
from tinydnn._types import finfo

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """Carries values from a Function's forward to its backward. It takes any attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: tuple[Any, ...] = ()
        self._saved_for_jvp: tuple[Any, ...] = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._constant: tuple[Tensor, ...] = ()
        self._materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for ``saved_tensors``; changing one before backward is then an error."""
        for index, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(
                    f"save_for_backward: argument {index} is a {type(tensor).__name__}, not a "
                    "tensor; keep it as an attribute of ctx"
                )
        self._saved = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for ``saved_tensors`` in ``jvp``."""
        self._saved_for_jvp = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What ``save_for_backward`` was given."""
        return self._saved

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare the inputs that forward changes in place, and returns."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare the results that have no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether backward gets zeros (the default) or None for a result that was not used."""
        self._materialize = value


def _place(value: object, among: Sequence[object]) -> int | None:
    return next((index for index, other in enumerate(among) if other is value), None)


class Function:
    """An op with a custom gradient.

    Subclass it, define the static methods ``forward(ctx, *inputs)`` and ``backward(ctx, *grads)``,
    and call it with ``apply``. ``ctx.save_for_backward`` keeps tensors, which backward finds in
    ``ctx.saved_tensors``. Test the result with ``gradcheck``.
    """

    generate_vmap_rule = False  # it changes nothing: a forward in tinydnn's ops needs no rule

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """``forward(ctx, *inputs)``, or ``forward(*inputs)`` beside a ``setup_context``."""
        raise NotImplementedError("a Function must define a static forward method")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Save what backward needs, if forward takes no ctx."""
        raise NotImplementedError

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """From a gradient for each result, return a gradient or None for each input."""
        raise NotImplementedError("a Function must define a static backward method")

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """From a tangent for each input, return one for each result.

        Forward mode needs this only if ``backward`` cannot be differentiated.
        """
        raise NotImplementedError

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> Any:
        """From whole batches, return ``(results, out_dims)``.

        ``func.vmap`` needs this only if ``forward`` reads values, as through NumPy.
        """
        raise NotImplementedError

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run ``forward``, and record ``backward`` as the way to compute its gradients."""
        ctx = FunctionCtx(tuple(mode.enabled and bool(node_of(arg)) for arg in args))
        with inference_mode():
            if cls.setup_context is Function.setup_context:
                returned = cls.forward(ctx, *args, **kwargs)
            else:
                forward = cls.forward if cls.vmap is Function.vmap else _mapped_forward(cls, args)
                returned = forward(*args, **kwargs)
                cls.setup_context(ctx, args, returned)
        results = list(returned) if isinstance(returned, tuple) else [returned]
        if detector.enabled and not detector.in_rule:  # forward may have computed in NumPy
            given, made = (
                [x._array for x in xs if isinstance(x, Tensor)] for xs in (args, results)
            )
            check_results(cls.__name__, made, has_nan(given))
        for tensor in ctx._dirty:
            if _place(tensor, results) is None:
                raise RuntimeError(f"{cls.__name__}: forward must return what it marks as dirty")
            tensor._array.bump_version()
        if not any(ctx.needs_input_grad):
            return returned
        _record(cls, ctx, args, results)
        return tuple(results) if isinstance(returned, tuple) else results[0]


def _mapped_forward(function: type[Function], args: Sequence[Any]) -> Callable[..., Any]:
    arrays = (x._array for x in args if isinstance(x, Tensor) and not x.is_sparse)
    levels = [level for array in arrays for level in _core.levels_of(array)]
    if not levels:
        return function.forward
    from tinydnn.func._vmap import forward_by_rule

    return functools.partial(forward_by_rule, function, max(levels))


def _record(
    function: type[Function], ctx: FunctionCtx, args: Sequence[Any], results: list[Any]
) -> None:
    """Replace each differentiable tensor in `results` with one that is on the tape."""
    name = function.__name__
    places = [
        place
        for place, result in enumerate(results)
        if isinstance(result, Tensor)
        and _place(result, ctx._constant) is None
        and _place(result, results) == place
    ]
    outputs = [results[place] for place in places]
    results[:] = [
        each.detach() if _place(each, ctx._constant) is not None else each for each in results
    ]
    if not outputs:
        return
    # The tape would make a sparse tensor dense, so it gets only the values.
    sparse = {i: each for i, each in enumerate(ctx._saved) if isinstance(each, Sparse)}
    ctx._saved = tuple(
        sparse[i]._joined()[1] if i in sparse else x for i, x in enumerate(ctx._saved)
    )
    # A saved result is saved as such, so that backward can itself be differentiated.
    saved = [
        value
        if (index := _place(value, outputs)) is None
        or (_place(value, args) is not None and _place(value, ctx._dirty) is None)
        else Result(index)
        for value in (*ctx._saved, *ctx._saved_for_jvp)
    ]
    count = len(ctx._saved)
    originals = [weakref.ref(each) if isinstance(each, Tensor) else None for each in saved]
    specs = [(each.shape, each.dtype) if isinstance(each, Tensor) else None for each in results]
    shapes = [tuple(arg.shape) if isinstance(arg, Tensor) else None for arg in args]
    kinds = [arg.dtype if isinstance(arg, Tensor) else None for arg in args]

    def tangents_rule(tangents: Sequence[Tensor | None], _: object, *saved: Any) -> Sequence[Any]:
        """The gradient of ``backward``, which is the Function's own ``jvp``."""
        given: list[Tensor | None] = []
        remaining = iter(tangents)
        for shape, kind in zip(shapes, kinds, strict=True):
            tangent = None if shape is None else next(remaining)
            is_zero = tangent is None and shape is not None and ctx._materialize
            given.append(zeros(shape or (), dtype=kind) if is_zero else tangent)
        ctx._saved = saved
        try:
            found = function.jvp(ctx, *given)
        finally:
            ctx._saved = ()
        return [(found if isinstance(found, (tuple, list)) else (found,))[i] for i in places]

    def rule(grads: Sequence[Tensor | None], needs: Sequence[bool], *saved: Any) -> Sequence[Any]:
        if forward_mode.is_transposing and function.jvp is not Function.jvp:
            pairs = zip(shapes, kinds, strict=True)
            blanks = [zeros(shape, dtype=kind)._array for shape, kind in pairs if shape is not None]
            stand_ins = iter(record_custom(name, blanks, grads, tangents_rule, *saved[count:]))
            return [None if shape is None else next(stand_ins) for shape in shapes]
        given: list[Tensor | None] = [None] * len(specs)
        for place, grad in zip(places, grads, strict=True):
            given[place] = None if grad is None else writable(grad)
        for place, spec in enumerate(specs):
            if spec and given[place] is None and ctx._materialize:
                given[place] = zeros(spec[0], dtype=spec[1])
        # Backward gets the very inputs that were saved, attributes and all, while they live.
        alive = [original() if original else None for original in originals]
        ctx._saved = tuple(
            sparse.get(i, own if own is not None and own._array is value._array else value)
            for i, (own, value) in enumerate(zip(alive, saved, strict=True))
        )[:count]
        try:
            found = _checked(name, function.backward(ctx, *given), shapes)
            if forward_mode.is_transposing:
                _check_linear(name, functools.partial(function.backward, ctx), given)
        finally:
            ctx._saved = ()
        if forward_mode.is_transposing and any(map(node_of, grads)):
            for need, each in zip(needs, found, strict=True):
                if need and each is not None and not node_of(each):
                    raise NotImplementedError(
                        f"{name}: forward mode needs a backward that is written in tinydnn's ops, "
                        "or a static jvp method"
                    )
        return found

    for tensor in ctx._dirty:
        begin_write(name, tensor, *args)
    recorded = record_custom(name, [output._array for output in outputs], args, rule, *saved)
    for output, new in zip(outputs, recorded, strict=True):
        if _place(output, ctx._dirty) is not None:
            finish_write(output, new)
            continue
        results[:] = [new if each is output else each for each in results]
        for arg in args:
            # A write to it would change the input behind the custom gradient's back.
            is_dense = isinstance(arg, Tensor) and not arg.is_sparse
            if is_dense and arg._array.shares_storage(new._array):
                mark_as_views([new], arg, False)
    ctx._saved = ctx._saved_for_jvp = ctx._dirty = ctx._constant = ()


@inference_mode()
def _check_linear(name: str, backward: Callable[..., Any], grads: Sequence[Any]) -> None:
    """A backward that clips or normalizes is no Jacobian, so it says nothing about tangents."""
    probes = ([x if x is None else full_like(x, value) for x in grads] for value in (1, -2))
    for first, second in zip(*(leaves([backward(*each)]) for each in probes), strict=True):
        if first is not None and first.is_floating_point():
            slack = 4 * finfo(first.dtype).tiny
            close = isclose(first.to_dense() * -2, second.to_dense(), 1e-3, slack, equal_nan=True)
            message = (
                f"{name}: its backward is not linear, so forward mode needs a static jvp method"
            )
            check_range(close, 1, 1, message)


def _checked(name: str, returned: Any, shapes: Sequence[tuple[int, ...] | None]) -> Sequence[Any]:
    grads = list(returned) if isinstance(returned, (tuple, list)) else [returned]
    while len(grads) > len(shapes) and grads[-1] is None:
        grads.pop()
    if len(grads) != len(shapes):
        raise RuntimeError(
            f"{name}.backward: returned {len(grads)} gradients for {len(shapes)} inputs"
        )
    for index, (grad, shape) in enumerate(zip(grads, shapes, strict=True)):
        if grad is None:
            continue
        if not isinstance(grad, Tensor):
            raise TypeError(f"{name}.backward: gradient {index} is a {type(grad).__name__}")
        if shape is None:
            raise RuntimeError(
                f"{name}.backward: input {index} is not a tensor; return None for it"
            )
        pairs = zip(reversed(shape), reversed(grad.shape), strict=False)
        if grad.ndim < len(shape) or any(size not in (1, got) for size, got in pairs):
            raise RuntimeError(
                f"{name}.backward: gradient {index} has shape {tuple(grad.shape)}, but its input "
                f"has shape {shape}"
            )
    return grads


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a ``backward`` that cannot itself be differentiated, so that trying is an error."""

    def refuse(*_: object) -> Any:
        raise RuntimeError(f"{backward.__qualname__} is marked once_differentiable")

    @functools.wraps(backward)
    def call(ctx: FunctionCtx, *grads: Any) -> Any:
        with inference_mode():
            returned = backward(ctx, *grads)
        sources = (*grads, *ctx.saved_tensors)
        return tuple(
            record_multi("once", (each._array,), sources, refuse)[0]
            if isinstance(each, Tensor) and mode.enabled
            else each
            for each in (returned if isinstance(returned, tuple) else (returned,))
        )

    return call
