"""Tensors that processes share, and `tinydnn.multiprocessing`."""

import copy
import os
import pickle
import subprocess
import sys
import threading
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import tinydnn as td
from tinydnn import nn


def in_a_child(work):
    if (child := os.fork()) == 0:
        try:
            with td.no_grad():
                work()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.fixture
def script(tmp_path):
    def run(source, *arguments):
        (tmp_path / "script.py").write_text(source)
        command = [sys.executable, "-m", "tinydnn", tmp_path / "script.py", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_views_made_before_move_with_the_storage():
    x = td.zeros(3, 4)
    row, data, private = x[1], x.data, x.clone()
    assert row.share_memory_() is row.share_memory_() is row
    assert [each.is_shared() for each in (x, data, x.T, private, x + 1)] == [1, 1, 1, 0, 0]
    in_a_child(lambda: (x.add_(1), private.add_(1)))
    assert (row.sum(), data.sum(), private.sum()) == (4, 12, 0)
    assert not copy.deepcopy(x).is_shared()
    assert not pickle.loads(pickle.dumps(x)).is_shared()


def test_a_reordered_storage_keeps_its_values():
    with td.no_grad():
        y = nn.Conv2d(3, 16, 1)(td.randn(2, 3, 5, 5))
    view, expected = y[:, 3], y.clone()
    y.share_memory_()
    in_a_child(lambda: y.view(-1).mul_(2))
    assert td.equal(y, 2 * expected)
    assert td.equal(view, 2 * expected[:, 3])


def test_numpy_arrays_keep_the_memory_that_they_had():
    source, own = np.ones(100_000, np.float32), td.ones(100_000)
    borrowed, lent = td.from_numpy(source), own.numpy()
    borrowed.share_memory_().zero_(), own.share_memory_().zero_()
    td.full((100_000,), 7.0)  # it would take over memory that had been freed
    assert (source.mean(), lent.mean(), own.numpy().mean()) == (1, 1, 0)


def test_a_saved_value_survives_the_move():
    x = td.tensor([3.0], requires_grad=True)
    y = (x * x).sum()
    x.share_memory_()
    y.backward()
    assert x.grad == 6


@pytest.mark.parametrize("mode", [lambda f: f, td.compile, td.capture], ids=["eager", "c", "cap"])
@pytest.mark.parametrize("width", [8, 160])
def test_nothing_keeps_weights_that_another_process_has_changed(mode, width):
    layers = nn.Conv2d(width, width, 3), nn.BatchNorm2d(width), nn.Flatten(), nn.Linear(width, 130)
    model, x = nn.Sequential(*layers).eval(), td.randn(2, width, 3, 3)
    run = mode(lambda x: model(x))
    with td.no_grad():
        for turn in range(9):
            if turn == 5:
                assert model.share_memory() is model
            if turn >= 5:
                before = model(x)
                in_a_child(lambda: [each.mul_(2) for each in model.state_dict().values()])
                assert not td.allclose(model(x), before)
            expected = copy.deepcopy(model)(x)
            td.testing.assert_close(run(x), expected, rtol=1e-3, atol=1e-4 * 8 ** max(turn - 4, 0))


def test_a_result_that_waits_in_the_queue_is_computed_first():
    shared = td.compile(lambda x: (x + 1).share_memory_().mul_(2))
    assert [shared(td.ones(2)).tolist() for _ in range(4)] == [[4, 4]] * 4


def test_no_write_is_lost_when_another_thread_moves_the_tensor():
    for _ in range(5):
        x, count = td.zeros(1 << 20), 0
        mover = threading.Thread(target=x.share_memory_)
        mover.start()
        while count < 20:
            x.add_(1)
            count += 1
        mover.join()
        assert (x.min(), x.max()) == (count, count)


def test_a_child_does_not_take_its_parents_unused_memory():
    first = td.ones(4).share_memory_()
    (ready, tell), (go, let) = os.pipe(), os.pipe()
    if (child := os.fork()) == 0:
        own = td.zeros(4).share_memory_()
        os.write(tell, b"x"), os.read(go, 1)
        os._exit(int(own.sum()))
    os.read(ready, 1)
    second = td.ones(4).share_memory_()
    os.write(let, b"x")
    assert (os.waitpid(child, 0)[1], first.sum(), second.sum()) == (0, 4, 4)
    for fd in (ready, tell, go, let):
        os.close(fd)


def test_many_small_tensors_take_few_files_and_give_them_back(python):
    code = """
import os, tinydnn as td
count = lambda: len(os.listdir("/proc/self/fd"))
before, tensors = count(), [td.ones(100).share_memory_() for _ in range(2000)]
print(count() - before)
del tensors
print(count() - before)
"""
    assert python(code).split() == ["4", "0"]


@pytest.mark.parametrize("dtype", list(td.dtype), ids=str)
def test_a_shared_tensor_is_sent_with_its_layout_and_class(dtype):
    x = td.arange(24).view(2, 3, 4).to(dtype).share_memory_()
    sent = [x.permute(2, 0, 1)[1:, :, ::2], x[:0], x[1, 1, 1], nn.Parameter(x, False)]
    received = pickle.loads(ForkingPickler.dumps(sent))
    for ours, theirs in zip(sent, received, strict=True):
        assert (type(ours), ours.stride()) == (type(theirs), theirs.stride())
        assert td.equal(ours, theirs)
        assert not ours.numel() or ours.data_ptr() == theirs.data_ptr()


def test_a_tensor_with_a_history_is_refused():
    with pytest.raises(RuntimeError, match=r"detach\(\) it"):
        ForkingPickler.dumps((td.ones(1, requires_grad=True) * 2).share_memory_())


HOGWILD = """
import os, sys, torch, torch.multiprocessing as mp
def train(rank, model, optimizer, lock):
    local = torch.nn.Linear(2, 1)
    for _ in range(100):
        local.load_state_dict(model.state_dict())
        local.zero_grad()
        x = torch.randn(16, 2)
        (local(x)[:, 0] - x[:, 0] * 2 - 1).square().mean().backward()
        for ours, theirs in zip(local.parameters(), model.parameters()):
            theirs._grad = ours.grad
        with lock:
            optimizer.step()
if __name__ == "__main__":
    torch.manual_seed(0)
    files, model = os.listdir("/dev/shm"), torch.nn.Linear(2, 1).share_memory()
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for p in model.parameters():
        state = {"step": torch.zeros(1), "exp_avg": p.data * 0, "exp_avg_sq": p.data * 0}
        optimizer.state[p] = {name: each.share_memory_() for name, each in state.items()}
    lock = mp.get_context(sys.argv[1]).Lock()
    mp.start_processes(train, (model, optimizer, lock), 2, start_method=sys.argv[1])
    print(optimizer.state[p]["step"].item(), (model(torch.eye(2)).round() + 0).tolist())
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_processes_train_one_model_with_one_optimizer(script, method):
    assert script(HOGWILD, method) == "200.0 [[3.0], [1.0]]\n"


def test_a_queue_shares_tensors_once_the_package_is_imported(script):
    source = """
import multiprocessing, torch
def double(inbox, outbox):
    for x in iter(inbox.get, None):
        outbox.put(x.mul_(2))
def sent(x):
    context = multiprocessing.get_context("fork")
    inbox, outbox = context.Queue(), context.Queue()
    (child := context.Process(target=double, args=(inbox, outbox))).start()
    inbox.put(x)
    print(outbox.get().item(), x.item(), x.is_shared())
    inbox.put(None), child.join()
sent(torch.ones(1)), sent(torch.ones(1).share_memory_()), sent(torch.ones(1))
import torch.multiprocessing as mp
sent(torch.ones(1))
mp.set_start_method("fork")  # not the default from Python 3.14
queue = mp.SimpleQueue()
(child := mp.Process(target=queue.put, args=(torch.ones(1),))).start()
child.join()
try:
    queue.get()
except RuntimeError as error:
    print(error)
"""
    *lines, last = script(source).splitlines()
    assert lines == ["2.0 1.0 False", "2.0 2.0 True"] * 2
    assert "the process that sent it has ended" in last


def test_a_failed_process_ends_the_others_and_is_reported(script):
    source = """
import os, signal, sys, torch.multiprocessing as mp
def work(rank, failure):
    exec(failure) if rank else signal.pause()
for failure in ("raise KeyError('x' * 100_000)", "sys.exit(3)", "os.kill(os.getpid(), 9)"):
    try:
        mp.start_processes(work, (failure,), 2, start_method="fork")
    except mp.ProcessRaisedException as error:
        print(error.error_index, "in work" in str(error), mp.active_children())
    except mp.ProcessExitedException as error:
        print(error.error_index, error.exit_code, error.signal_name, mp.active_children())
"""
    assert script(source).splitlines() == ["1 True []", "1 3 None []", "1 -9 SIGKILL []"]
