"""Checking gradients against finite differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn._autograd.backward import grad
from tinydnn._autograd.modes import enable_grad
from tinydnn._core import dtype
from tinydnn._ops.creation import tensor
from tinydnn._tensor import Tensor
from tinydnn.autograd.functional import _derivatives

# For one input: for each output, a matrix of (output elements, input elements).
Jacobians = list[NDArray[np.float64]]


class GradcheckError(RuntimeError):
    """An analytical gradient differs from the numerical one."""


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, (tuple, list)) else (values,)


def _float_outputs(func: Callable[..., Any], inputs: Sequence[Any]) -> list[Tensor]:
    outputs = _as_tuple(func(*inputs))
    return [out for out in outputs if isinstance(out, Tensor) and out.is_floating_point()]


def _flat(values: Tensor) -> NDArray[np.float64]:
    return np.array(values.to_dense().numpy(force=True), dtype=np.float64).ravel()


def _numerical(evaluate: Callable[[], list[Tensor]], input: Tensor, eps: float) -> Jacobians:
    # The input itself is nudged, so that a function which closes over it sees the change too.
    values = input.numpy(force=True)
    jacobians: Jacobians = [np.zeros((out.numel(), input.numel())) for out in evaluate()]
    for column, index in enumerate(np.ndindex(values.shape)):
        original = values[index]
        try:
            values[index] = original + eps
            above = [_flat(out) for out in evaluate()]
            values[index] = original - eps
            below = [_flat(out) for out in evaluate()]
        finally:
            values[index] = original
        for jacobian, high, low in zip(jacobians, above, below, strict=True):
            with np.errstate(invalid="ignore"):
                jacobian[:, column] = (high - low) / (2 * eps)
    return jacobians


def _analytical(output: Tensor, inputs: Sequence[Tensor]) -> Jacobians:
    """For one output, a matrix for each input."""
    pairs = zip(_derivatives(output, inputs), inputs, strict=True)
    return [_flat(found).reshape(output.numel(), input.numel()) for found, input in pairs]


def _element(flat_index: int, of: Tensor) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(flat_index, of.shape))


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compare the gradients of ``func(*inputs)`` with central differences of step `eps`.

    Every input that requires grad is checked, and should be float64. Sparse gradients are fine.
    A mismatch raises GradcheckError, or returns False if `raise_exception` is off.
    """
    inputs = _as_tuple(inputs)
    checked = {i: x for i, x in enumerate(inputs) if isinstance(x, Tensor) and x.requires_grad}
    if not checked:
        raise ValueError("gradcheck: at least one input must require grad")
    for number, input in checked.items():
        if any(
            size > 1 and not step for size, step in zip(input.shape, input.stride(), strict=True)
        ):
            raise RuntimeError(f"gradcheck: input {number} is expanded; call contiguous() on it")
        if input.dtype is not dtype.float64:
            warnings.warn(
                f"gradcheck: input {number} is {input.dtype.name}, so the check will probably "
                "fail; use float64",
                stacklevel=3,
            )

    outputs = _float_outputs(func, inputs)
    analytical = [_analytical(output, list(checked.values())) for output in outputs]
    for place, (number, input) in enumerate(checked.items()):
        numerical = _numerical(lambda: _float_outputs(func, inputs), input, eps)
        for which, expected in enumerate(numerical):
            found = analytical[which][place]
            wrong = np.argwhere(~np.isclose(found, expected, rtol=rtol, atol=atol))
            if len(wrong) and not raise_exception:
                return False
            if len(wrong):
                row, column = wrong[0]
                raise GradcheckError(
                    f"Jacobian mismatch for output {which} with respect to input {number}: the "
                    f"derivative of output element {_element(row, outputs[which])} by input "
                    f"element {_element(column, input)} is {found[row, column]:.8g} analytically "
                    f"but {expected[row, column]:.8g} numerically ({len(wrong)} entries differ)"
                )
    return True


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """``gradcheck`` the gradients of `func`: this checks its second derivatives.

    In a failure, the outputs are the first gradients, and `grad_outputs` follow the inputs.
    """
    inputs = _as_tuple(inputs)
    if grad_outputs is None:
        rng = np.random.default_rng(0)
        grad_outputs = [
            tensor(rng.uniform(-1, 1, out.shape), dtype=out.dtype, requires_grad=True)
            for out in _float_outputs(func, inputs)
        ]

    def gradients(*values: Any) -> tuple[Tensor, ...]:
        arguments, seeds = values[: len(inputs)], values[len(inputs) :]
        pairs = zip(_float_outputs(func, arguments), seeds, strict=True)
        tracked = [(output, seed) for output, seed in pairs if output.requires_grad]
        wanted = [x for x in arguments if isinstance(x, Tensor) and x.requires_grad]
        outputs, weights = [output for output, _ in tracked], [seed for _, seed in tracked]
        found = grad(outputs, wanted, weights, create_graph=True, materialize_grads=True)
        return tuple(each.to_dense() for each in found)

    everything = inputs + _as_tuple(grad_outputs)
    return gradcheck(
        gradients, everything, eps=eps, atol=atol, rtol=rtol, raise_exception=raise_exception
    )
