"""Running one function on tinydnn and on PyTorch, and comparing all that comes of it."""

import numpy as np
import pytest

import tinydnn


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def results_and_gradients(library, function, values):
    inputs = [library.tensor(x, requires_grad=x.dtype.kind == "f") for x in values]
    results = function(library.nn.functional, *inputs)
    results = list(results) if isinstance(results, (tuple, list)) else [results]
    tracked = [each for each in results if each.requires_grad]
    if tracked and (wanted := [x for x in inputs if x.requires_grad]):
        seeds = [library.tensor(normal(*each.shape, seed=1)).to(each.dtype) for each in tracked]
        results += library.autograd.grad(tracked, wanted, seeds)
    return [each.detach().numpy() for each in results]


def assert_like_pytorch(function, *values, tolerance=1e-9, note=""):
    """`function` takes a library's ``nn.functional``, and a tensor for each of the arrays."""
    torch = pytest.importorskip("torch")
    ours, theirs = (results_and_gradients(each, function, values) for each in (tinydnn, torch))
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(
            found, expected, tolerance, tolerance, err_msg=str(note), strict=True
        )
