"""Repeated ops and gradient rules skip their Python, and nothing else about them changes."""

import copy
import inspect
import pickle
import runpy
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from twins import batch, mlp, switched

import tinydnn as td
from tinydnn import _core, nn, optim
from tinydnn.nn import functional as F

pytestmark = pytest.mark.usefixtures("deferring")
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
LOOPS = "tabular resnet lstm cell_by_cell pinn dqn dcgan encoder recommender by_hand"


@pytest.fixture
def deferring():
    with switched(_core.set_deferring, True):
        _core.clear_recordings()
        yield


def python_calls(function):
    """The names of the library's Python functions that run."""
    names, package = [], str(Path(td.__file__).parent)

    def watch(frame, event, argument):
        if event == "call" and frame.f_code.co_filename.startswith(package):
            names.append(frame.f_code.co_name)

    sys.setprofile(watch)
    try:
        function()
    finally:
        sys.setprofile(None)
    return names


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: mlp(nn.BatchNorm1d(6), nn.Dropout(), nn.ReLU(inplace=True)), (8, 4)),
        (lambda: nn.Sequential(nn.Conv2d(3, 8, 3), nn.GELU(), nn.MaxPool2d(2)), (2, 3, 8, 8)),
        (lambda: nn.TransformerEncoderLayer(8, 2, 16), (5, 2, 8)),
        (lambda: nn.GRUCell(4, 5), (3, 4)),
    ],
)
def test_a_repeated_backward_runs_no_rule_in_python(make, shape):
    model = make()
    for _ in range(5):
        names = python_calls(model(td.randn(shape)).std().backward)
    assert set(names) <= {"backward", "_roots"}


@pytest.mark.parametrize(
    "kind", [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop, optim.Adagrad, optim.Adadelta]
)
def test_the_python_in_a_step_does_not_grow_with_the_parameters(kind):
    def calls(count):
        params = [nn.Parameter(td.ones(3)) for _ in range(count)]
        optimizer = kind(params)
        sum(params).sum().backward()
        return [len(python_calls(optimizer.step)) for _ in range(3)][-1]

    assert calls(40) == calls(1)


@pytest.mark.parametrize("name", LOOPS.split())
def test_the_switch_changes_no_bit_of_a_training_loop(name, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    build = runpy.run_path(str(BENCHMARKS / "training_loops.py"))[name]

    def losses():
        td.manual_seed(0)
        iteration = build(td, batch=6, width=8)
        return [iteration() for _ in range(6)]

    with switched(_core.set_deferring, False):
        expected = losses()
    assert not _core.cached_recordings()
    assert losses() == expected and _core.cached_recordings()


@pytest.mark.parametrize(("value", "on"), [("0", False), ("1", True)])
def test_the_variable_sets_the_switch(python, value, on):
    code = """
import tinydnn as td
step = td.compile(lambda x: (x * 2).std())
for _ in range(9):
    step(td.ones(3))
print(td._core.cached_recordings() > 0, step._segments.programs() > 0)
"""
    assert python(code, TINYDNN_DEFER=value).split() == [str(on)] * 2


def test_a_warning_comes_every_time_at_the_users_line():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(6):
            F.mse_loss(td.ones(3, 1), td.ones(3))
    assert [each.filename for each in caught] == [__file__] * 6


def test_a_replayed_op_still_checks_values_and_versions():
    table = td.randn(3, 2, requires_grad=True)
    for _ in range(5):
        F.layer_norm(rows := F.embedding(td.tensor([2]), table), (2,)).sum().backward()
    with pytest.raises(IndexError, match=r"embedding.*7"):
        F.embedding(td.tensor([7]), table)
    result = F.layer_norm(rows := F.embedding(td.tensor([2]), table), (2,))
    rows.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        result.sum().backward()


def test_hooks_and_custom_functions_run_every_time():
    seen = []

    class Twice(td.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: seen.append("rule") or grad * 2)

    x = td.ones(3, requires_grad=True)
    x.register_hook(lambda grad: seen.append("hook"))
    for _ in range(6):
        Twice.apply(x).sum().backward()
    assert seen == ["rule", "hook"] * 6 and x.grad.tolist() == [12] * 3


def test_results_are_new_tensors_and_arguments_may_alias():
    made = [td.zeros(2) for _ in range(6)]
    assert [each.add_(1).tolist() for each in made] == [[1, 1]] * 6
    x = td.arange(4.0)
    for a, b in [(x[:2], x[2:])] * 5 + [(x[1:3], x[2:]), (x[:2], x[:2]), (x[2:], x[:2])]:
        assert F.l1_loss(a, b).item() == abs(a[0].item() - b[0].item())


def test_dropout_follows_the_seed_and_a_users_generator():
    def masks():
        td.manual_seed(1)
        own = td.Generator().manual_seed(2)
        return [(F.dropout(td.ones(9)) + td.rand(9, generator=own)).tolist() for _ in range(6)]

    with switched(_core.set_deferring, False):
        expected = masks()
    assert masks() == masks() == expected


def test_threads_may_replay_one_recording_together():
    model, (x, y) = mlp(), batch(40_000)  # long enough that its kernels release the GIL

    def gradient(_=None):
        return td.autograd.grad(F.cross_entropy(model(x), y), model[0].weight)[0].tolist()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(gradient, range(18))) == [gradient()] * 18


def test_the_cache_is_bounded_and_holds_no_tensor():
    x = td.randn(3, requires_grad=True)
    for number in range(6000):
        for _ in range(12):
            x.clamp(min=number)
    assert 0 < _core.cached_recordings() <= 4096
    memory = _core.Memory(x._array)
    del x
    assert not memory.is_alive()


def test_a_replayed_op_is_like_a_function():
    assert pickle.loads(pickle.dumps(F.linear)) is copy.deepcopy(F.linear) is F.linear
    assert F.linear.__name__ == "linear" and "bias" in F.linear.__doc__
    assert inspect.isfunction(F.dropout) and weakref.ref(F.dropout)() is F.dropout
    assert inspect.getfullargspec(F.dropout).defaults == (0.5, True, False)
    assert td.ones(2).sum.__self__.shape == (2,)
