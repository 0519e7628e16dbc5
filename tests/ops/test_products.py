"""Products and distances whose shapes choose how they are computed."""

import numpy as np
import pytest

import tinydnn as td


def leaves(*shapes):
    return [td.randn(shape, dtype=td.float64, requires_grad=True) for shape in shapes]


def assert_same(ours, plain, inputs):
    seed = td.randn_like(plain)
    td.testing.assert_close(ours, plain)
    td.testing.assert_close(*(td.autograd.grad(y, inputs, seed) for y in (ours, plain)))


@pytest.mark.parametrize("right", [(), (3,), (1,), (2, 1), (1, 3), (2, 3), (4, 1, 1)])
@pytest.mark.parametrize("left", [(), (3,), (2, 1), (1, 3)])
@pytest.mark.parametrize("sides", [(5, 6, 7), (30, 20, 2), (1, 20, 30)])
def test_matmul_sums_its_gradients_over_broadcast_batches(left, right, sides):
    a, b = leaves(left + sides[:2], right + sides[1:])
    assert_same(a @ b, (a[..., None] * b[..., None, :, :]).sum(-2), [a, b])


@pytest.mark.parametrize("seed", range(40))
def test_einsum_of_many_operands_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcdef", rng.integers(1, 6, 6).tolist(), strict=True))
    terms = ["".join(rng.choice([*sizes], rng.integers(4))) for _ in range(rng.integers(3, 6))]
    letters = sorted({*"".join(terms)})
    equation = ",".join(terms) + "->" + "".join(rng.permutation(letters)[: rng.integers(4)])
    operands = [rng.normal(size=[sizes[letter] for letter in term]) for term in terms]
    found = td.einsum(equation, *map(td.tensor, operands))
    np.testing.assert_allclose(found.numpy(), np.einsum(equation, *operands), atol=1e-12)


@pytest.mark.parametrize("p", [0.5, 1, 1.5, 2, 3, np.inf])
@pytest.mark.parametrize(("rows", "columns", "width"), [(3, 5, 1), (37, 70, 19), (130, 9, 65)])
def test_cdist_is_the_norm_of_the_differences(threads, p, rows, columns, width):
    threads(3)
    a, b = leaves((2, rows, width), (columns, width))
    assert_same(td.cdist(a, b, p), (a[:, :, None] - b).norm(p, -1), [a, b])


def test_cdist_does_not_cancel_far_from_the_origin():
    x = td.randn(100, 32) + 1e4
    td.testing.assert_close(td.cdist(x, x), td.cdist(x.double(), x.double()).float())


@pytest.mark.parametrize("create_graph", [False, True])
def test_each_tie_gets_the_gradient_of_the_largest_difference(create_graph):
    x = td.ones(1, 2, requires_grad=True)
    distance = td.cdist(x, td.zeros(1, 2), np.inf)
    assert td.autograd.grad(distance, x, create_graph=create_graph)[0].tolist() == [[1, 1]]
