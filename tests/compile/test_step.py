"""The compiled function itself: modules, threads, check=True, and its bounds."""

import copy
import gc
import pickle
import runpy
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from twins import batch, mlp, points, settle, sgd, training, twin, weights

import tinydnn
from tinydnn import _core
from tinydnn._compile import passes
from tinydnn._compile.step import MOST_PROGRAMS

WORKLOADS = {
    "tiny_mlp": {},
    "mlp": {"batch": 4, "width": 16},
    "cnn": {"batch": 2, "width": 4},
    "gpt": {"batch": 1, "width": 16},
    "skipgram": {"batch": 8, "width": 4},
    "hardswish_detector": {"width": 4},
    "dual_path": {"width": 8},
    "softplus_tanh_neck": {"width": 8},
}


@tinydnn.compile
def doubled(x):
    """Twice x."""
    return x * 2


def replays(call):
    _core.set_profiling(True)
    try:
        call()
    finally:
        _core.set_profiling(False)
    return sum(event.name == "replay" for event in _core.take_events())


def test_a_compiled_function_keeps_its_name_and_pickles():
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice x.")
    assert pickle.loads(pickle.dumps(doubled)) is doubled


@twin
def test_a_compiled_module_is_still_the_module(compile):
    model = compile(original := mlp(tinydnn.nn.Dropout()))
    with tinydnn.no_grad():
        yield from settle(model, points)
        yield model.eval().training, original.training, len(model), model.state_dict()
        yield from settle(model, points)
        for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
            other.load_state_dict(mlp(tinydnn.nn.Dropout()).state_dict())
            yield from settle(other, points)
            yield from settle(model, points, 1)


def test_backward_outside_runs_eagerly_with_a_hint_and_inference_still_replays():
    eager = copy.deepcopy(model := mlp())
    compiled = tinydnn.compile(model)
    steps = training(compiled, sgd(compiled)), training(eager, sgd(eager))
    with pytest.warns(UserWarning, match="compile the whole step") as caught:
        for data in [batch() for _ in range(6)]:
            assert steps[0](*data).item() == steps[1](*data).item()
    assert len(caught) == 1
    with tinydnn.no_grad():
        assert replays(lambda: [compiled(*points()) for _ in range(6)]) >= 3


def test_threads_that_share_a_function_each_get_their_own_result():
    model = mlp().requires_grad_(False)
    step, inputs = tinydnn.compile(model), [tinydnn.randn(512, 4) for _ in range(4)]

    def agrees(x):
        return all(tinydnn.allclose(step(x), model(x), atol=1e-5) for _ in range(60))

    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(agrees, inputs))
    finally:
        sys.setswitchinterval(before)
    assert replays(lambda: [step(inputs[0]) for _ in range(4)])


@twin
def test_checking_changes_no_result(compile):
    model = mlp(tinydnn.nn.BatchNorm1d(6), tinydnn.nn.Dropout())
    yield from settle(compile(training(model, sgd(model, momentum=0.9)), check=True))
    yield weights(model)


def test_check_catches_state_that_is_not_guarded(tmp_path):
    (file := tmp_path / "scale").write_text("2")
    name = str(file)
    step = tinydnn.compile(lambda x: x * int(Path(name).read_text()), check=True)
    assert replays(lambda: [step(*points()) for _ in range(6)])
    file.write_text("3")
    with pytest.raises(RuntimeError, match="stale"):
        step(*points())


def test_check_catches_a_wrong_kernel(monkeypatch):
    def swap_operands(graph):
        for call in graph:
            call.inputs.reverse()

    monkeypatch.setattr(passes, "optimize", swap_operands)
    step = tinydnn.compile(lambda a, b: a - b, check=True)
    with pytest.raises(RuntimeError, match="differs from eager's"):
        for _ in range(4):
            step(*points(), *points())


@pytest.mark.parametrize("name", WORKLOADS)
def test_check_raises_no_false_alarm(name):
    module = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "workloads.py"))
    workload = module[name](tinydnn, **WORKLOADS[name])
    optimizer = workload.optimizer and workload.optimizer()

    @tinydnn.compile(check=True, fullgraph=True)
    def step(*inputs):
        if not optimizer:
            return tinydnn.no_grad()(workload.forward)(*inputs)
        optimizer.zero_grad()
        (loss := workload.forward(*inputs)).backward()
        optimizer.step()
        return loss

    assert replays(lambda: [step(*workload.inputs) for _ in range(5)]) == 2


def test_the_least_recently_used_program_makes_room():
    step = tinydnn.compile(lambda x: x * 2)
    for size in range(1, MOST_PROGRAMS + 5):
        for each in (size, size, size, 1):
            step(tinydnn.ones(each))
    kept = [replays(lambda n=n: step(tinydnn.ones(n))) for n in range(1, MOST_PROGRAMS + 5)]
    assert kept == [1] + [0] * 4 + [1] * (MOST_PROGRAMS - 1)


def test_memory_levels_off_over_many_calls_and_shapes(monkeypatch):
    monkeypatch.setattr("tinydnn._compile.step._MOST_WAITING", 2)  # so that it soon fills
    step = tinydnn.compile(training(model := mlp(), sgd(model)))

    def objects_after(sizes):
        for size in sizes:
            for _ in range(4):
                step(*batch(size))
        gc.collect()
        return sys.getallocatedblocks()

    with pytest.warns(UserWarning, match="its arguments keep changing"):
        before = objects_after(range(1, 80))
    assert objects_after([*range(80, 300), *[45] * 1000]) - before < 2000


def test_it_keeps_no_argument_or_result_alive_and_is_itself_freed():
    step = tinydnn.compile(training(model := mlp(), sgd(model)))
    for _ in range(5):
        x, y = batch()
        memories = [_core.Memory(tensor._array) for tensor in (x, y, step(x, y))]
        del x, y
        assert not any(memory.is_alive() for memory in memories)
    weight = weakref.ref(model[0].weight)
    del step, model
    gc.collect()
    assert weight() is None
