"""Working with NumPy, PyTorch, matplotlib, scikit-learn and SciPy."""

import copy
import functools
import gc
import operator
import pickle

import numpy as np
import pytest

import tinydnn as td
from tinydnn.autograd.functional import hessian
from tinydnn.utils import dlpack

DTYPES = ["float32", "float64", "int64", "int32", "uint8", "bool"]
OPERATORS = "add sub mul truediv floordiv mod pow lt le gt ge eq ne"


def test_asarray_shares_memory_unless_it_must_not():
    x = td.zeros(2, 3).T
    np.asarray(x)[2, 1] = 5
    np.array(x)[0, 0] = np.asarray(x, np.float64)[0, 0] = 7
    assert x.sum().item() == x[2, 1].item() == 5
    with pytest.raises(RuntimeError, match="detach"):
        np.asarray(x.requires_grad_())


@pytest.mark.parametrize("name", OPERATORS.split())
@pytest.mark.parametrize(
    "other", [np.float32([2, 1]), np.int32([2, 1])[::-1], np.float32(2), np.int64(2), np.array(2.0)]
)
def test_numpy_operands_work_on_either_side_and_keep_the_tape(name, other):
    op, values = getattr(operator, name), np.float32([[1, 2], [3, 4]])
    x = td.tensor(values, requires_grad=True)
    for found, expected in ((op(x, other), op(values, other)), (op(other, x), op(other, values))):
        assert found.dtype is (td.float32 if found.requires_grad else td.bool)
        np.testing.assert_allclose(found.detach(), expected, rtol=1e-6)


def test_a_numpy_matrix_multiplies_on_either_side():
    x, matrix = td.ones(2, requires_grad=True), np.array([[1.0, 2], [3, 4]])
    assert ((matrix @ x).tolist(), (x @ matrix).tolist()) == ([3, 7], [4, 6])
    (matrix @ x).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([4, 6], td.float32)


@pytest.mark.parametrize(
    "call",
    [
        np.sum, np.mean, np.std, np.argmax, np.cumsum, np.any, np.median, np.squeeze, np.sort,
        np.exp, np.shape, np.unique, np.linalg.norm, lambda x: np.max(x, axis=0),
        lambda x: np.stack([x, x]), lambda x: np.transpose(x, (1, 0)), lambda x: np.clip(x, 1, 2),
        lambda x: np.where(x > 1, x, 0), lambda x: np.allclose(x, x), lambda x: np.round(x, 1),
        np.nonzero, np.argwhere, np.size, np.flip, lambda x: np.sum(a=x), np.argsort,
        lambda x: np.moveaxis(x, 0, 1), lambda x: np.repeat(x, 2), lambda x: np.take(x, [1]),
    ],
)  # fmt: skip
def test_numpys_functions_take_tensors(call):
    values = np.float32([[1, 5, 2], [0, 4, 3]])
    np.testing.assert_allclose(call(td.tensor(values)), call(values), rtol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_shares_memory_with_numpy_both_ways(dtype):
    ours = td.zeros(4, 6, dtype=getattr(td, dtype))[1:, ::2].T
    theirs = np.from_dlpack(ours)
    again = td.from_dlpack(theirs)
    ours[2, 1] = 1
    assert theirs[2, 1] == again[2, 1].item() == 1 and theirs.dtype == dtype
    assert (again.data_ptr(), again.stride(), again.dtype) == (ours.data_ptr(), (2, 6), ours.dtype)


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 4)])
def test_dlpack_shares_memory_with_pytorch_both_ways(dtype, shape):
    torch = pytest.importorskip("torch")
    for first, second in ((td, torch), (torch, td)):
        source = first.zeros(shape, dtype=getattr(first, dtype)).t()
        shared = second.from_dlpack(source)
        assert (shared.dtype, tuple(shared.shape)) == (getattr(second, dtype), tuple(source.shape))
        shared.fill_(1)
        assert source.sum().item() == source.numel()
        del source
        gc.collect()
        first.zeros(shape, dtype=getattr(first, dtype))
        assert shared.sum().item() == shared.numel()


def test_a_compiled_model_sees_what_pytorch_writes_to_its_weights():
    torch = pytest.importorskip("torch")
    layer, x = td.nn.Linear(300, 300, bias=False).requires_grad_(False), td.ones(64, 300)
    theirs, compiled = torch.from_dlpack(layer.weight), td.compile(layer, fullgraph=True)
    for value in range(6):
        theirs.fill_(value)
        assert compiled(x).unique().tolist() == [300 * value]


