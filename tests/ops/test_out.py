"""Results that are stored in a tensor given as ``out=``."""

import inspect
import pickle

import pytest

import tinydnn as td
from tinydnn.testing import assert_close

X = td.arange(1.0, 7.0).view(2, 3)
CALLS = {
    "add": (X, 2), "exp": (X,), "tanh": (X,), "gt": (X, 2), "where": (X > 2, X, 0.0),
    "cat": ([X, X],), "mm": (X, X.T), "sum": (X, 1), "clamp": (X, 2, 4), "max": (X, X.flip(1)),
    "softmax": (X, 1), "nonzero": (X,), "arange": (4,), "full": ((2,), 7.0), "eye": (2,),
}  # fmt: skip


@pytest.mark.parametrize("name", CALLS)
def test_out_gets_the_result_and_is_returned(name):
    op, args = getattr(td, name), CALLS[name]
    expected = op(*args)
    for out in [expected.new_empty(0) for _ in range(5)] + [expected.clone()] * 5:
        assert op(*args, out=out.zero_()) is out
        assert_close(out, expected)


def test_it_writes_through_a_view_and_may_be_an_operand():
    x = X.clone()
    td.mul(x[:, 0], x[:, 1], out=x[:, 2])
    td.matmul(x, td.eye(3).flip(0), out=x)
    assert x.tolist() == [[2, 2, 1], [20, 5, 4]]


def test_several_results_go_to_several_tensors():
    out = td.empty(0), td.empty(0, dtype=td.int64)
    found = td.topk(X, 1, out=out)
    assert found.values is out[0] and found.indices is out[1]
    assert [each.tolist() for each in out] == [[[3], [6]], [[2], [2]]]
    with pytest.raises(TypeError, match="each of the 2 results"):
        td.sort(X, out=out[0])


def test_factories_and_sums_compute_in_its_dtype():
    assert td.zeros(2, out=td.ones(2, dtype=td.int64)).tolist() == [0, 0]
    total = td.sum(td.tensor([2.0**24, 1]), 0, out=td.empty((), dtype=td.float64))
    assert total.item() == 2**24 + 1
    with pytest.raises(RuntimeError, match="float32 result cannot be stored"):
        td.add(X, 1, out=X.long())


def test_a_wrong_shape_warns_every_time():
    for _ in range(5):
        with pytest.warns(UserWarning, match="resized"):
            assert td.sum(X, 0, out=td.empty(1)).tolist() == [5, 7, 9]


def test_it_refuses_gradients_and_backward_notices_the_write():
    weight, saved = X.clone().requires_grad_(), X.clone()
    for source, out in (weight, saved), (saved, weight):
        with pytest.raises(RuntimeError, match="out= records no gradient"):
            td.exp(source, out=out)
    loss = (weight * saved).sum()
    with td.no_grad():
        td.add(weight, 1, out=saved)
    with pytest.raises(RuntimeError, match=r"in.?place"):
        loss.backward()


@pytest.mark.parametrize("speed_up", [td.compile, td.capture])
def test_a_compiled_step_writes_to_it(speed_up):
    total = td.zeros(3)
    step = speed_up(lambda x: td.sum(x + total, 0, out=total) * 1)
    for _ in range(5):
        expected = (X + total).sum(0)
        assert_close((step(X), total), (expected, expected))


def test_the_functions_keep_their_signatures_and_pickle():
    assert list(inspect.signature(td.sum).parameters) == ["input", "dim", "keepdim", "dtype"]
    for op in td.sum, td.tanh, td.arccos, td.zeros, td.Tensor.sum:
        assert op.__doc__ and pickle.loads(pickle.dumps(op)) is op
