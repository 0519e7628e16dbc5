"""Steps that count, draw, read values or change Python's state: all of that happens every time."""

import itertools
import random
import types

import numpy as np
import pytest
from twins import REPLAYED, batch, mlp, points, settle, training, twin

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
def test_a_step_may_depend_on_state_that_it_changes(late):
    state = types.SimpleNamespace(n=0, log=[], flags=[True] * 5 + [False] * 9, counts={"n": 0})
    state.same_log = state.log
    step = tinydnn.compile(lambda x: x + 1 if late(state) else x - 1)
    results = [step(tinydnn.zeros(())).item() for _ in range(14)]
    assert results[:9] == [-1] * 9 and results[10:] == [1] * 4


def draws():
    generator, own, rand = np.random.default_rng(0), random.Random(0), np.random.rand
    counter, flags = itertools.count(), (n > 9 for n in range(99))
    return [
        lambda: random.random() < 0.15,
        lambda: own.random() < 0.15,
        lambda: np.random.rand() < 0.15,
        lambda: rand() < 0.15,
        lambda: generator.random() < 0.15,
        lambda: next(counter) > 9,
        lambda: next(flags),
    ]


@pytest.mark.parametrize("number", range(len(draws())))
@twin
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
    lambda x: x * x.sum().item(),
    lambda x: x + 1 if x.sum() > 0 else x,
    lambda x: print(x),
    lambda x: x[x > 0],
    lambda x: x.tolist(),
    lambda x: tinydnn.from_numpy(x.numpy() * 2),
    lambda x: f"{x.sum():.2f}",
    lambda x: x.nonzero(),
]


@pytest.mark.parametrize("read", READS)
@twin
def test_a_step_may_read_values(compile, read):
    step = compile(read)
    for size in (8, 8, 8, 8, 8, 5, 5):
        yield step(batch(size)[0])


@pytest.mark.parametrize("read", READS)
def test_fullgraph_raises_at_the_line_that_reads(read):
    with pytest.raises(RuntimeError, match=f"{__file__}:{read.__code__.co_firstlineno}"):
        tinydnn.compile(lambda x: read(x * 2), fullgraph=True)(*points())


@twin
def test_a_step_that_reads_a_value_is_still_fused(compile):
    step = compile(lambda x: round((x * 2).sum().item(), 3) if verbose else (x * 2).sum())
    for verbose in (False, True, False):  # noqa: B007
        yield from settle(step, points)


@twin
def test_tensors_appended_to_a_list_are_all_there(compile):
    kept = []
    step = compile(lambda x: kept.append(x * 2))
    for _ in range(10):
        yield step(*points()), kept


@twin
def test_a_change_to_an_argument_list_always_happens(compile):
    step = compile(lambda pair: pair.reverse() or pair[0] * 2)
    pair = [*points(), *points()]
    for _ in range(8):
        yield step(pair), pair


@twin
def test_a_number_that_keeps_changing_needs_no_new_program(compile):
    step = compile(lambda x: x * temperature)
    for temperature in range(60):  # noqa: B007
        yield step(*points())
    yield REPLAYED


@twin
def test_an_attribute_of_an_argument_is_not_frozen(compile):
    step = compile(lambda x: x * x.scale)
    for call in range(8):
        (x,) = points()
        x.scale = call // 6
        yield step(x)


@twin
def test_a_rate_in_a_tensor_may_decay_inside(compile):
    rate, model = tinydnn.tensor(0.5), mlp()
    train = training(model, tinydnn.optim.SGD(model.parameters(), lr=rate))
    step = compile(lambda x, y: (rate.mul_(0.8), train(x, y)))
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

    for rate in range(10):
        step(tinydnn.tensor(float(rate)))
    assert weight.item() == 45


def test_the_count_beside_a_running_total_is_not_frozen():
    meter = types.SimpleNamespace(correct=tinydnn.zeros(()), seen=0)

    @tinydnn.compile
    def step(x):
        meter.correct += (x > 0).sum()
        meter.seen += len(x)

    for _ in range(20):
        step(tinydnn.ones(4))
    assert meter.correct.item() == meter.seen == 80


@twin
def test_arguments_may_always_overlap(compile):
    step, x = compile(lambda a, b: a.add_(b).mul_(0.5)), tinydnn.arange(3.0)
    yield from settle(step, lambda: (x[1:], x[:2]))


@twin
def test_a_list_of_losses_may_be_cleared_after_a_short_last_batch(compile):
    train, losses = training(model := mlp(), tinydnn.optim.SGD(model.parameters(), 0.1)), []
    step = compile(lambda x, y: losses.append(train(x, y).detach()))
    for _ in range(6):
        for size in (8, 8, 8, 3):
            step(*batch(size))
        yield tinydnn.stack(losses)
        losses.clear()
    yield REPLAYED


@twin
def test_a_step_may_pack_sequences(compile):
    optimizer = tinydnn.optim.SGD((rnn := tinydnn.nn.GRU(4, 3)).parameters(), 0.1)

    @compile
    def step(x, lengths):
        optimizer.zero_grad()
        packed = tinydnn.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        (loss := rnn(packed)[1].square().sum()).backward()
        optimizer.step()
        return loss

    for _ in range(4):
        for lengths in ([5, 2, 4], [1, 5, 5]):
            yield step(tinydnn.randn(5, 3, 4), tinydnn.tensor(lengths))
    yield REPLAYED
