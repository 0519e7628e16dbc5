"""Checking gradients against finite differences: of a function, its gradient, or a module."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinydnn import _core
from tinydnn._autograd.backward import grad
from tinydnn._autograd.caller import frames_to_user
from tinydnn._autograd.modes import enable_grad
from tinydnn._autograd.trees import leaves, mapped, refilled
from tinydnn._core import dtype
from tinydnn._display.jacobians import show_in_notebook
from tinydnn._ops.from_data import tensor
from tinydnn._ops.generators import get_rng_state, set_rng_state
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
    """Check the gradients of ``func(*inputs)`` against central differences with step `eps`.

        x = tinydnn.randn(5, dtype=tinydnn.float64, requires_grad=True)
        assert tinydnn.autograd.gradcheck(tinydnn.sin, x)

    Every input that requires grad is checked, and should be float64. If `inputs` is a dict, it is
    passed as keyword arguments. Sparse gradients are supported. A mismatch raises GradcheckError,
    which a notebook shows with a picture of both Jacobians. If `raise_exception` is False, a
    mismatch returns False instead.

    - `fast_mode` compares a random projection of each Jacobian. That takes two calls for each
      input, instead of two for each element.
    - `nondet_tol` is how much two identical backward passes may differ.
    - `check_forward_ad` also checks forward mode, ``func.jvp``.
    - `check_batched_grad` and `check_batched_forward_grad` compare ``vmap`` with a loop.
    - `check_undefined_grad` and `check_grad_dtypes` are ignored, because autograd itself handles
      undefined gradients and dtypes. `masked` is ignored too.
    """
    if not (check_backward_ad or check_forward_ad):
        raise ValueError("gradcheck: check_backward_ad or check_forward_ad must be on")
    tree = inputs if isinstance(inputs, dict) else as_tuple(inputs)
    keys = list(tree) if isinstance(tree, dict) else [f"input {i}" for i in range(len(tree))]
    parts = tree.values() if isinstance(tree, dict) else tree
    labels = [key for key, part in zip(keys, parts, strict=True) for _ in leaves(part)]
    inputs = tuple(leaves(tree))
    names = {place: labels[place] for place, x in enumerate(inputs) if _requires_grad(x)}
    if not names:
        raise ValueError(
            "gradcheck: at least one input must require grad; for a module's parameters, use "
            "gradcheck_module"
        )
    for place, name in names.items():
        _check_input(name, inputs[place])

    def call(*values: Any) -> Any:
        given = _with_tensors(tree, values)
        return func(**given) if isinstance(given, dict) else func(*given)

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


def _with_tensors(tree: Any, values: Sequence[Any]) -> Any:
    """`tree` with these leaves. It is the same object if they are its own."""
    return tree if all(map(operator.is_, leaves(tree), values)) else refilled(tree, values)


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
    """Check the second derivatives of `func`, by running ``gradcheck`` on its gradients.

    `options` are passed to ``gradcheck``. In the message of a failure, the "outputs" are the first
    derivatives, and `grad_outputs` are numbered as extra inputs after `inputs`.
    """
    inputs = as_tuple(inputs)
    if grad_outputs is None:
        rng, grad_outputs = np.random.default_rng(0), []
        for out in float_outputs(func, inputs):
            values = rng.uniform(-1, 1, (*out.shape, 1 + gen_non_contig_grad_outputs))
            grad_outputs.append(tensor(values, dtype=out.dtype)[..., 0].detach().requires_grad_())

    def gradients(*values: Any) -> tuple[Tensor, ...]:
        arguments, seeds = values[: len(inputs)], values[len(inputs) :]
        pairs = zip(float_outputs(func, arguments), seeds, strict=True)
        tracked = [(output, seed) for output, seed in pairs if output.requires_grad]
        wanted = [x for x in leaves(arguments) if _requires_grad(x)]
        outputs, weights = [output for output, _ in tracked], [seed for _, seed in tracked]
        found = grad(outputs, wanted, weights, create_graph=True, materialize_grads=True)
        return tuple(each.to_dense() for each in found)

    ways = {"check_forward_ad": check_fwd_over_rev, "check_backward_ad": check_rev_over_rev}
    return gradcheck(gradients, inputs + as_tuple(grad_outputs), **ways, **options)


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and not value.is_sparse


def _in_float64(value: Any) -> Any:
    """A copy, if it is a tensor, that is a leaf."""
    if not isinstance(value, Tensor):
        return value
    copy = value.detach().to(dtype.float64 if _is_float(value) else value.dtype, copy=True)
    return copy.requires_grad_(value.requires_grad)


def gradcheck_module(
    module: Module,
    inputs: Any,
    kwargs: dict[str, Any] | None = None,
    *,
    fast_mode: bool = True,
    **options: Any,
) -> bool:
    """Run ``gradcheck`` on a module, with respect to its trainable parameters and its inputs.

        assert tinydnn.autograd.gradcheck_module(model, tinydnn.randn(6, 4))

    If some inputs require grad, it checks those; otherwise it checks all the floating-point inputs.
    It works on float64 copies, and gives every call the same buffers and random numbers, so dropout
    and batch norm can stay in training mode. The module is not changed. `kwargs` go to the module,
    and `options` to ``gradcheck``.
    """
    from tinydnn.func._modules import functional_call, standing_in

    args, kwargs = mapped(
        _in_float64, (inputs if type(inputs) is tuple else (inputs,), kwargs or {})
    )
    floats = list(filter(_is_float, leaves((args, kwargs))))
    for each in () if any(map(_requires_grad, floats)) else floats:
        each.requires_grad_()
    weights = mapped(_in_float64, dict(module.named_parameters()))
    state = dict(module.named_buffers()) | {
        f"{path}.{key}".lstrip("."): value.detach()
        for path, child in module.named_modules()
        for key, value in vars(child).items()
        if _is_float(value) and key not in child._parameters and key not in child._buffers
    }
    named = {f"input {number}": x for number, x in enumerate(args)}
    named |= {f"input {key!r}": x for key, x in kwargs.items()}
    named |= {f"parameter {key!r}": x for key, x in weights.items()}
    random, default = get_rng_state(), _core.default_float()

    def call(**given: Any) -> Any:
        set_rng_state(random)
        *arguments, own = refilled((args, kwargs, weights), leaves(given))
        # Clones, since a module may change its input in place.
        arguments = mapped(lambda x: x.clone() if _is_float(x) else x, arguments)
        return functional_call(module, (own, mapped(_in_float64, state)), *arguments)

    try:
        _core.set_default_float(dtype.float64)
        # A checkpoint runs its layers again in backward, after the call has returned.
        with standing_in(module, (weights, mapped(_in_float64, state))):
            return gradcheck(call, named, fast_mode=fast_mode, **options)
    finally:
        _core.set_default_float(default)
        set_rng_state(random)
