"""Steps that cannot be replayed: they warn once, at the line, and stay right."""

import itertools
import random
import types

import numpy as np
import pytest
from twins import batch, mlp, points, settle, training, twin

import tinydnn


def read_once(state):
    before = state.n
    state.n = before + 1
    return before > 9


def counted(state):
    state.n += 1
    return state.n > 9


def aliased(state):
    state.log.append(1)
    return len(state.same_log) > 9


def popped(state):
    return state.flags.pop()


def keyed(state):
    counts = state.counts
    counts["n"] += 1
    return counts["n"] > 9


@pytest.mark.parametrize("late", [read_once, counted, aliased, popped, keyed])
def test_state_that_a_step_changes_and_depends_on_makes_it_eager(late):
    state = types.SimpleNamespace(n=0, log=[], flags=[True] * 5 + [False] * 9, counts={"n": 0})
    state.same_log = state.log
    step = tinydnn.compile(lambda x: x + 1 if late(state) else x - 1)
    with pytest.warns(UserWarning, match="on which it also depends") as caught:
        results = [step(tinydnn.zeros(())).item() for _ in range(14)]
    assert len(caught) == 1 and caught[0].filename == __file__
    assert results[:9] == [-1] * 9 and results[10:] == [1] * 4


def draws():
    generator, own, rand = np.random.default_rng(0), random.Random(0), np.random.rand
    counter, flags = itertools.count(), (n > 9 for n in range(99))
    return [
        lambda: random.random() < 0.15,  # here
        lambda: own.random() < 0.15,  # here
        lambda: np.random.rand() < 0.15,  # here
        lambda: rand() < 0.15,  # here
        lambda: generator.random() < 0.15,  # here
        lambda: next(counter) > 9,  # here
        lambda: next(flags),  # here
    ]


@pytest.mark.parametrize("number", range(len(draws())))
@twin(warns="draws from")
def test_a_rare_draw_is_not_mistaken_for_a_constant(compile, number):
    rare = draws()[number]
    step = compile(lambda x: x + 1 if rare() else x)
    for _ in range(40):
        yield step(*points())


@twin
def test_random_numbers_drawn_outside_do_not_disturb_it(compile):
    generator, noisy = np.random.default_rng(0), False
    step = compile(lambda x: x * generator.random() if noisy else x * 2)
    yield from settle(step, lambda: [tinydnn.tensor(generator.random(3))])


READS = [
    lambda x: x * x.sum().item(),  # here
    lambda x: x + 1 if x.sum() > 0 else x,  # here
    lambda x: print(x),  # here
    lambda x: x[x > 0],  # here
    lambda x: x.tolist(),  # here
    lambda x: tinydnn.from_numpy(x.numpy() * 2),  # here
    lambda x: f"{x.sum():.2f}",  # here
    lambda x: x.nonzero(),  # here
]


@pytest.mark.parametrize("read", READS)
@twin(warns="reads a tensor's values")
def test_reading_values_warns_once_at_the_line(compile, read):
    step = compile(read)
    for size in (8, 8, 8, 8, 8, 5, 5):
        yield step(batch(size)[0])


@pytest.mark.parametrize("read", READS)
def test_fullgraph_raises_instead(read):
    with pytest.raises(RuntimeError, match=f"{__file__}:{read.__code__.co_firstlineno}"):
        tinydnn.compile(read, fullgraph=True)(*points())


@twin(warns="reads a tensor's values")
def test_only_the_calls_that_read_values_stay_eager(compile):
    step = compile(lambda x: x.sum().item() if verbose else x.sum())  # here
    for verbose in (False, True, False):
        yield from itertools.islice(settle(step, points), 8 - verbose)


@twin(warns="growing list")
def test_tensors_appended_to_a_list_are_all_there(compile):
    kept = []
    step = compile(lambda x: kept.append(x * 2))  # here
    for _ in range(10):
        yield step(*points()), kept


@twin(warns="that it is given")
def test_a_change_to_an_argument_list_always_happens(compile):
    step = compile(lambda pair: pair.reverse() or pair[0] * 2)  # here
    pair = [*points(), *points()]
    for _ in range(8):
        yield step(pair), pair


@twin(warns="keeps changing")
def test_a_number_that_keeps_changing_is_named(compile):
    step = compile(lambda x: x * temperature)  # here
    for temperature in range(60):  # noqa: B007
        yield step(*points())


@twin(warns="an attribute added")
def test_an_attribute_of_an_argument_is_not_frozen(compile):
    step = compile(lambda x: x * x.scale)  # here
    for call in range(8):
        (x,) = points()
        x.scale = call // 6
        yield step(x)


@twin(warns="optimizer's setting")
def test_a_rate_in_a_tensor_may_decay_inside(compile):
    rate, model = tinydnn.tensor(0.5), mlp()
    train = training(model, tinydnn.optim.SGD(model.parameters(), lr=rate))
    step = compile(lambda x, y: (rate.mul_(0.8), train(x, y)))  # here
    for _ in range(8):
        yield step(*batch())


def test_a_learning_rate_that_the_step_takes_from_an_argument_never_lags():
    weight = tinydnn.zeros(1, requires_grad=True)
    optimizer = tinydnn.optim.SGD([weight])

    @tinydnn.compile
    def step(rate):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        (-weight).backward()
        optimizer.step()

    with pytest.warns(UserWarning, match="an optimizer's setting"):
        for rate in range(10):
            step(tinydnn.tensor(float(rate)))
    assert weight.item() == 45


def test_the_count_beside_a_running_total_is_not_frozen():
    meter = types.SimpleNamespace(correct=tinydnn.zeros(()), seen=0)

    @tinydnn.compile
    def step(x):
        meter.correct += (x > 0).sum()
        meter.seen += len(x)

    with pytest.warns(UserWarning, match="counts in meter.seen"):
        for _ in range(20):
            step(tinydnn.ones(4))
    assert meter.correct.item() == meter.seen == 80


def test_arguments_that_always_overlap_are_reported():
    step, x = tinydnn.compile(lambda a, b: a.add_(b)), tinydnn.ones(3)
    with pytest.warns(UserWarning, match="memory that two of its tensors share"):
        for _ in range(20):
            step(x[1:], x[:2])