def test_a_capsule_serves_once_and_a_copy_is_apart():
    x = td.zeros(2, requires_grad=True)
    capsule = dlpack.to_dlpack(x)
    assert dlpack.from_dlpack(capsule).data_ptr() == x.data_ptr()
    assert td.from_dlpack(x.detach(), copy=True).data_ptr() != x.data_ptr()
    with pytest.raises(TypeError, match="unused DLPack capsule"):
        td.from_dlpack(capsule)


@pytest.mark.skipif(np.__version__ < "2.1", reason="older ones cannot say that it is read-only")
def test_read_only_memory_stays_so():
    shared = td.from_dlpack(np.broadcast_to(np.arange(3.0), 3))
    with pytest.raises(RuntimeError, match="read-only"):
        shared.zero_()
    assert not np.from_dlpack(shared).flags.writeable


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: np.from_dlpack(td.ones(1, requires_grad=True)), BufferError, "detach"),
        (lambda: td.from_dlpack(np.ones(1, np.uint16)), TypeError, "lacks this dtype"),
        (lambda: td.from_dlpack(np.ones(2)[::-1]), ValueError, "negative stride"),
        (lambda: td.from_dlpack([1]), TypeError, "expected an array"),
    ],
)
def test_what_cannot_be_shared_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", [td.float32, td.float64, td.int64], ids=str)
def test_matplotlib_draws_tensors_as_it_draws_arrays(dtype):
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    def picture(x, grid):
        figure = Figure((4, 2), 40)
        lines, dots, image, bars, levels = figure.subplots(1, 5)
        lines.plot(x, x * x), lines.plot(grid), lines.axhline(x[1]), lines.fill_between(x, x, 2 * x)
        dots.scatter(x, -x, c=x), image.imshow(grid), levels.contourf(x, x, grid)
        bars.hist(grid[:3]), bars.bar(x, x), bars.boxplot(grid[:3])
        (canvas := FigureCanvasAgg(figure)).draw()
        return np.array(canvas.buffer_rgba())

    x = td.arange(5).to(dtype)
    grid = td.outer(x, x)
    np.testing.assert_array_equal(picture(x, grid), picture(x.numpy(), grid.numpy()))


def test_scikit_learn_takes_tensors():
    from sklearn import decomposition, linear_model, metrics, model_selection

    x = td.randn(200, 3) * td.tensor([5, 1, 0.1])
    y = (x[:, 1] > 0).long()
    train_x, test_x, train_y, test_y = model_selection.train_test_split(x, y, random_state=0)
    guessed = linear_model.LogisticRegression().fit(train_x, train_y).predict(test_x)
    assert metrics.accuracy_score(test_y, td.tensor(guessed)) > 0.9
    assert metrics.roc_auc_score(y, x[:, 1]) == 1
    assert abs(decomposition.PCA(1).fit(x).components_[0, 0]) > 0.99


