"""jacobian and hessian."""

import pytest

import tinydnn as td
from tinydnn.autograd.functional import hessian, jacobian
from tinydnn.testing import assert_close


def test_a_jacobian_has_the_outputs_dims_and_then_the_inputs():
    matrix, x = td.randn(2, 3), td.randn(3)
    with td.no_grad():
        assert_close(jacobian(lambda x: matrix @ x, x), matrix)
    assert jacobian(lambda m: m @ x, matrix).shape == (2, 2, 3)
    assert jacobian(lambda x: x[:0], x).shape == (0, 3)
    assert not x.requires_grad


def test_a_hessian_of_a_quadratic_form_and_of_a_line():
    matrix = td.randn(3, 3)
    assert_close(hessian(lambda x: x @ matrix @ x, td.randn(3)), matrix + matrix.T)
    assert_close(hessian(lambda x: x.sum(), td.randn(3)), td.zeros(3, 3))


def test_with_create_graph_they_can_be_differentiated():
    x = td.randn(3, dtype=td.float64, requires_grad=True)
    assert td.autograd.gradcheck(lambda x: jacobian(td.sin, x, create_graph=True), x)
    assert td.autograd.gradcheck(lambda x: hessian(td.prod, x, create_graph=True), x)
    assert not hessian(td.prod, x).requires_grad


def test_tuples_nest_as_in_pytorch():
    def results(lib):
        a, b = lib.tensor([[1.0, 2], [3, 4]]), lib.tensor([5.0, 6])
        functional = lib.autograd.functional
        return [
            functional.jacobian(lambda a, b: (a @ b, b.exp()), (a, b)),
            functional.jacobian(lambda b: (b.sum(), b * b), b),
            functional.jacobian(lambda b, c: b * c * c, (b, b)),
            functional.hessian(lambda a, b: (a @ b).square().sum().view(1), (a, b)),
            functional.hessian(lambda b: b.prod(), (b,)),
        ]

    def plain(value):
        return tuple(map(plain, value)) if isinstance(value, (tuple, list)) else value.numpy()

    assert_close(plain(results(td)), plain(results(pytest.importorskip("torch"))))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jacobian(lambda a, b: a * 2, (x, x), strict=True), RuntimeError, "input 1"),
        (lambda x: jacobian(lambda a: 1.0, x), TypeError, "output 0 must be a tensor"),
        (lambda x: jacobian(td.sin, [1.0]), TypeError, "input 0 must be a tensor"),
        (lambda x: hessian(td.sin, x), RuntimeError, "single element"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(td.ones(2))
