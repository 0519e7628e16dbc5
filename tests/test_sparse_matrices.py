"""Sparse COO tensors, as graph networks use them."""

import copy
import pickle

import pytest

import tinydnn as td
from tinydnn import nn
from tinydnn.autograd import gradcheck, gradgradcheck
from tinydnn.testing import assert_close

# Out of order, with an empty row and an index that repeats.
EDGES = [[2, 0, 2, 3, 0, 2], [1, 2, 1, 0, 0, 2]]
DENSE = [[5, 0, 2], [0, 0, 0], [0, 4, 6], [4, 0, 0]]


def matrix(values=None, library=td):
    values = library.arange(1.0, 7.0) if values is None else values
    return library.sparse_coo_tensor(library.tensor(EDGES), values, (4, 3))


def test_values_with_one_index_add_up():
    sparse = matrix()
    assert (sparse.is_sparse, sparse.layout, sparse.shape) == (True, td.sparse_coo, (4, 3))
    assert (sparse._nnz(), sparse._indices().tolist(), sparse.is_coalesced()) == (6, EDGES, False)
    assert sparse.to_dense().tolist() == DENSE
    for tidy in sparse.coalesce(), td.tensor(DENSE).to_sparse():
        assert tidy.indices().tolist() == [[0, 0, 2, 2, 3], [0, 2, 1, 2, 0]]
        assert tidy.values().tolist() == [5, 2, 4, 6, 4]
    assert td.ones(1).layout is td.strided


def test_other_ways_to_make_one():
    assert td.sparse_coo_tensor(EDGES, [1, 2, 3, 4, 5, 6]).to_dense().tolist() == DENSE
    legacy = td.sparse.FloatTensor(td.tensor(EDGES), td.arange(1.0, 7.0), td.Size([4, 3]))
    assert isinstance(legacy, td.sparse.FloatTensor)
    assert legacy.to_dense().tolist() == DENSE
    for empty in td.sparse_coo_tensor(size=(4, 3)), td.sparse.FloatTensor(4, 3), matrix().zero_():
        assert (empty @ td.ones(3, 1)).tolist() == [[0]] * 4
    rows = td.tensor(DENSE).to_sparse(1)
    assert (rows.indices().tolist(), rows.to_dense().tolist()) == ([[0, 2, 3]], DENSE)


