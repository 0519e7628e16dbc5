"""DataLoader's worker processes, and when it starts them."""

import copy
import itertools
import multiprocessing
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import tinydnn as td
from tinydnn.nn.utils.rnn import pad_sequence
from tinydnn.utils.data import (
    ConcatDataset,
    DataLoader,
    IterableDataset,
    Subset,
    TensorDataset,
    get_worker_info,
)

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.fixture(autouse=True)
def _no_worker_is_left():
    yield
    assert not multiprocessing.active_children()


class Calling:
    """Sample i is `read(i)`, which only a worker should compute."""

    def __init__(self, read, size=8):
        self.read, self.size = read, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        assert os.getpid()
        return self.read(index)


def samples(read, size=8, **options):
    return DataLoader(Calling(read, size), None, collate_fn=lambda x: x, num_workers=2, **options)


def draws(_):
    return td.rand(()).item(), random.random(), np.random.rand(), get_worker_info().seed


@pytest.mark.parametrize("prefetch_factor", [1, 3])
def test_workers_take_turns_and_batches_come_in_order(prefetch_factor):
    dataset = Calling(lambda i: (i, get_worker_info().id, td.get_num_threads()), 15)
    loader = DataLoader(dataset, 2, num_workers=3, prefetch_factor=prefetch_factor)
    indices, workers, threads = map(td.cat, zip(*loader, strict=True))
    assert indices.tolist() == list(range(15))
    assert workers.tolist() == [i // 2 % 3 for i in range(15)]
    assert (threads.max(), len(iter(loader)), get_worker_info()) == (1, 8, None)


def test_workers_do_not_change_a_seeded_shuffle():
    def epochs(num_workers):
        td.manual_seed(1)
        loader = DataLoader(Calling(int), 3, shuffle=True, num_workers=num_workers)
        return [each.tolist() for _ in range(3) for each in loader], td.rand(()).item()

    assert epochs(0) == epochs(2)


@pytest.mark.parametrize("persistent", [False, True])
def test_random_numbers_differ_by_worker_and_epoch_and_follow_the_seed(persistent):
    def epochs(seed, **options):
        td.manual_seed(seed)
        loader = samples(draws, 4, persistent_workers=persistent, **options)
        return [*loader, *loader, *samples(draws, 2, **options)]

    first = epochs(0)
    assert len({number for each in first for number in each[:3]}) == 30
    assert first[1][3] == first[0][3] + 1
    assert first == epochs(0) != epochs(1)
    assert epochs(0, generator=td.Generator()) == epochs(1, generator=td.Generator())


def test_a_batch_arrives_whole_and_owns_its_memory():
    def read(i):
        image = td.arange(24.0 * 9**i).view(-1, 3, 2, 2).contiguous(memory_format=td.channels_last)
        others = [td.ones(2, dtype=each) for each in td.dtype] + [td.empty(0, 2), td.tensor(i)]
        views = [image[:, 1], td.ones(1).expand(3), td.nn.Parameter(td.ones(1))]
        return {"tensors": [image, *others, *views], "rest": (np.full(3, i), "x" * 10**i, None)}

    for i, batch in enumerate(list(samples(read, 6, prefetch_factor=1))):
        expected = read(i)
        for found, wanted in zip(batch["tensors"], expected["tensors"], strict=True):
            assert (type(found), found.dtype) == (type(wanted), wanted.dtype)
            assert td.equal(found, wanted) and not found.is_shared()
        assert batch["tensors"][0].stride() == expected["tensors"][0].stride()
        assert str(batch["rest"]) == str(expected["rest"])


def test_long_messages_in_both_directions_do_not_deadlock():
    loader = samples(lambda key: key, sampler=["x" * 10**6] * 8, prefetch_factor=4)
    assert list(map(len, loader)) == [10**6] * 8


def test_a_default_timeout_for_sockets_does_not_reach_the_connections():
    socket.setdefaulttimeout(1e-6)
    try:
        assert list(samples(lambda i: time.sleep(0.01) or i)) == list(range(8))
    finally:
        socket.setdefaulttimeout(None)


def test_a_file_that_was_open_has_a_position_for_each_worker(tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(8)))
    both = multiprocessing.Barrier(2)
    with open(tmp_path / "bytes", "rb", buffering=0) as file:
        loader = samples(lambda i: (file.seek(i), both.wait(), file.read(1)[0], both.wait())[2])
        assert (list(loader), file.tell()) == (list(range(8)), 0)


def test_persistent_workers_last_and_serve_passes_that_overlap_or_stop_early():
    def initialize(worker):
        get_worker_info().dataset.read = lambda i: (i, worker, os.getpid())

    loader = samples(None, persistent_workers=True, worker_init_fn=initialize)
    first = list(loader)
    assert [each[:2] for each in first] == [(i, i % 2) for i in range(8)]
    next(iter(loader))
    assert list(loader) == first != list(copy.deepcopy(loader))
    assert [(a[0], b[0]) for a, b in zip(loader, loader, strict=True)] == [(i, i) for i in range(8)]


class Unpicklable(ValueError):
    def __init__(self, left, right):
        super().__init__(f"{left} and {right}")


