"""Per-sample gradients, an ensemble and a Hessian: once for `torch.func` or ours, and in JAX."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np


class Problem(NamedTuple):
    """The same numbers for every library."""

    parameters: list[Any]  # the weight and the bias of each layer
    x: Any
    labels: Any


def _problem(weights: list[tuple[int, ...]], x: tuple[int, ...], *models: int) -> Problem:
    rng = np.random.default_rng(0)
    parameters = [
        rng.uniform(-1, 1, (*models, *shape)).astype(np.float32)
        * np.prod(weight[1:]).item() ** -0.5
        for weight in weights
        for shape in (weight, weight[:1])
    ]
    return Problem(parameters, rng.normal(size=x).astype(np.float32), rng.integers(10, size=x[0]))


def _dense(*sizes: int) -> list[tuple[int, ...]]:
    return [(out, size) for size, out in itertools.pairwise(sizes)]


def per_sample_mlp(batch: int = 64, width: int = 128) -> Problem:
    return _problem(_dense(100, width, width, 10), (batch, 100))


def per_sample_cnn(batch: int = 64, width: int = 16) -> Problem:
    weights = [(width, 1, 3, 3), (2 * width, width, 3, 3), (10, 2 * width * 25)]
    return _problem(weights, (batch, 1, 28, 28))


def ensemble(batch: int = 32, width: int = 32) -> Problem:
    return _problem(_dense(20, width, width, 10), (batch, 20), 16)


def hessian(batch: int = 100, width: int = 10) -> Problem:
    """At its own shape it has 200 parameters."""
    return _problem(_dense(8, width, 10), (batch, 8))


CASES: dict[str, Callable[..., Problem]] = {
    each.__name__: each for each in (per_sample_mlp, per_sample_cnn, ensemble, hessian)
}


def _model(lib: Any, name: str, problem: Problem) -> Any:
    nn, layers = lib.nn, []
    for weight in problem.parameters[::2]:
        out, size, *kernel = weight.shape[name == "ensemble" :]
        if kernel:
            layers += [nn.Conv2d(size, out, kernel), nn.ReLU(), nn.MaxPool2d(2)]
        else:
            activation = nn.Tanh() if name == "hessian" else nn.ReLU()
            layers += [nn.Flatten(), nn.Linear(size, out), activation]
    return nn.Sequential(*layers[:-1])


def _pieces(flat: Any, like: list[Any]) -> list[Any]:
    ends = itertools.accumulate(x.size for x in like)
    return [flat[end - x.size : end].reshape(x.shape) for x, end in zip(like, ends, strict=True)]


def with_func(lib: Any, name: str, **shape: int) -> Callable[[], Any]:
    """As the tutorials of `torch.func` write them. The ensemble's step is forward and backward."""
    problem, func = CASES[name](**shape), lib.func
    model = _model(lib, name, problem)
    names = [key for key, _ in model.named_parameters()]
    parameters = dict(zip(names, map(lib.tensor, problem.parameters), strict=True))
    x, labels = lib.tensor(problem.x), lib.tensor(problem.labels)

    def loss(parameters: Any, x: Any, labels: Any) -> Any:
        logits = func.functional_call(model, parameters, (x,))
        return lib.nn.functional.cross_entropy(logits, labels)

    def of_sample(parameters: Any, x: Any, label: Any) -> Any:
        return loss(parameters, x.unsqueeze(0), label.unsqueeze(0))

    def of_vector(flat: Any) -> Any:
        return loss(dict(zip(names, _pieces(flat, problem.parameters), strict=True)), x, labels)

    if name == "hessian":
        flat = lib.cat([each.flatten() for each in parameters.values()])
        return lambda: func.hessian(of_vector)(flat)
    if name == "ensemble":
        mapped = func.vmap(func.grad(loss), (0, None, None))
    else:
        mapped = func.vmap(func.grad(of_sample), (None, 0, 0))
    return lambda: list(mapped(parameters, x, labels).values())


def with_jax(threads: int, name: str, **shape: int) -> Callable[[], Any]:
    # XLA has no thread count: it takes a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    jax, problem = import_module("jax"), CASES[name](**shape)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jnp, activation = jax.numpy, jax.nn.tanh if name == "hessian" else jax.nn.relu

    def loss(parameters: list[Any], x: Any, labels: Any) -> Any:
        for place in range(0, len(parameters), 2):
            weight, bias = parameters[place : place + 2]
            if weight.ndim == 4:
                x = activation(jax.lax.conv(x, weight, (1, 1), "VALID") + bias[:, None, None])
                x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *[(1, 1, 2, 2)] * 2, "VALID")
            else:
                x = x.reshape(len(x), -1) @ weight.T + bias
                x = activation(x) if place + 2 < len(parameters) else x
        return -jnp.take_along_axis(jax.nn.log_softmax(x), labels[:, None], 1).mean()

    parameters, x, labels = jax.tree.map(jnp.array, tuple(problem))
    if name == "hessian":
        step = jax.hessian(lambda flat, *data: loss(_pieces(flat, problem.parameters), *data))
        parameters = jnp.concatenate([each.ravel() for each in parameters])
    elif name == "ensemble":
        step = jax.vmap(jax.grad(loss), (0, None, None))
    else:
        step = jax.vmap(jax.grad(lambda p, x, label: loss(p, x[None], label[None])), (None, 0, 0))
    jitted = jax.jit(step)
    return lambda: jax.block_until_ready(jitted(parameters, x, labels))
