"""Real jobs of several ranks."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tinydnn import distributed
from tinydnn.utils.data import DistributedSampler

HERE = Path(__file__).parent
CHECKS = "collectives compiled_collectives training uneven_rows accumulation unused_parameters"
CHECKS += " buffers_and_bfloat16 penalties_and_two_models compiled_accumulation"
START = """
import datetime, os, sys, time, tinydnn as td, tinydnn.distributed as dist
from tinydnn.nn.parallel import DistributedDataParallel as DDP
dist.init_process_group(timeout=datetime.timedelta(seconds={seconds}))
rank = dist.get_rank()
"""


def job(ranks, *arguments):
    command = [
        Path(sys.executable).parent / "mpiexec",
        "-n",
        str(ranks),
        sys.executable,
        *arguments,
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_ranks_compute_what_one_process_does_on_the_whole_batch(ranks):
    done = job(ranks, HERE / "on_each_rank.py", *CHECKS.split())
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" passed") == ranks * len(CHECKS.split())


def test_the_example_learns():
    done = job(2, HERE.parent.parent / "examples/data_parallel.py")
    assert float(re.search(r"epoch 6 on 2 ranks: loss (.*)", done.stdout)[1]) < 0.1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("1 / (rank - 1); dist.barrier()", "rank 1 failed.*ZeroDivisionError"),
        ("1 / (rank - 1); time.sleep(600)", "ZeroDivisionError"),
        ("try: 1 / (rank - 1); time.sleep(600)\nfinally: dist.destroy_process_group()", "ZeroDiv"),
        # The two ranks' messages come in either order.
        ("rank and sys.exit('no data'); dist.barrier()", "^(?=.*no data).*rank 1 is at its end"),
        ("for _ in range(2 + rank): dist.barrier()", "rank 0 is at its end"),
        ("rank and os.kill(os.getpid(), 9); dist.barrier()", "(?i)killed|signal 9"),
        ("dist.all_reduce(td.ones(2 + rank))", "of [23] x float32, but rank . is at all_reduce of"),
        (
            "m = [DDP(td.nn.Linear(1, 1)) for _ in 'ab']; m[rank](td.ones(1)).backward()",
            "for model 2",
        ),
        ("DDP(td.nn.Linear(2 + rank, 2))", "models differ"),
        (
            "net = td.nn.Linear(2, 1); net.spare = td.nn.Linear(1, 1)\n"
            "(model := DDP(net))(td.ones(2)).backward()",
            "spare.weight got no gradient.*find_unused_parameters",
        ),
        (
            "net = DDP(td.nn.Embedding(2, 2, sparse=True))\n"
            "step = td.capture(lambda x: (net.zero_grad(), net(x).sum().backward()))\n"
            "for n in range(6): step(td.zeros(1 + rank * (n == 5)).long())",
            "looked up .1, 2. rows.*captured for 2",
        ),
    ],
)
def test_a_rank_that_fails_ends_the_job_with_its_error(code, message):
    done = job(2, "-c", START.format(seconds=600) + code)
    assert done.returncode and re.search(message, done.stderr + done.stdout, re.S), done.stderr


def test_a_rank_that_never_comes_is_given_up():
    done = job(2, "-c", START.format(seconds=0.3) + "time.sleep(600 * rank); dist.barrier()")
    assert done.returncode and "not all ranks came within 0.3 s" in done.stderr


def test_a_timeout_that_is_caught_still_ends_the_job():
    code = "time.sleep(rank)\ntry: dist.barrier()\nexcept RuntimeError: print('gave up')"
    done = job(2, "-c", START.format(seconds=0.3) + code)
    assert done.returncode and "gave up" in done.stdout


def test_one_rank_may_go_on_alone_at_the_end():
    done = job(2, "-c", START.format(seconds=0.1) + "time.sleep(rank / 2); rank and print('saved')")
    assert (done.returncode, done.stdout) == (0, "saved\n"), done.stderr


@pytest.mark.parametrize("chosen", [False, True])
def test_ranks_on_one_host_divide_its_cores_unless_a_count_was_chosen(chosen, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = sorted(os.sched_getaffinity(0))[:2]
    code = f"import os; os.sched_setaffinity(0, {cores})\n"
    code += "import tinydnn; tinydnn.set_num_threads(3)" * chosen
    code += START.format(seconds=60) + "sys.stdout.write(str(td.get_num_threads()))"
    assert job(2, "-c", code).stdout == ("33" if chosen else "11")


def test_without_mpiexec_it_is_a_group_of_one_unless_more_were_promised(python):
    code = "from tinydnn import distributed as d\n"
    code += "try: d.init_process_group('gloo'); print(d.get_world_size())\n"
    code += "except ValueError as error: print(error)"
    assert python(code) == "1\n"
    assert "mpiexec" in python(code, WORLD_SIZE="2")


def test_it_must_be_initialized_first():
    with pytest.raises(ValueError, match="call init_process_group"):
        distributed.barrier()


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("size", [0, 1, 6, 7])
def test_the_sampler_divides_as_pytorchs_does(size, drop_last):
    theirs = pytest.importorskip("torch.utils.data").DistributedSampler
    for rank in range(3):
        settings = range(size), 3, rank, False, 0, drop_last
        ours = DistributedSampler(*settings)
        assert (list(ours), len(ours)) == (list(theirs(*settings)), len(theirs(*settings)))


def test_the_ranks_shuffled_shares_cover_the_data_and_follow_the_epoch():
    def shares(epoch):
        samplers = [DistributedSampler(range(20), 3, rank) for rank in range(3)]
        return [sampler.set_epoch(epoch) or list(sampler) for sampler in samplers]

    assert [len(share) for share in shares(0)] == [7] * 3
    assert {index for share in shares(0) for index in share} == set(range(20))
    assert shares(0) == shares(0) != shares(1)
