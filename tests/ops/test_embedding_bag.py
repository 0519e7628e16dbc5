"""embedding_bag against a loop over its bags."""

import itertools

import numpy as np
import pytest
from machines import machine

import tinydnn as td
from tinydnn.autograd import gradcheck, gradgradcheck
from tinydnn.nn import functional as F

EDGES = [0, 0, 3, 4, 4, 700, 1290]  # of 1,300 indices
MODES = ["sum", "weighted", "mean", "max"]


def by_bag(indices, table, edges, mode, weights, padding):
    results = []
    for first, last in itertools.pairwise(edges):
        kept = td.arange(first, last)[indices[first:last] != padding]
        rows = table[indices[kept]] * (weights[kept, None] if mode == "weighted" else 1)
        if mode == "max" and len(rows):
            results.append(rows.max(0).values)
        else:
            results.append(rows.sum(0) / (max(len(rows), 1) if mode == "mean" else 1))
    return td.stack(results)


def bags(indices, table, offsets, mode, weights, **options):
    if mode == "weighted":
        mode, options["per_sample_weights"] = "sum", weights
    return F.embedding_bag(indices, table, td.tensor(offsets), mode=mode, **options)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("width", [1, 7, 50, 64, 133])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("padding", "closed"), [(None, False), (2, False), (0, True)])
def test_values_and_gradients_match_a_loop(mode, width, sparse, padding, closed):
    td.manual_seed(0)
    table = td.randn(5, width + 1, dtype=td.float64)[:, :width].requires_grad_()
    indices, weights = td.randint(4, (1300,)), td.randn(1300).double().requires_grad_()
    edges = EDGES if closed else [*EDGES, 1300]
    grad = td.randn(len(edges) - 1, width).double()

    def with_gradients(y):
        found = td.autograd.grad(y, (table, weights), grad, materialize_grads=True)
        return y, *(each.to_dense() for each in found)

    options = {"sparse": sparse, "padding_idx": padding, "include_last_offset": closed}
    found = []
    for threads in (1, 7):
        with machine(threads):
            found.append(
                with_gradients(bags(indices.int(), table, EDGES, mode, weights, **options))
            )
    expected = by_bag(indices, table, edges, mode, weights, -1 if padding is None else padding)
    td.testing.assert_close(found[0], with_gradients(expected))
    td.testing.assert_close(*found, rtol=0, atol=0)


def test_weights_and_table_have_second_derivatives():
    td.manual_seed(0)
    inputs = [td.randn(shape, dtype=td.float64, requires_grad=True) for shape in ((4, 3), (6,))]
    indices = td.tensor([1, 3, 3, 0, 2, 1])

    def op(table, weights):
        return bags(indices, table, [0, 2, 2], "weighted", weights, padding_idx=2).sin()

    assert gradcheck(op, inputs)
    assert gradgradcheck(op, inputs)


def test_the_maximum_keeps_nan_and_minus_infinity():
    table = td.tensor([[1, -np.inf, np.nan], [np.nan, -np.inf, 2]])
    found = F.embedding_bag(td.tensor([[0, 1]]), table, mode="max")
    np.testing.assert_array_equal(found, [[np.nan, -np.inf, np.nan]])


def test_a_long_bag_and_a_frequent_row_do_not_drift():
    table, indices = td.full((1, 4), 0.1, requires_grad=True), td.zeros(1, 10**6).long()
    total = F.embedding_bag(indices, table, mode="sum")
    total.backward(td.full((1, 4), 0.1))
    np.testing.assert_allclose([total.detach(), table.grad], 1e5, rtol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_nothing_to_look_up_gives_zeros(mode):
    table, nothing = td.ones(3, 2, requires_grad=True), td.zeros(0).long()
    found = bags(nothing, table, [0, 0], mode, td.zeros(0))
    found.sum().backward()
    assert (found.tolist(), table.grad.tolist()) == ([[0, 0]] * 2, [[0, 0]] * 3)
    assert F.embedding_bag(nothing, table, nothing).shape == (0, 2)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("indices", "offsets", "error"),
    [
        ([0, 3], [0], IndexError),
        ([0, -1], [0], IndexError),
        ([0, 1], [1], RuntimeError),
        ([0, 1], [0, 3], RuntimeError),
        ([0, 1], [0, 2, 1], RuntimeError),
    ],
)
def test_bad_indices_and_offsets_are_refused(mode, indices, offsets, error):
    with pytest.raises(error, match="embedding_bag"):
        bags(td.tensor(indices), td.ones(3, 2), offsets, mode, td.ones(2))


@pytest.mark.parametrize("padding", [None, 3])
def test_the_gradient_of_many_plain_lookups_counts_each_row(padding):
    td.manual_seed(0)
    table, indices = td.ones(9, 2, requires_grad=True), td.randint(8, (200, 100))
    F.embedding(indices.t(), table, padding).sum().backward()
    counts = indices[indices != (padding or -1)].bincount(minlength=9)
    assert table.grad.tolist() == [[count] * 2 for count in counts.tolist()]
