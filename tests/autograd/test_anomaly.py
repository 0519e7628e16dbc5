"""Naming the op and the line that made a NaN."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from twins import batch, mlp, sgd, training

import tinydnn as td
from tinydnn import autograd
from tinydnn.nn import functional as F


class Log(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        with np.errstate(invalid="ignore"):
            return td.from_numpy(np.log(x.numpy()))


def blamed(function, *arguments):
    with pytest.raises(RuntimeError, match="detect_anomaly") as caught, autograd.detect_anomaly():
        function(*arguments)
    assert not td.is_anomaly_enabled()
    return str(caught.value)


@pytest.mark.parametrize("size", [3, 300_000])
@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16, td.float64], ids=str)
def test_forward_names_the_first_op_and_its_line(size, dtype):
    def model(x):
        y = x - 2
        y = y.log()
        return y.sqrt()

    line = model.__code__.co_firstlineno + 2
    message = blamed(model, td.ones(size, dtype=dtype))
    assert f"log at {__file__}:{line} (`y = y.log()`) made a nan" in message


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("normalize", lambda x: F.normalize(x * math.inf, dim=0)),
        ("div_", lambda x: (0 * x).div_(0)),
        ("linear", lambda x: F.linear(x * math.inf, td.zeros(2, 3))),
        ("mean", lambda x: x[x > 5].mean()),
        ("Log", lambda x: Log.apply(-x)),
        ("softmax", lambda x: td.nn.Softmax(0)(x * math.inf)),
    ],
)
def test_the_name_is_that_of_the_op_that_was_called(name, op):
    assert f": {name} at {__file__}" in blamed(op, td.ones(3))


def test_backward_names_the_line_of_the_forward_op():
    def model(x):
        y = (x * 0).sqrt()
        (y * 0).sum().backward()

    message = blamed(model, td.ones(3, requires_grad=True))
    assert "SqrtBackward returned nan values" in message
    assert f"sqrt at {__file__}:{model.__code__.co_firstlineno + 1}" in message


def test_a_custom_function_and_a_sparse_gradient_are_checked():
    class Wrong(autograd.Function):
        forward = staticmethod(lambda ctx, x: x + 1)
        backward = staticmethod(lambda ctx, grad: (-grad).log())

    table = td.nn.Embedding(3, 2, sparse=True)
    assert "WrongBackward" in blamed(lambda: Wrong.apply(table.weight).sum().backward())
    nan = td.full((2,), math.nan)
    assert "EmbeddingBackward" in blamed(lambda: table(td.tensor(0)).backward(nan))


def test_an_optimizer_is_checked():
    weight = td.ones(2, requires_grad=True)
    weight.grad = td.zeros(2)
    assert "Adam at" in blamed(lambda: td.optim.Adam([weight], eps=0).step())


def test_a_nan_in_the_data_is_traced_to_where_it_went_in():
    model, (x, y) = mlp(), batch()
    x[0, 0] = math.nan
    message = blamed(lambda: (x.isnan(), training(model, sgd(model))(x, y)))
    assert "no op made had already gone into linear at" in message


def test_a_nan_that_is_given_and_then_replaced_is_no_anomaly():
    with autograd.detect_anomaly():
        x = td.full((3,), math.nan)
        x[[0]] = 2
        assert x.nan_to_num().sum().item() == 2


def test_a_compiled_step_runs_eagerly_under_it_and_is_replayed_after():
    step = td.compile(lambda x: x.log() * 2, fullgraph=True)
    for _ in range(5):
        step(td.ones(3))
    for _ in range(5):
        assert "log at" in blamed(step, -td.ones(3))
    with td.profiler.profile() as profile:
        assert step(-td.ones(3)).isnan().all()
    assert "replay" in [row.key for row in profile.key_averages()]


def test_it_changes_no_result():
    def trained():
        td.manual_seed(0)
        model = mlp(td.nn.Dropout(), td.nn.BatchNorm1d(6))
        step = training(model, td.optim.Adam(model.parameters()))
        return [step(*batch()).item() for _ in range(3)]

    assert autograd.detect_anomaly()(trained)() == trained()


def test_the_switch_holds_for_every_thread_until_it_is_turned_off():
    autograd.set_detect_anomaly(True)
    try:
        for _ in range(2):
            with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="sqrt at"):
                pool.submit(lambda: td.tensor(-1.0).sqrt()).result()
        with autograd.set_detect_anomaly(False):
            assert td.tensor(-1.0).sqrt().isnan()
        assert td.is_anomaly_enabled()
    finally:
        autograd.set_detect_anomaly(False)


def test_blocks_that_overlap_as_threads_do_leave_it_on_until_the_last_ends():
    first, second = autograd.detect_anomaly(), autograd.detect_anomaly()
    first.__enter__(), second.__enter__(), first.__exit__()
    during = td.is_anomaly_enabled()
    second.__exit__()
    assert (during, td.is_anomaly_enabled()) == (True, False)


def test_gradients_that_cancel_to_nan_are_named_and_a_failed_comparison_is_no_anomaly():
    x = td.zeros(1, requires_grad=True)
    assert "adding up gradients at" in blamed(lambda: (x.sqrt() - x.sqrt()).backward())
    with autograd.detect_anomaly(), pytest.raises(AssertionError):
        td.testing.assert_close(td.tensor([1.0, 0]), td.tensor([2.0, 0]))


def test_a_convolutions_result_can_be_viewed_flat():
    x, weight = td.ones(2, 2, 3, 3), td.ones(4, 2, 2, 2)
    with autograd.detect_anomaly():
        flat = F.conv2d(x, weight).view(2, -1) + 1
    assert flat.tolist() == [[9] * 16] * 2
