"""Jacobians, Hessians and their products with vectors."""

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


def bowl(x, y):
    return (x.sin() * y).sum() * x[0] + y.exp().sum()


PRODUCTS = {
    "vjp": lambda f, x, **options: f.vjp(lambda x, y: (x * y, x.exp()), x, x, **options),
    "jvp": lambda f, x, **options: f.jvp(lambda x, y: (x * y, x.sum()), x, x, **options),
    "hvp": lambda f, x, **options: f.hvp(bowl, x, x, **options),
    "vhp": lambda f, x, **options: f.vhp(bowl, x, x, **options),
    "one element": lambda f, x, **options: f.hvp(lambda x: x**3, x[0][:1], **options),
    "vectorized": lambda f, x, **options: f.hessian(bowl, x, vectorize=True, **options),
}


@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
@pytest.mark.parametrize("create_graph", [False, True])
def test_products_match_pytorch(product, create_graph):
    def described(value):
        if isinstance(value, tuple):
            return [described(each) for each in value]
        return value.tolist(), value.requires_grad

    found = []
    for lib in (td, pytest.importorskip("torch")):
        x = tuple(lib.tensor([i, 2.0], dtype=lib.float64, requires_grad=True) for i in (1, -3))
        found.append(described(product(lib.autograd.functional, x, create_graph=create_graph)))
    assert_close(*found)


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_vectorize_and_the_products_agree_with_the_loop(strategy):
    f, x = td.autograd.functional, tuple(td.randn(2, 3).double())
    rows = f.hessian(bowl, x)
    vectorized = f.hessian(bowl, x, vectorize=True, outer_jacobian_strategy=strategy)
    assert_close(vectorized, rows)
    expected = bowl(*x), tuple(row[0] @ x[0] + row[1] @ x[1] for row in rows)
    assert_close([f.hvp(bowl, x, x), f.vhp(bowl, x, x)], [expected] * 2)


def test_is_grads_batched_gives_a_gradient_for_each_seed():
    x, unused = td.randn(3, requires_grad=True), td.ones(2, requires_grad=True)
    seeds, options = td.randn(4, 3), {"is_grads_batched": True, "create_graph": True}
    found, none = td.autograd.grad(x * x, (x, unused), seeds, allow_unused=True, **options)
    assert_close(found, 2 * x * seeds)
    assert_close(td.autograd.grad(found.sum(), x)[0], 2 * seeds.sum(0))
    assert none is None
