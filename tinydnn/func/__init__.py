"""Transforms of functions: gradients, Jacobians and vmap. They compose with one another."""

from tinydnn.func._derivatives import grad, grad_and_value, jvp, vjp
from tinydnn.func._jacobians import hessian, jacfwd, jacrev
from tinydnn.func._modules import (
    functional_call,
    replace_all_batch_norm_modules_,
    stack_module_state,
)
from tinydnn.func._vmap import vmap

__all__ = [
    "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp",
    "replace_all_batch_norm_modules_", "stack_module_state", "vjp", "vmap",
]  # fmt: skip
