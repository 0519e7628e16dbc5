"""Dropout's mask, which is computed from a key wherever it is needed."""

import numpy as np
import pytest

import tinydnn as td
import tinydnn.nn.functional as F


def seeded(x, p=0.5, drop=F.dropout, **options):
    td.manual_seed(3)
    return drop(x, p, **options)


@pytest.mark.parametrize("drop", [F.dropout, F.dropout2d])
@pytest.mark.parametrize("count", [1, 3, 20])
def test_the_mask_depends_on_neither_strides_nor_dtype_nor_threads(threads, drop, count):
    x = td.randint(1, 99, (5, 19, 23, 37)).float()
    threads(1)
    mask = seeded(td.ones(x.shape), drop=drop)
    threads(count)
    stored = F.max_pool2d(x, 1)  # shows plain strides, and lies channels-last
    gapped = td.stack([x, x], 2)[:, :, 0]
    for each in (
        x,
        x.double(),
        x.bfloat16(),
        x.mT.contiguous().mT,
        stored,
        gapped,
        x[0].expand_as(x),
    ):
        assert seeded(each, drop=drop).equal(each * mask.to(each.dtype))


@pytest.mark.parametrize("inplace", [False, True])
def test_every_derivative_has_the_same_mask(inplace):
    x, mask = td.randn(40, 30, requires_grad=True), seeded(td.ones(40, 30))
    y = seeded(x * x, inplace=inplace)
    (slope,) = td.autograd.grad(y.t().contiguous().sum(), x, create_graph=True)
    assert slope.equal(2 * x * mask)
    assert td.autograd.grad(slope.sum(), x)[0].equal(2 * mask)


def test_dropped_elements_are_multiplied_by_zero():
    found = F.dropout(td.tensor([1.0, np.inf, np.nan]), 1.0)
    np.testing.assert_array_equal(found.numpy(), [0, np.nan, np.nan])


@pytest.mark.parametrize("shape", [(), (0, 3), (1, 1)])
def test_it_takes_the_smallest_shapes(shape):
    assert F.dropout(td.ones(shape), 1e-12).equal(td.ones(shape))


@pytest.mark.parametrize("p", [0.01, 0.1, 0.5, 0.9])
def test_draws_are_independent_within_a_mask_and_between_masks(p):
    td.manual_seed(0)
    size = 1 << 20
    masks = [(F.dropout(td.ones(size), p) == 0).numpy() for _ in range(2)]
    first, second = ((mask - p) / np.sqrt(p * (1 - p)) for mask in masks)
    assert abs(first.mean()) < 5 / np.sqrt(size)
    a, b = np.fft.rfft(first), np.fft.rfft(second)
    own, between = (np.fft.irfft(a * other.conj()) / np.sqrt(size) for other in (a, b))
    assert max(np.abs(own[1:]).max(), np.abs(between).max()) < 7  # deviations, at every lag
