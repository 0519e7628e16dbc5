"""Gathering and scattering by an expanded index, which moves whole rows."""

import pytest

import tinydnn as td


@pytest.mark.parametrize(
    ("dim", "own", "expanded"),
    [
        (0, (7, 1, 1), (7, 4, 3)),
        (0, (7, 4, 1), (7, 4, 3)),
        (0, (7, 1, 1), (7, 2, 3)),
        (0, (7, 1, 1), (7, 4, 2)),
        (0, (7, 1, 3), (7, 4, 3)),
        (1, (5, 6, 1), (5, 6, 3)),
        (2, (5, 4, 1), (5, 4, 3)),
    ],
)
@pytest.mark.parametrize(
    "op",
    [
        lambda x, dim, index, src: x.gather(dim, index) * src,
        lambda x, dim, index, src: x.scatter_add(dim, index, src),
        lambda x, dim, index, src: x.scatter(dim, index, 2.0) + src.sum(),
    ],
)
def test_it_means_what_its_copy_does(op, dim, own, expanded):
    x, src = (td.randn(shape, requires_grad=True) for shape in ((5, 4, 3), expanded))
    index = td.randint(x.shape[dim], own).expand(expanded)
    found = []
    for each in (index, index.contiguous()):
        result = op(x, dim, each, src)
        found.append((result, *td.autograd.grad(result.sin().sum(), (x, src))))
    td.testing.assert_close(*found)
