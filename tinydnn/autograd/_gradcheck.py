"""Checking gradients against finite differences: of a function, its gradient, or a module."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinydnn import _core
from tinydnn._autograd.backward import grad
from tinydnn._autograd.caller import frames_to_user
from tinydnn._autograd.modes import enable_grad, forward_mode
from tinydnn._core import dtype
from tinydnn._display.jacobians import show_in_notebook
from tinydnn._ops.creation import tensor
from tinydnn._ops.random import get_rng_state, set_rng_state
from tinydnn._tensor import Tensor
from tinydnn.autograd._checker import Checker, GradcheckError, as_tuple, float_outputs

if TYPE_CHECKING:
    from tinydnn.nn.modules.module import Module


def _requires_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Compare the gradients of ``func(*inputs)`` with central differences of step `eps`.

    Every input that requires grad is checked, and should be float64. Sparse gradients are fine. A
    dict of `inputs` is passed by keyword. A mismatch raises GradcheckError, or returns False if
    `raise_exception` is off. In a notebook the error comes with a picture of both Jacobians.

    `fast_mode` compares random projections, at the cost of two calls for each input. Two backward
    passes may differ by `nondet_tol`. `check_forward_ad` checks ``func.jvp`` too, and the two
    batched checks compare ``vmap`` with a loop. The tape itself sees to undefined gradients and to
    dtypes, so those two arguments and `masked` change nothing.
    """
    if not (check_backward_ad or check_forward_ad):
        raise ValueError("gradcheck: check_backward_ad or check_forward_ad must be on")
    keys = list(inputs) if isinstance(inputs, dict) else None
    inputs = tuple(inputs.values()) if keys else as_tuple(inputs)
    names = {
        i: keys[i] if keys else f"input {i}" for i, x in enumerate(inputs) if _requires_grad(x)
    }
    if not names:
        raise ValueError(
            "gradcheck: at least one input must require grad; for a module's parameters, use "
            "gradcheck_module"
        )
    for place, name in names.items():
        _check_input(name, inputs[place])

    def call(*values: Any) -> Any:
        return func(**dict(zip(keys, values, strict=True))) if keys else func(*values)

    checker = Checker(call, inputs, names, eps, atol, rtol)
    try:
        if check_backward_ad:
            checker.check_repeatable(nondet_tol)
        if fast_mode:
            checker.check_projections(check_backward_ad, check_forward_ad)
        else:
            checker.check_jacobians(list(names), check_backward_ad, check_forward_ad)
        if check_batched_grad:
            checker.check_batched_backward()
        if check_batched_forward_grad:
            checker.check_batched_forward()
    except GradcheckError as error:
        if not raise_exception:
            return False
        show_in_notebook(error)
        raise
    return True


def _check_input(name: str, input: Tensor) -> None:
    if any(size > 1 and not step for size, step in zip(input.shape, input.stride(), strict=True)):
        raise RuntimeError(f"gradcheck: {name} is expanded; call contiguous() on it")
    if input.dtype is not dtype.float64:
        warnings.warn(
            f"gradcheck: {name} is {input.dtype.name}, so the check will probably fail; use "
            "float64",
            stacklevel=len(frames_to_user()),
        )


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """``gradcheck`` the gradients of `func`, with its `options`: this checks second derivatives.

    In a failure, the outputs are the first gradients, and `grad_outputs` follow the inputs.
    """
    inputs = as_tuple(inputs)
    if grad_outputs is None:
        rng, grad_outputs = np.random.default_rng(0), []
        for out in float_outputs(func, inputs):
            values = rng.uniform(-1, 1, (*out.shape, 1 + gen_non_contig_grad_outputs))
            grad_outputs.append(tensor(values, dtype=out.dtype)[..., 0].detach().requires_grad_())

    def gradients(*values: Any) -> tuple[Tensor, ...]:
        arguments, seeds = values[: len(inputs)], values[len(inputs) :]
        with forward_mode.set():
            pairs = zip(float_outputs(func, arguments), seeds, strict=True)
        tracked = [(output, seed) for output, seed in pairs if output.requires_grad]
        wanted = [x for x in arguments if _requires_grad(x)]
        outputs, weights = [output for output, _ in tracked], [seed for _, seed in tracked]
        found = grad(outputs, wanted, weights, create_graph=True, materialize_grads=True)
        return tuple(each.to_dense() for each in found)

    ways = {"check_forward_ad": check_fwd_over_rev, "check_backward_ad": check_rev_over_rev}
    return gradcheck(gradients, inputs + as_tuple(grad_outputs), **ways, **options)


def gradcheck_module(
    module: Module, inputs: Any, *, fast_mode: bool = True, **options: Any
) -> bool:
    """``gradcheck`` a module by its trainable parameters and its floating-point inputs.

    It works on float64 copies, and every call gets the same buffers and random numbers, so dropout
    and batch norm can stay in training mode. The module is left as it was.
    """
    from tinydnn.func import functional_call
    from tinydnn.func._trees import leaves, mapped, refilled

    def is_float(value: object) -> bool:
        return isinstance(value, Tensor) and value.is_floating_point() and not value.is_sparse

    def copied(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return value.detach().to(dtype.float64 if is_float(value) else value.dtype, copy=True)

    arguments = inputs if isinstance(inputs, tuple) else (inputs,)
    parameters, buffers = dict(module.named_parameters()), dict(module.named_buffers())
    originals = leaves((arguments, parameters))
    values, first = list(map(copied, originals)), len(originals) - len(parameters)
    names = [*(f"input {i}" for i in range(first)), *(f"parameter {key!r}" for key in parameters)]
    for place, (value, original) in enumerate(zip(values, originals, strict=True)):
        if is_float(value) and (place < first or original.requires_grad):
            value.requires_grad_()
    state, default = get_rng_state(), _core.default_float()

    def call(**given: Any) -> list[Any]:
        set_rng_state(state)
        args, weights = refilled((arguments, parameters), given.values())
        # Clones, since a module may change its input in place.
        args = mapped(lambda x: x.clone() if is_float(x) else x, args)
        return leaves(functional_call(module, (weights, mapped(copied, buffers)), args))

    try:
        _core.set_default_float(dtype.float64)
        named = dict(zip(names, values, strict=True))
        return gradcheck(call, named, fast_mode=fast_mode, **options)
    finally:
        _core.set_default_float(default)
        set_rng_state(state)
