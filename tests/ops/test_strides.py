"""Every record shows PyTorch's strides and aliasing, whatever order its inputs are stored in."""

import numpy as np
import pytest
from records import CASES, matrices
from records.case import outputs, using

import tinydnn as td
from tinydnn import _core

records = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def reordered(x):
    """The same values and strides, but stored channels-last like a convolution's result."""
    result = td.empty(0)
    result._array = _core.empty_image(x.shape, x.dtype, False)
    return result.copy_(x)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.ndim > 2 else x


def transposed(x):
    return x.mT.contiguous().mT if x.ndim > 1 else x


def strides(x):
    return [step for size, step in zip(x.shape, x.stride(), strict=True) if size > 1]


def aliases(results, inputs):
    return [
        np.shares_memory(y.detach().numpy(), x.detach().numpy()) for y in results for x in inputs
    ]


def run(case, library, arrange, dtype="float32"):
    """The results and the gradients, and which results share memory with which inputs."""
    values = case.inputs(case.shapes(3, 4, 5))
    inputs = [arrange(library.tensor(x.astype(dtype))).requires_grad_() for x in values]
    with using(library):
        results = outputs(case.op(*inputs))
    grads = []
    if case.orders and library is td:
        tracked = [y for y in results if y.requires_grad]
        seeds = [arrange(y.detach().contiguous().cos()) for y in tracked]
        grads = td.autograd.grad(tracked, inputs, seeds, materialize_grads=True)
    return results, [each.to_dense() for each in grads], aliases(results, inputs)


@records
def test_the_stored_order_does_not_show(case, backend):
    results, grads, shared = run(case, td, reordered)
    plain_results, plain_grads, plain_shared = run(case, td, lambda x: x)
    assert shared == plain_shared
    for ours, plain in zip(results + grads, plain_results + plain_grads, strict=True):
        assert strides(ours) == strides(plain)
        td.testing.assert_close(ours, plain, rtol=1e-4, atol=1e-4, equal_nan=True)


# The manual lists these. Their aliasing is still compared.
DIFFERENT = {
    "index list",
    "index rows",
    "flip",
    "rot90",
    "kron",
    "sort",
    "sort descending",
    "nonzero",
    "max_unpool2d",
    "logsigmoid",
    "GRUCell",
    "einsum ijk,lj->li",
    *(case.name for case in matrices.CASES),
}


@records
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_strides_and_aliasing_match_pytorch(case, backend):
    torch = pytest.importorskip("torch")
    for arrange in (lambda x: x, channels_last, transposed):
        theirs, _, their_aliases = run(case, torch, arrange)
        for dtype in ("float32", "float64"):
            ours, _, our_aliases = run(case, td, arrange, dtype)
            assert our_aliases == their_aliases
            if case.name not in DIFFERENT:
                assert list(map(strides, ours)) == list(map(strides, theirs))