PRODUCTS = {
    "matrix": (lambda a, x: a @ x, (3, 5)),
    "spmm": (td.spmm, (3, 5)),
    "vector": (td.mv, (3,)),
    "batch": (td.matmul, (2, 3, 5)),
    "transposed": (lambda a, x: td.sparse.mm(a.t(), x), (4, 5)),
    "twice transposed": (lambda a, x: a.T.mT.mm(x), (3, 5)),
    "on the right": (lambda a, x: x @ a, (2, 5, 4)),
    "vector on the left": (lambda a, x: x @ a, (4,)),
    "linear": (lambda a, x: nn.functional.linear(a, x, x[:, 0]), (5, 3)),
    "addmm": (lambda a, x: td.sparse.addmm(x[0], a, x, alpha=2), (3, 5)),
    "both sparse": (lambda a, x: (a.t() @ a).to_dense() @ x, (3, 5)),
    "scaled": (lambda a, x: (2 * a - a / 4 + a * x[:, 0]) @ x, (3, 5)),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_and_its_gradients_are_the_dense_ones(name):
    (product, shape), generator = PRODUCTS[name], td.manual_seed(0)
    inputs = [td.randn(s, generator=generator).double().requires_grad_() for s in (6, shape)]
    sparse = matrix(inputs[0])
    for each in [sparse] * 4 + [sparse.coalesce()]:
        assert_close(product(each, inputs[1]), product(sparse.to_dense(), inputs[1]))
    assert gradcheck(lambda values, x: product(matrix(values), x), inputs)
    assert gradgradcheck(lambda values, x: product(matrix(values), x), inputs)


def test_batches_and_integers_multiply():
    batch, other = td.tensor([DENSE, DENSE[::-1]]), td.arange(12).view(2, 3, 2)
    for dtype in td.int64, td.float32:
        found = td.bmm(batch.to(dtype).to_sparse(), other.to(dtype))
        assert_close(found, (batch.float() @ other.float()).to(dtype))


class Propagate(td.autograd.Function):
    @staticmethod
    def forward(ctx, sparse, x):
        ctx.save_for_backward(sparse)
        return td.matmul(sparse, x)

    @staticmethod
    def backward(ctx, grad):
        return None, ctx.saved_tensors[0].t().matmul(grad)


def test_a_matrix_of_terabytes_is_never_made_dense():
    n = 1_000_000
    values, x = td.ones(2, requires_grad=True), td.ones(n, 1, requires_grad=True)
    sparse = td.sparse_coo_tensor([[n - 1, 0], [3, 3]], values, (n, n))
    assert (sparse.requires_grad, sparse.numel(), sparse.size(1)) == (True, n * n, n)
    moved = sparse.to("cpu").double().float().clone().coalesce()
    with td.autocast("cpu"):
        total = td.mm(moved, x).sum()
    (total + Propagate.apply(sparse.detach(), x).sum() + td.sparse.sum(sparse)).backward()
    assert (values.grad.tolist(), x.grad[3].item(), x.grad.sum().item()) == ([2, 2], 4, 4)


def test_sums_stay_sparse_while_a_sparse_dim_is_left():
    assert td.sparse.sum(matrix(), 1).to_dense().tolist() == [7, 0, 10, 4]
    assert td.sparse.sum(matrix(), [0]).values().tolist() == [9, 4, 8]
    assert td.sparse.sum(matrix(), (0, -1)).item() == td.sparse.sum(matrix()).item() == 21
    assert td.sparse.sum(matrix().to_dense().to_sparse(1), 0).tolist() == [9, 4, 8]


def test_a_product_sees_later_writes():
    values, ones = td.arange(1.0, 7.0), td.ones(3)
    sparse = matrix(values)
    assert (sparse @ ones).tolist() == [7, 0, 10, 4]
    values *= 2
    assert (sparse @ ones).tolist() == [14, 0, 20, 8]
    sparse._indices()[0, 3] = 1
    assert (sparse @ ones).tolist() == [14, 8, 20, 0]
    sparse += matrix()
    assert (sparse @ ones).tolist() == [21, 8, 30, 4]


@pytest.mark.parametrize("speed_up", [td.compile, td.capture])
def test_a_compiled_step_follows_its_matrix(speed_up):
    fixed, generator = matrix(), td.manual_seed(0)
    step = speed_up(lambda sparse, x: (sparse @ x + fixed @ x).relu())
    for _ in range(6):
        indices = td.randint(3, (2, 6), generator=generator)
        sparse, x = td.sparse_coo_tensor(indices, td.randn(6), (4, 3)), td.randn(3, 2)
        expected = (sparse @ x + fixed.to_dense() @ x).relu()
        assert_close(step(sparse, x), expected)


def test_a_module_keeps_one_as_a_buffer(tmp_path):
    saved, fresh = nn.Module(), nn.Module()
    saved.register_buffer("edges", matrix())
    fresh.register_buffer("edges", td.sparse_coo_tensor(size=(4, 3)))
    td.save(saved.state_dict(), tmp_path / "model.pt")
    fresh.double().load_state_dict(td.load(tmp_path / "model.pt"))
    assert (fresh.edges.is_sparse, fresh.edges.dtype) == (True, td.float64)
    assert (fresh.edges @ td.eye(3).double()).tolist() == DENSE


def test_copies_and_pickles_stay_sparse():
    for twin in copy.copy(matrix()), copy.deepcopy(matrix()), pickle.loads(pickle.dumps(matrix())):
        assert (twin.is_sparse, twin.to_dense().tolist()) == (True, DENSE)


@pytest.mark.parametrize("sparse_dim", [1, 2])
@pytest.mark.parametrize("optimizer", [td.optim.SGD, td.optim.Adagrad])
def test_an_optimizer_takes_one_as_a_gradient(optimizer, sparse_dim):
    params = [nn.Parameter(td.zeros(4, 3)) for _ in range(2)]
    params[0].grad = matrix().to_dense()
    params[1].grad = matrix().to_dense().to_sparse(sparse_dim)
    optimizer(params, lr=0.5).step()
    assert_close(*params)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: td.sparse_coo_tensor([[0], [3]], [1.0], (3, 3)), "index 3 is out of range"),
        (lambda: td.sparse_coo_tensor([[-1], [0]], [1.0], (3, 3)), "index -1 is out of range"),
        (lambda: td.sparse_coo_tensor([[0], [0]], [1.0, 2.0]), "a value for each entry"),
        (lambda: td.sparse_coo_tensor([[0], [0]], [1.0], (3,)), "is not 2 sparse dims"),
        (lambda: td.sparse_coo_tensor(EDGES, [1] * 6, is_coalesced=True), "distinct, rising"),
        (lambda: matrix() @ td.ones(4, 1), "cannot be multiplied"),
        (lambda: matrix() @ td.ones(3, 1).double(), "float32, but the other is float64"),
        (lambda: matrix().requires_grad_(), "cannot be a leaf"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_gradients_match_pytorch():
    found = []
    for library in td, pytest.importorskip("torch"):
        values = library.arange(1.0, 7.0, requires_grad=True)
        x = library.arange(6.0).view(3, 2).requires_grad_()
        library.sparse.mm(matrix(values, library), x).square().sum().backward()
        found.append((values.grad.tolist(), x.grad.tolist()))
    assert found[0] == found[1]


def test_a_sum_and_a_clone_are_independent_of_their_source():
    sparse = matrix()
    total, twin = sparse + sparse, sparse.clone()
    sparse._values().zero_()
    sparse._indices().zero_()
    assert twin.to_dense().tolist() == (total / 2).to_dense().tolist() == DENSE


@pytest.mark.parametrize("dims", [1, 2])
def test_a_read_under_no_grad_keeps_the_gradient(dims):
    values = td.ones(6, requires_grad=True)
    sparse = td.sparse_coo_tensor(EDGES[:dims], values)
    total = sparse + sparse
    with td.no_grad():
        total.values()
    total.to_dense().sum().backward()
    assert values.grad.tolist() == [2] * 6