@pytest.mark.filterwarnings("ignore:numpy.isfortran")  # SciPy 1.18's own call, under NumPy 2.6
@pytest.mark.parametrize("method", ["L-BFGS-B", "trust-exact"])
def test_scipy_minimizes_with_our_derivatives(method):
    from scipy import optimize

    def valley(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    def value_and_slope(values):
        x = td.tensor(values, requires_grad=True)
        value = valley(x)
        # From 1.18, SciPy takes a value's `dtype` for NumPy's, so the value must be a number.
        return value.item(), td.autograd.grad(value, x)[0]

    curvature = (lambda x: hessian(valley, td.tensor(x)).numpy()) if "trust" in method else None
    found = optimize.minimize(value_and_slope, td.zeros(4), method=method, jac=True, hess=curvature)
    np.testing.assert_allclose(found.x, 1, atol=1e-4)


@pytest.mark.parametrize("name", "add sub mul truediv floordiv mod pow and or xor matmul".split())  # noqa: SIM905
def test_an_in_place_operator_changes_the_array(name):
    op, kind = getattr(operator, f"i{name}"), int if name in ("and", "or", "xor") else float
    array, expected, other = np.array([[[5, 6], [7, 8]]] * 2 + [[[1, 2], [3, 2]]], kind)
    assert op(array, td.tensor(other)) is array
    np.testing.assert_array_equal(array, op(expected, other))


def test_an_array_cannot_take_in_a_gradient():
    array = np.zeros(2)
    with pytest.raises(RuntimeError, match="detach"):
        array += td.ones(2, requires_grad=True)


def test_ufuncs_give_tensors_or_what_they_wrote_to():
    x, array = td.tensor([1.5, 2.25]), np.zeros(2)
    assert [each.tolist() for each in np.modf(x)] == [[0.5, 0.25], [1, 2]]
    assert type(np.exp(x)) is type(np.add.reduce(x)) is type(np.maximum(array, x)) is td.Tensor
    assert np.negative(x, out=array, where=x > 2) is array and array.tolist() == [0, -2.25]
    assert np.negative(array, out=x) is x and x.tolist() == [0, 2.25]
    assert np.float64(0.1) == td.tensor(0.1)


WRITES = [
    lambda x: np.add(x, 1, out=x), lambda x: np.add(np.ones((2, 2)), 1, x),
    lambda x: np.add.at(x, (0, 0), 1), lambda x: np.copyto(x, 2), lambda x: np.put(x, 0, 2),
    lambda x: np.copyto(dst=x, src=2), lambda x: np.fill_diagonal(x, 2),
    lambda x: np.putmask(x, x > 0, 2), lambda x: np.place(x, x > 0, 2),
    lambda x: np.clip(x, 2, 3, out=x), lambda x: np.sum(np.ones((2, 2, 2)), 0, out=x),
    lambda x: np.put_along_axis(x, np.array([[0], [0]]), 2, 1),
]  # fmt: skip


@pytest.mark.parametrize("write", WRITES)
def test_numpys_writes_reach_a_tensor_and_backward_notices(write):
    x = td.ones(2, 2)
    loss = (td.ones(2, requires_grad=True) * x).sum()
    write(x)
    assert x[0, 0].item() == 2
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.fixture
def frozen(tmp_path):
    """A tensor over a file that is mapped read-only, so that a write would end the process."""
    np.save(tmp_path / "ones.npy", np.ones((2, 2), np.float32))
    return td.from_numpy(np.load(tmp_path / "ones.npy", mmap_mode="r"))


@pytest.mark.skipif(np.__version__ < "2.1", reason="older ones cannot say that it is read-only")
@pytest.mark.parametrize(
    "route",
    [
        lambda x: dlpack.from_dlpack(dlpack.to_dlpack(x)), td.from_dlpack, copy.copy,
        lambda x: td.from_dlpack(np.from_dlpack(x)), lambda x: td.as_tensor(x.numpy()),
        lambda x: td.from_dlpack(memoryview(np.asarray(x))), lambda x: x.data.T, td.nn.Parameter,
        lambda x: td.from_dlpack(dlpack.to_dlpack(x.data.split(2)[0])),
    ],
)  # fmt: skip
def test_read_only_memory_stays_so_by_every_route(frozen, route):
    x = route(frozen).detach()
    assert x.data_ptr() == frozen.data_ptr()
    for write in (
        x.zero_, x.normal_, x.relu_, lambda: x.add_(1), lambda: x.__setitem__([0], 2),
        lambda: x.numpy().fill(0), lambda: x.numpy().setflags(write=True),
        *(functools.partial(each, x) for each in WRITES),
    ):  # fmt: skip
        with pytest.raises((RuntimeError, ValueError), match=r"read-only|WRITEABLE"):
            write()


def test_a_capsule_that_cannot_say_read_only_is_refused(frozen):
    with pytest.raises(BufferError, match="read-only"):
        frozen.__dlpack__()
    assert td.from_dlpack(frozen.__dlpack__(copy=True)).zero_().sum().item() == 0


def test_copies_of_read_only_memory_can_be_written(frozen):
    pickled = pickle.loads(pickle.dumps(frozen, 5))
    for twin in (pickled, copy.deepcopy(frozen), td.as_tensor(memoryview(frozen.numpy()))):
        assert twin.zero_().sum().item() == 0
    assert frozen.sum().item() == 4


def test_replays_and_optimizers_do_not_write_read_only_memory(frozen):
    step, weight = td.compile(lambda x: x.add_(1), fullgraph=True), td.nn.Parameter(frozen)
    for _ in range(5):
        step(td.ones(2, 2))
    weight.sum().backward()
    for write in (lambda: step(frozen), td.optim.SGD([weight]).step, td.optim.Adam([weight]).step):
        with pytest.raises(RuntimeError, match="read-only"):
            write()
