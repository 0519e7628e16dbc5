"""The two MLPs in JAX: forward, backward and Adam as one jitted function."""

from __future__ import annotations

import functools
import os
from importlib import import_module
from typing import Any

from cases import Case
from turns import Step

ACTIVATIONS = {"tiny_mlp": "tanh", "mlp": "relu"}


def jitted(case: Case, threads: int, asynchronous: bool) -> Step:
    """Dispatching asynchronously hides Python's time behind a long step, and slows a short one."""
    # XLA has no thread count: it takes a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    jax = import_module("jax")
    jnp = jax.numpy
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", asynchronous)

    work = case.workload(import_module("tinydnn"))
    assert work.optimizer is not None
    settings = work.optimizer().param_groups[0]
    rate, (beta1, beta2), eps = settings["lr"], settings["betas"], settings["eps"]
    activation = getattr(jax.nn, ACTIVATIONS[case.name])

    def loss_of(parameters: list[Any], x: Any, labels: Any) -> Any:
        for layer in range(0, len(parameters), 2):
            x = (activation(x) if layer else x) @ parameters[layer] + parameters[layer + 1]
        return -jnp.take_along_axis(jax.nn.log_softmax(x), labels[:, None], 1).mean()

    # Donating the state lets XLA update it in place.
    @functools.partial(jax.jit, donate_argnums=0)
    def update(state: Any, x: Any, labels: Any) -> tuple[Any, Any]:
        parameters, means, squares, count = state
        loss, grads = jax.value_and_grad(loss_of)(parameters, x, labels)
        count += 1
        means = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, means, grads)
        squares = jax.tree.map(lambda s, g: beta2 * s + (1 - beta2) * g * g, squares, grads)
        size, scale = rate / (1 - beta1**count), jax.lax.rsqrt(1 - beta2**count)
        parameters = jax.tree.map(
            lambda p, m, s: p - size * m / (jnp.sqrt(s) * scale + eps), parameters, means, squares
        )
        return (parameters, means, squares, count), loss

    start = [jnp.array(each.detach().numpy().T) for each in work.model.parameters()]
    moments = ([jnp.zeros_like(each) for each in start] for _ in range(2))
    state = (start, *moments, jnp.zeros(()))

    def step(x: Any, labels: Any) -> Any:
        nonlocal state
        state, loss = update(state, x, labels)
        return loss

    inputs = tuple(jnp.array(each.numpy()) for each in work.inputs)
    return Step(step, inputs, wait=lambda: jax.block_until_ready(state))
