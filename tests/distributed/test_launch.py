"""What a launcher's and OpenMP's environment variables do to a rank."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tinydnn.distributed._launch import check_world, share_of_places

CORES = sorted(os.sched_getaffinity(0))[:2]
two_cores = pytest.mark.skipif(len(CORES) < 2, reason="it needs two cores")
BATCH = "SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0 SLURM_LOCALID=0"
BINDINGS = [
    {"OMP_PROC_BIND": "true"},
    {"OMP_PLACES": "threads"},
    {"GOMP_CPU_AFFINITY": " ".join(map(str, CORES))},
]


@pytest.fixture(autouse=True)
def _no_launcher(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SLURM", "PMI", "OMP_NUM_THREADS")):
            monkeypatch.delenv(name)


def check_alone(monkeypatch, variables, asked_size=-1):
    for each in variables.split():
        monkeypatch.setenv(*each.split("="))
    return check_world("init", 0, 1, -1, asked_size)


@pytest.mark.parametrize(
    "variables",
    [
        f"{BATCH} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4", "SLURM_STEP_ID=0 SLURM_NTASKS=2",
        "SLURM_NTASKS=2 SLURM_PROCID=1", "WORLD_SIZE=2", "OMPI_COMM_WORLD_SIZE=2", "PMI_SIZE=3",
        "MV2_COMM_WORLD_SIZE=2", "PMIX_RANK=1", "FLUX_JOB_SIZE=2",
    ],
)  # fmt: skip
def test_one_of_several_tasks_may_not_train_alone(monkeypatch, variables):
    with pytest.raises(ValueError, match=f"rank 0 of 1, but .*{variables.split()[-1]}"):
        check_alone(monkeypatch, variables)


@pytest.mark.parametrize(
    "variables",
    [
        BATCH,
        f"{BATCH} SLURM_STEP_ID=4294967290",  # salloc's shell
        f"{BATCH} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1",
        f"{BATCH} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 PMI_SIZE=1",  # mpiexec -n 1
    ],
)
def test_one_process_inside_an_allocation_may(monkeypatch, variables):
    assert check_alone(monkeypatch, variables) is None


def test_slurms_tasks_may_ask_to_be_independent(monkeypatch):
    assert check_alone(monkeypatch, "SLURM_STEP_NUM_TASKS=2", asked_size=1) is None


def test_init_process_group_names_slurm(python):
    code = "from tinydnn import distributed as d\ntry: d.init_process_group()\n"
    code += "except ValueError as error: print(error, d.is_initialized())"
    printed = python(code, SLURM_STEP_NUM_TASKS="2")
    assert "srun" in printed and printed.endswith("False\n")


def test_sharers_get_separate_runs_of_the_places():
    cores = [[0, 4], [1, 5], [2, 6], [3, 7]]
    assert share_of_places(cores, 1, 2) == [[2, 6], [2, 6], [3, 7], [3, 7]]
    assert share_of_places([[0, 1, 2, 3]], 1, 2) == [[2, 3], [2, 3]]
    assert [share_of_places([[0], [1]], turn, 3) for turn in range(3)] == [[[0]], [[0]], [[1]]]


START = f"import os; os.sched_setaffinity(0, {CORES})\nimport tinydnn as td\n"
JOIN = START + "td.distributed.init_process_group()\n"


@two_cores
@pytest.mark.parametrize("binding", BINDINGS, ids=str)
def test_a_bound_rank_has_all_of_its_cores(python, binding):
    code = "print(td.get_num_threads())"
    assert python(JOIN + code, **binding) == python(START + code)


@two_cores
def test_the_default_count_stays_within_the_places(python):
    code = START + "print(td.get_num_threads())"
    assert python(code, OMP_PLACES=f"{{{CORES[1]}}}") == "1\n"
    assert python(code, OMP_PROC_BIND="master", OMP_PLACES="threads") == "1\n"


@two_cores
@pytest.mark.parametrize("binding", BINDINGS, ids=str)
def test_bound_ranks_and_their_later_workers_run_on_separate_cores(binding):
    code = f"""{JOIN}
before, count = set(os.listdir("/proc/self/task")), td.get_num_threads()
for threads in (3, 2, 4):
    td.set_num_threads(threads)
    td.ones(1 << 18).sum()
cpus = os.sched_getaffinity(0)
for worker in set(os.listdir("/proc/self/task")) - before:
    try: cpus |= os.sched_getaffinity(int(worker))
    except ProcessLookupError: pass
os.write(1, b"%a\\n" % [td.distributed.get_rank(), count, sorted(cpus)])
"""
    command = [Path(sys.executable).parent / "mpiexec", "-n", "2", sys.executable, "-c", code]
    variables = {**os.environ, **binding, "OMP_WAIT_POLICY": "passive"}
    printed = subprocess.check_output(command, env=variables, text=True, timeout=120)
    assert sorted(map(json.loads, printed.splitlines())) == [[0, 1, CORES[:1]], [1, 1, CORES[1:]]]
