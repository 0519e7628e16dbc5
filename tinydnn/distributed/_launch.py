"""What the launcher gave this process: its place among the tasks, and its share of the cores."""

from __future__ import annotations

import os
from typing import Any

from tinydnn import _core
from tinydnn._config import share_cores
from tinydnn._platform import allowed_cpus

# From MPICH, Open MPI and MVAPICH.
_MPI_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
# From launchers that run the program once for each task: Slurm, Flux, LSF's jsrun, PMIx and Cray's.
_TASK_COUNTS = ("SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE", "JSM_NAMESPACE_SIZE", "PALS_LOCAL_SIZE")
_TASK_NUMBERS = ("SLURM_PROCID", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")
_SLURMS_OWN_STEPS = 0xFFFFFFF0  # from here up are the batch script and salloc's shell


def _number(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else -1


def _sign_of_other_tasks() -> str | None:
    """A variable which shows that this is one of several tasks.

    SLURM_NTASKS alone does not: a batch script has it too, and runs once.
    """
    signs = [name for name in _TASK_COUNTS if _number(name) > 1]
    signs += [name for name in _TASK_NUMBERS if _number(name) > 0]
    step = max(_number("SLURM_STEP_ID"), _number("SLURM_STEPID"))
    if step >= _SLURMS_OWN_STEPS:
        signs = [name for name in signs if not name.startswith("SLURM")]
    elif step >= 0 and _number("SLURM_STEP_NUM_TASKS") < 0 and _number("SLURM_NTASKS") > 1:
        signs.append("SLURM_NTASKS")
    return signs[0] if signs else None


def check_world(op: str, rank: int, size: int, asked_rank: int, asked_size: int) -> None:
    """Raise unless MPI's `rank` and `size` are what the caller and the launcher expect."""
    found = f"{op}: MPI makes this rank {rank} of {size}"
    remedy = "start the program with the mpiexec of the MPI library that mpi4py uses"
    if asked_rank not in (-1, rank) or asked_size not in (-1, size):
        raise ValueError(f"{found}, which is not what was asked for; {remedy}")
    for name in ("WORLD_SIZE", *_MPI_SIZES):  # the first is torchrun's
        if _number(name) not in (-1, size):
            raise ValueError(f"{found}, but the launcher set {name}={_number(name)}; {remedy}")
    # `mpiexec -n 1` may inherit the variables of the tasks that run its own daemons.
    if size > 1 or asked_size == 1 or any(_number(name) == 1 for name in _MPI_SIZES):
        return
    if sign := _sign_of_other_tasks():
        if sign.startswith("SLURM"):
            remedy += ", or give Slurm's srun the --mpi option that this library needs"
        raise ValueError(
            f"{found}, but {sign}={_number(sign)} shows that it is one of several tasks, each of "
            f"which would train alone; {remedy}. If they are meant to, pass world_size=1"
        )


def divide_cores(host: Any) -> None:
    """Take this rank's share of the cores. `host` is the communicator of this machine's ranks."""
    # Where OpenMP binds threads, it has narrowed this thread's affinity to the first place.
    places = _core.openmp_places()
    cores = {cpu for place in places for cpu in place} or allowed_cpus()
    sharers = [rank for rank, theirs in enumerate(host.allgather(cores)) if cores & theirs]
    share_cores(len(cores), len(sharers), host.size)
    if places and len(sharers) > 1:  # or else each would start from the same first place
        _core.move_teams(share_of_places(places, sharers.index(host.rank), len(sharers)))


def share_of_places(places: list[list[int]], turn: int, sharers: int) -> list[list[int]]:
    """For each CPU of one sharer's run of them, the part of its place that lies in that run."""
    place_of = {cpu: place for place in places for cpu in place}
    start, end = (len(place_of) * each // sharers for each in (turn, turn + 1))
    own = list(place_of)[start : max(end, start + 1)]
    return [sorted(set(place_of[cpu]).intersection(own)) for cpu in own]
