"""What `capture` fixes, what it reads anew, and what it refuses."""

import dataclasses
import gc
import types
import weakref

import numpy as np
import pytest
from twins import REPLAYED, batch, mlp, points, replays, settle, sgd, training, twin, weights

import tinydnn as td

captured = twin(wrappers=(td.capture,))


def test_python_runs_only_in_the_first_two_calls_and_its_values_are_fixed():
    calls, scale = [], 2
    step = td.capture(lambda x: calls.append(1) or x * scale)
    assert [step(td.tensor(n)).item() for n in range(4)] == [0, 2, 4, 6]
    scale = 3
    assert step(td.tensor(5)).item() == 10 and len(calls) == 2


@captured
def test_numbers_among_the_arguments_select_the_recording(capture):
    step = capture(lambda x, scale: x * scale)
    for scale in (2, 3, 2):
        yield from settle(step, lambda scale=scale: (*points(), scale), 3)


@captured
def test_replaced_and_frozen_parameters_are_followed(capture):
    step = capture(training(model := mlp(), optimizer := sgd(model, momentum=0.5)))
    yield from settle(step)
    model[0].requires_grad_(False)
    yield from settle(step)
    model[2].weight.data = model[2].weight.data * 2
    yield from settle(step)
    held = optimizer.state_dict()  # which keeps the old state alive
    optimizer.load_state_dict(held)
    yield from settle(step)
    yield weights(model), optimizer.state_dict()


READS = [
    lambda x: x.sum().item(),
    lambda x: x + 1 if x.sum() > 0 else x,
    lambda x: x[x > 0],
    lambda x: print(x),
    lambda x: x.numpy(),
    lambda x: np.average(x),
]


@pytest.mark.parametrize("read", READS)
def test_reading_a_value_raises_at_the_line(read):
    with pytest.raises(RuntimeError, match=f"{__file__}:{read.__code__.co_firstlineno} .*reads"):
        td.capture(read)(*points())


def test_a_write_to_an_array_that_may_be_new_in_each_call_raises():
    step = td.capture(lambda x: td.from_numpy(np.zeros(1, np.float32)).add_(x))
    with pytest.raises(RuntimeError, match="made with from_numpy"):
        step(td.ones(1))


def test_a_parameter_that_leaves_the_optimizer_is_no_longer_updated():
    step = td.capture(training(model := mlp(), optimizer := sgd(model)))
    for _ in range(4):
        step(*batch())
    left = optimizer.param_groups[0]["params"].pop()
    before = left.tolist()
    for _ in range(4):
        step(*batch())
    assert left.tolist() == before


def test_a_scheduler_inside_raises():
    train = training(model := mlp(), optimizer := sgd(model))
    scheduler = td.optim.lr_scheduler.StepLR(optimizer, 100)
    with pytest.raises(RuntimeError, match="scheduler"):
        td.capture(lambda x, y: (train(x, y), scheduler.step()))(*batch())


def test_a_tensor_that_the_step_stores_raises_before_it_goes_stale():
    state = {"total": td.zeros(())}
    step = td.capture(lambda: state.update(total=state["total"] + 1))
    with pytest.raises(RuntimeError, match="stores or replaces"):
        for _ in range(9):
            step()
    assert state["total"].item() == 4


def test_a_tensor_that_is_replaced_before_every_call_raises():
    state = {}
    step = td.capture(lambda: state["x"] * 2)
    with pytest.raises(RuntimeError, match="never replays"):
        for n in range(40):
            state["x"] = td.tensor(n)
            assert step().item() == 2 * n


def test_an_argument_that_requires_grad_raises():
    with pytest.raises(RuntimeError, match="requires grad"):
        td.capture(td.sin)(td.ones(1, requires_grad=True))


def test_a_sparse_gradient_that_plain_sgd_consumed_is_none():
    step = td.capture(training(model := td.nn.Embedding(5, 3, sparse=True), sgd(model)))
    for _ in range(5):
        step(batch()[1], batch()[1])
    assert model.weight.grad is None


def test_shapes_past_the_limit_run_eagerly():
    step = td.capture(lambda x: x * 2)
    for size in range(1, 70):
        assert [step(td.ones(size)).sum().item() for _ in range(3)] == [2 * size] * 3
    assert [replays(lambda n=n: step(td.ones(n))) for n in (1, 64, 65)] == [1, 1, 0]


@captured
def test_it_nests_with_compile_either_way(capture):
    inner, outer = td.compile(mlp().requires_grad_(False)), capture(td.tanh)
    yield from settle(capture(lambda x: inner(x) + 1), points)
    yield from settle(td.compile(lambda x: outer(x * 2) + 1), points)


@captured
def test_swapped_weights_are_followed_while_the_old_ones_live(capture):
    model = mlp()
    step, kept = capture(td.no_grad()(model)), []
    for change in (
        lambda: setattr(model[0].weight, "data", td.randn(6, 4)),
        lambda: td.nn.utils.vector_to_parameters(td.randn(51), model.parameters()),
        lambda: model.load_state_dict(mlp().state_dict(), assign=True),
    ):
        yield from settle(step, points, 3)
        kept += model.state_dict(), list(model.parameters())
        change()
    yield from settle(step, points, 3)


@captured
def test_unfreezing_is_followed_without_an_optimizer(capture):
    model = mlp()
    step = capture(lambda x: model(x).sum().backward())
    for trains in (False, True) * 10:
        model[0].requires_grad_(trains)
        model.zero_grad()
        yield step(*points()), weights(model)
    yield REPLAYED


@pytest.mark.parametrize("stored", [lambda x, y: y, lambda x, y: y.detach(), lambda x, y: x])
def test_storing_a_result_or_an_argument_raises(stored):
    state, history = {}, []

    @td.capture
    def step(x):
        state["last"] = stored(x, y := x * 2)
        return y

    with pytest.raises(RuntimeError, match="stores or replaces"):
        for _ in range(9):
            history.append(step(*points()))


@dataclasses.dataclass(slots=True)
class Slotted:
    x: td.Tensor
    scale: float


@pytest.mark.parametrize("kind", [Slotted, types.SimpleNamespace])
@captured
def test_a_record_counts_by_what_it_holds(capture, kind):
    step, record = capture(lambda r: r.x * r.scale), kind(x=None, scale=1)
    for record.scale in (1, 2):
        for record.x in td.randn(4, 3):
            yield step(record)
        yield REPLAYED


def test_an_array_is_refused_and_other_objects_are_not_kept():
    with pytest.raises(RuntimeError, match="NumPy array"):
        td.capture(td.from_numpy)(td.ones(1).numpy())
    step, model = td.capture(lambda model: model(td.ones(4)).detach()), mlp()
    step(model)
    model = weakref.ref(model)
    gc.collect()
    assert model() is None