@pytest.mark.parametrize(
    ("error", "kind"),
    [(IndexError("bad"), IndexError), (Unpicklable(1, 2), ValueError), (KeyError(5), KeyError)],
)
def test_an_error_comes_in_its_turn_with_the_workers_traceback(error, kind):
    def troubled(i):
        if i == 1:
            raise error
        return i

    batches = iter(samples(troubled, 4))
    assert next(batches) == 0
    with pytest.raises(kind) as caught:
        next(batches)
    text = str(caught.value.__cause__ or caught.value)
    assert f"Caught {type(error).__name__} in DataLoader worker process 1" in text
    assert "in troubled" in text
    assert list(batches) == [2, 3]


@pytest.mark.parametrize(
    ("read", "options", "error", "message"),
    [
        (int, {"worker_init_fn": lambda _: 1 / 0}, ZeroDivisionError, "worker process 0"),
        (lambda _: (i for i in ()), {}, TypeError, "num_workers=0 a batch need not be picklable"),
        (lambda _: td.ones(1, requires_grad=True) * 2, {}, RuntimeError, r"detach\(\)"),
        (lambda _: os.kill(os.getpid(), 9), {}, RuntimeError, "unexpectedly, with signal 9"),
        (lambda _: os._exit(3), {}, RuntimeError, "unexpectedly, with exit code 3"),
        (lambda i: i or signal.pause(), {"timeout": 0.05}, RuntimeError, "timed out after 0.05"),
        (int, {"sampler": (1 // i for i in (1, 0))}, ZeroDivisionError, "by zero"),
        (int, {"timeout": -1}, ValueError, "timeout must not be negative"),
        (int, {"prefetch_factor": 0}, ValueError, "prefetch_factor must be at least 1"),
        (int, {"multiprocessing_context": "thread"}, ValueError, "'fork', 'spawn'"),
    ],
)
def test_what_goes_wrong_is_named(read, options, error, message):
    try:
        list(samples(read, **options))
    except error as caught:
        text = str(caught)
    assert re.search(message, text)


def shard():
    info = get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)


class Plain(IterableDataset):
    start, step = 0, 1

    def __iter__(self):
        return iter(range(self.start, 7, self.step))


class Sharded(IterableDataset):
    def __iter__(self):
        yield from [range(5), range(5, 7)][shard()[0]]


class Wrapping(IterableDataset):
    def __init__(self, inner):
        self.inner = inner

    def __iter__(self):
        return iter(self.inner)


class Resuming(IterableDataset):
    def __init__(self):
        self.rest = iter(range(4))

    def __iter__(self):
        return self.rest


def divide(worker):
    info = td.utils.data.get_worker_info()
    info.dataset.start, info.dataset.step = worker, info.num_workers


def seed_worker(worker):
    seed = td.initial_seed() % 2**32
    np.random.seed(seed)
    random.seed(seed)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize(
    ("stream", "initialize", "expected"),
    [
        (Plain(), None, [[0, 1], [2, 3], [4, 5], [6]]),
        (Wrapping(Plain()), seed_worker, [[0, 1], [2, 3], [4, 5], [6]]),
        (Plain(), divide, [[0, 2], [1, 3], [4, 6], [5]]),
        (Sharded(), None, [[0, 1], [5, 6], [2, 3], [4]]),
        (Wrapping(Sharded()) + Wrapping([]), None, [[0, 1], [5, 6], [2, 3], [4]]),
    ],
)
def test_a_stream_gives_each_sample_once(stream, initialize, expected, persistent):
    options = {"worker_init_fn": initialize, "persistent_workers": persistent}
    loader = DataLoader(stream, 2, num_workers=2, **options)
    next(iter(loader))
    assert [each.tolist() for each in itertools.chain(loader, loader)] == expected * 2


@pytest.mark.parametrize(("stream", "workers"), [(Wrapping(Plain()), 0), (Resuming(), 1)])
def test_an_undivided_stream_gets_at_most_one_worker(stream, workers):
    batches = iter(DataLoader(stream, 2, num_workers=2))
    assert len(multiprocessing.active_children()) == workers
    assert next(batches).tolist() == [0, 1]


def test_a_stream_that_may_be_repeated_gives_a_warning():
    loader = DataLoader(Plain(), 7, num_workers=2, worker_init_fn=lambda _: os.getpid())
    with pytest.warns(UserWarning, match="each may have given the IterableDataset's whole"):
        assert len(list(loader)) == 2


class Rows:
    def __init__(self, transform=None):
        self.x, self.y, self.transform = np.ones((4, 2)), [0, 1, 0, 1], transform

    def __len__(self):
        return 4

    def label(self, index):
        return td.tensor(self.y[index], dtype=td.long)

    def __getitem__(self, index):
        x = td.from_numpy(self.x[index]).float()
        return self.transform(x) if self.transform else x, self.label(index)


def padded(batch):
    return pad_sequence([x for x, _ in batch], batch_first=True)


@pytest.mark.parametrize(
    ("dataset", "options", "workers"),
    [
        (TensorDataset(td.ones(4)), {"worker_init_fn": seed_worker}, 0),
        (ConcatDataset([Subset(Rows(), [1]), [(td.ones(2), 1)]]), {"collate_fn": padded}, 0),
        (Rows(lambda x: x * 2), {}, 0),
        (Rows(lambda x: x + td.randn(2)), {}, 2),
        (Rows(np.random.permutation), {}, 2),
        (Subset(Calling(int), [1]), {}, 2),
        (range(4), {"collate_fn": lambda paths: os.getcwd()}, 2),
        (range(4), {"worker_init_fn": lambda _: os.getpid()}, 2),
    ],
)
def test_data_that_is_only_looked_up_gets_no_workers(dataset, options, workers):
    batches = iter(DataLoader(dataset, num_workers=2, **options))
    assert len(multiprocessing.active_children()) == workers
    assert len(list(batches)) == len(dataset)


class Writing:
    def __init__(self, write, rows):
        self.write, self.rows = write, rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.write(self.rows[index])


def halved(row):
    row /= 2
    return row


def shifted(row):
    row[0] = row[1] + row[0]
    return row


def ended(row):
    row.append(0)
    return np.array(row)


def grown(batch):
    for sample in batch:
        sample["ids"] = sample["ids"] + [0]
    return td.tensor([sample["ids"] for sample in batch])


@pytest.mark.parametrize(
    ("dataset", "collate"),
    [
        (Writing(halved, td.ones(2, 2)), None),
        (Writing(halved, np.ones((2, 2))), None),
        (Writing(shifted, td.ones(2, 2)), None),
        (Writing(ended, [[1], [2]]), None),
        (Writing(lambda row: td.div(row, 2, out=row), td.ones(2, 2)), None),
        ([{"ids": [1]}, {"ids": [2]}], grown),
        (Resuming(), None),
    ],
)
def test_what_a_dataset_changes_lasts_for_one_epoch(dataset, collate):
    loader = DataLoader(dataset, 2, num_workers=2, collate_fn=collate)
    first, second = ([batch.tolist() for batch in loader] for _ in range(2))
    assert first
    assert second == first


@pytest.mark.parametrize("options", [{"batch_size": None}, {"collate_fn": lambda batch: batch[0]}])
@pytest.mark.parametrize("ones", [td.ones, np.ones])
def test_a_write_to_a_batch_does_not_reach_the_dataset(options, ones):
    rows = ones((2, 3))
    for batch in DataLoader(rows, num_workers=2, **options):
        batch *= 2
    assert rows.sum() == 6


def test_images_in_memory_get_workers_only_for_slow_transforms():
    from tinydnn.vision import datasets, transforms

    def workers(*steps):
        dataset = object.__new__(datasets.CIFAR10)
        dataset.data, dataset.targets = np.zeros((4, 8, 8, 3), np.uint8), [0] * 4
        dataset.transform = transforms.Compose([*steps, transforms.ToTensor()])
        dataset.target_transform = None
        batches = iter(DataLoader(dataset, 2, num_workers=2))
        assert next(batches)[0].shape == (2, 3, 8, 8)
        return len(multiprocessing.active_children())

    assert workers(transforms.RandomCrop(8, 1), transforms.RandomHorizontalFlip()) == 0
    assert workers(transforms.RandomRotation(10)) == 2


SCRIPT = """
import multiprocessing, os, signal, sys, torch
from torch.utils.data import DataLoader, get_worker_info
class Data:
    def __len__(self):
        return 4
    def __getitem__(self, index):
        if "hang" in sys.argv and index:
            signal.pause()
        return torch.tensor([index, get_worker_info() is not None])
def load(**options):
    return torch.cat(list(DataLoader(Data(), 2, num_workers=2, **options))).sum(0).tolist()
"""


def started(tmp_path, source, *arguments):
    (tmp_path / "script.py").write_text(SCRIPT + source)
    command = [sys.executable, "-m", "tinydnn", tmp_path / "script.py", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, start_new_session=True, **pipes)


def test_workers_need_no_main_guard_unless_a_context_is_asked_for(tmp_path):
    source = """
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    print(load(), load(multiprocessing_context="spawn"), flush=True)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply(load))
else:
    os.write(1, b"imported\\n")  # in one piece, since two workers write at once
"""
    out, err = started(tmp_path, source).communicate(timeout=120)
    assert (out, err) == ("imported\n" * 2 + "[6, 4] [6, 4]\n[6, 0]\n", "")


@pytest.mark.parametrize("how", ["ctrl-c", "killed", "returns"])
def test_no_worker_outlives_the_program(tmp_path, how):
    source = """
batches = iter(DataLoader(Data(), num_workers=2))
print(next(batches), flush=True)
next(batches)
"""
    source += "signal.pause()" * (how == "killed")
    program = started(tmp_path, source, *["hang"] * (how == "ctrl-c"))
    assert program.stdout.readline()
    if how == "ctrl-c":
        os.killpg(program.pid, signal.SIGINT)
    elif how == "killed":
        program.kill()
    _, err = program.communicate(timeout=60)  # a worker that lived on would hold the pipes open
    assert err.count("Traceback") == (how == "ctrl-c"), err
