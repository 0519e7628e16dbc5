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
from twins import batch, mlp, points, replays, settle, sgd, switched, training, twin, weights

import tinydnn
from tinydnn import _core
from tinydnn._compile import passes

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


def test_check_catches_a_wrong_kernel(monkeypatch):
    def swap_operands(graph):
        for call in graph:
            call.inputs.reverse()

    monkeypatch.setattr(passes, "optimize", swap_operands)
    step = tinydnn.compile(lambda a, b: a - b, check=True)
    with pytest.raises(RuntimeError, match="differs"):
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

    # A long sequence is fused only after five calls.
    assert replays(lambda: [step(*workload.inputs) for _ in range(7)]) >= 2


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


def fused_ops(call):
    with tinydnn.profiler.profile() as profile:
        call()
    return " ".join(row.fused for row in profile.key_averages())


@pytest.mark.parametrize("in_place", [False, True])
def test_a_module_with_backward_outside_is_fused_in_both_directions(in_place):
    eager = copy.deepcopy(model := mlp(tinydnn.nn.Softplus()))
    compiled = model.compile() or model if in_place else tinydnn.compile(model)
    steps = training(compiled, sgd(compiled)), training(eager, sgd(eager))
    for data in [batch() for _ in range(6)]:
        assert steps[0](*data).item() == pytest.approx(steps[1](*data).item(), rel=1e-5)
    ops = fused_ops(lambda: steps[0](*batch()))
    assert "matmul + softplus" in ops or "softplus + tanh" in ops
    assert "tanh_backward + softplus_backward" in ops
    assert list(compiled.state_dict()) == list(eager.state_dict())


def test_a_module_that_was_compiled_in_place_copies_and_pickles():
    (model := mlp()).compile()
    (x,) = points()
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        other[2].bias.data += 1
        assert tinydnn.allclose(other(x), model(x) + 1)


def test_shapes_that_take_turns_are_not_compiled_before_they_have_paid_for_it():
    step = tinydnn.compile(training(model := mlp(), sgd(model)))
    for _ in range(5):
        for size in range(1, 36):
            step(*batch(size))
    assert step._segments.programs() == 0


def test_the_least_recently_used_program_makes_room():
    step = tinydnn.compile(lambda x: x * 2)
    with switched(_core.set_impatient, True):
        for size in range(1, 69):
            for each in (size, size, size, 1):
                step(tinydnn.ones(each))
    kept = [replays(lambda n=n: step(tinydnn.ones(n))) for n in range(1, 69)]
    assert kept == [1] + [0] * 4 + [1] * 63


def test_memory_levels_off_over_many_calls_and_shapes():
    step = tinydnn.compile(training(model := mlp(), sgd(model)))

    def objects_after(sizes):
        for size in sizes:
            for _ in range(4):
                step(*batch(size))
        gc.collect()
        return sys.getallocatedblocks()

    with switched(_core.set_impatient, True):
        before = objects_after(range(1, 80))
        assert objects_after([*range(80, 300), *[45] * 1000]) - before < 4000
