"""Kernels that wait: whoever looks at a tensor, in whatever way, sees its values."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from twins import batch, mlp, points, replays, settle, sgd, training, triplet, twin, weights

import tinydnn as td
from tinydnn.nn import functional as F


def on_a_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def in_a_child(x):
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: theirs.send(x.tolist()))
    child.start()
    child.join()
    return td.tensor(ours.recv())


READERS = {
    "numpy": lambda x: td.tensor(x.numpy()),
    "dlpack": lambda x: td.tensor(np.from_dlpack(x)),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "another thread's read": lambda x: td.tensor(on_a_thread(x.tolist)),
    "another thread's op": lambda x: on_a_thread(td.sin, x),
    "another thread's write": lambda x: (y := x + 1, on_a_thread(x.zero_), y + x)[2],
    "another thread's compiled call": lambda x: on_a_thread(td.compile(td.sin), x),
    "fork": in_a_child,
}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("name", READERS)
@twin
def test_a_waiting_tensor_may_be_handed_to_anyone(compile, name):
    yield from settle(compile(lambda x: READERS[name]((x * 2).tanh()) + 1), points, 4)


@pytest.mark.parametrize("size", [4, 100_000])
@twin
def test_numpy_may_write_what_a_waiting_kernel_reads_and_read_what_it_writes(compile, size):
    shared = np.zeros(size, np.float32)

    @compile
    def step():
        x = td.from_numpy(shared)
        before = (x * 2).sum()
        shared[:] += 1
        after = (x * 2).sum()
        x.add_(1)
        return before, after, float(shared[0])

    for _ in range(5):
        yield step()


@twin
def test_a_forward_pass_that_still_waits_is_not_changed_by_a_later_write(compile):
    model = compile(original := mlp())
    for _ in range(6):
        scores = model(x := points()[0])
        x.zero_(), original[0].weight.data.mul_(0.5)
        yield scores


def test_a_known_index_raises_at_its_own_line():
    reached = []
    step = td.compile(lambda i: (F.embedding(i, td.ones(3, 2) * 2), reached.append(1)))
    with pytest.raises(IndexError, match=r"embedding.*5"):
        step(td.tensor([5]))
    assert not reached


@pytest.mark.parametrize("calls", [0, 6])
def test_an_error_at_a_flush_leaves_no_tensor_with_garbage(calls):
    kept, total = {}, td.zeros(2)

    @td.compile
    def step(x):
        kept["before"] = x * 2
        kept["failed"] = F.embedding((x * 1).long(), td.ones(3, 2))
        kept["after"] = kept["failed"] + 1
        total.add_(kept["after"][0])

    for _ in range(calls):
        step(td.ones(1))
    with pytest.raises(IndexError, match=r"embedding.*5"):
        step(td.full((1,), 5.0))
    assert kept["before"].item() == 10 and total.tolist() == [2 * calls] * 2
    for use in (kept["failed"].tolist, kept["after"].sum):
        with pytest.raises(RuntimeError, match=r"has no values.*embedding"):
            use()


@twin
def test_a_step_of_more_kernels_than_the_queue_holds(compile):
    @compile
    def step(x):
        for _ in range(2500):
            x = x.sin() + 0.1
        return x

    yield step(*points())


@triplet
def test_a_step_trains_under_anomaly_detection_and_after_it(compile):
    step = compile(training(model := mlp(), sgd(model)))
    yield from settle(step)
    with td.autograd.detect_anomaly():
        yield step(*batch())
    yield from settle(step)
    yield weights(model)


@pytest.mark.parametrize("wrap", [td.compile, td.capture, lambda step: step])
def test_anomaly_detection_names_the_op_after_many_replays(wrap):
    weight = td.ones(2, requires_grad=True)
    step = wrap(lambda x: (weight * x).sqrt().std().backward())
    for _ in range(6):
        step(td.tensor([1.0, 2.0]))
    with td.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="sqrt"):
        step(td.tensor([-1.0, 2.0]))


@pytest.mark.parametrize("kind", [td.optim.Adam, td.optim.RMSprop])
@twin
def test_an_error_in_the_first_step_leaves_the_optimizer_usable(compile, kind):
    optimizer = kind((table := td.nn.Embedding(3, 2)).parameters())

    @compile
    def step(x):
        optimizer.zero_grad()
        table((x * 1).long()).sum().backward()
        optimizer.step()

    with pytest.raises(IndexError):
        step(td.tensor([9.0]))
    yield from settle(step, lambda: (td.ones(1),))
    yield table.weight


@twin
def test_a_long_loop_in_place_shares_a_few_programs(compile):
    x, v = td.randn(2, 16)

    @compile
    def leapfrog():
        for _ in range(320):
            v.add_(x.sin(), alpha=-0.001), x.add_(v, alpha=0.001)
        return x, v

    yield from settle(leapfrog, tuple, 3)
    assert not hasattr(leapfrog, "_segments") or replays(leapfrog) >= 10


@twin
def test_a_layer_that_runs_many_times_follows_its_weight(compile):
    layer, other = td.nn.Conv2d(16, 16, 1), td.nn.Conv2d(16, 16, 1)
    step = compile(td.no_grad()(lambda x: layer(other(layer(layer(x))))))
    for _ in range(2):
        yield from settle(step, lambda: (td.randn(2, 16, 9, 9),))
        layer.weight.data.mul_(2)
