"""The process group: joining it, meeting the other ranks, and ending the job when one fails."""

from __future__ import annotations

import atexit
import contextlib
import importlib.util
import os
import sys
import time
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tinydnn.distributed._launch import check_world, divide_cores

if TYPE_CHECKING:
    from datetime import timedelta

_SPIN_SECONDS, _NAP_SECONDS = 0.02, 0.0002
_PURPOSE_BYTES = 120


class Group:
    def __init__(self, mpi: Any, patience: float) -> None:
        self.mpi, self.world, self._patience = mpi, mpi.COMM_WORLD.Dup(), patience
        self.rank, self.size = int(self.world.rank), int(self.world.size)
        self._broken, self._process = False, os.getpid()
        self._notes = np.zeros(self.size + 1, [("purpose", f"S{_PURPOSE_BYTES}"), ("number", "i8")])

    def meet(self, purpose: str, number: int = 0) -> NDArray[np.int64]:
        """Wait until all ranks are about to do the same thing, and return each one's `number`.

        MPI itself would hang or mix up data if they differed, or if one had ended.
        """
        if self._broken:
            raise RuntimeError(f"{purpose}: the process group has failed already")
        self._broken = True  # reset if the call succeeds
        notes, byte = self._notes, self.mpi.BYTE
        notes[-1] = purpose, number
        request = self.world.Iallgather([notes[-1:], byte], [notes[:-1], byte])
        start = time.monotonic()
        while not request.Test():
            if (waited := time.monotonic() - start) > self._patience:
                raise RuntimeError(f"{purpose}: not all ranks came within {self._patience:g} s")
            if waited > _SPIN_SECONDS:
                time.sleep(_NAP_SECONDS)
        purposes = notes["purpose"].tolist()
        for rank, theirs in enumerate(purposes):
            if theirs != purposes[-1]:
                raise RuntimeError(
                    f"rank {self.rank} is at {purpose}, but rank {rank} is at {theirs.decode()}; "
                    "every rank must make the same calls, and so take as many steps"
                )
        self._broken = False
        return notes["number"][:-1].copy()

    def leave(self) -> None:
        """Wait for the others. If one of them is waiting for this rank, it fails."""
        if self._process != os.getpid() or self.mpi.Is_finalized():
            return
        if self._broken:  # the error was caught, but the ranks may be out of step for ever
            self.abort()
        self._patience = float("inf")  # one rank may well go on to evaluate and save
        with contextlib.suppress(RuntimeError):
            self.meet("its end")

    def abort(self) -> None:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
            time.sleep(0.2)  # mpiexec drops what it has not passed on yet
        finally:
            self.mpi.COMM_WORLD.Abort(1)


_group: Group | None = None


def current(op: str, group: None = None) -> Group:
    if group is not None:
        raise NotImplementedError(f"{op}: tinydnn has only the default process group")
    if _group is None:
        raise ValueError(f"{op}: there is no process group; call init_process_group() first")
    return _group


def is_available() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def is_initialized() -> bool:
    """Whether ``init_process_group`` has been called."""
    return _group is not None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
) -> None:
    """Connect the processes (ranks) that ``mpiexec`` started. Without it, there is one rank.

    Ranks on the same host divide its cores. After this call, an uncaught exception on any rank ends
    the whole job. A rank that waits for the others for longer than `timeout`, by default 30
    minutes, raises an error. The backend "gloo" is taken to mean MPI.
    """
    global _group
    op = "init_process_group"
    if _group is not None:
        raise ValueError(f"{op}: there is a process group already")
    if backend not in (None, "mpi", "gloo") or init_method not in (None, "env://"):
        raise ValueError(f"{op}: tinydnn has only the backend 'mpi', which mpiexec sets up")
    try:
        mpi = importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:  # the latter if it finds no MPI library
        raise ImportError(
            f"{op}: it needs mpi4py and an MPI library; run pip install mpi4py mpich, or leave out "
            "mpich on a cluster that has its own MPI"
        ) from error
    group = Group(mpi, 1800 if timeout is None else timeout.total_seconds())
    check_world(op, group.rank, group.size, rank, world_size)
    host = group.world.Split_type(mpi.COMM_TYPE_SHARED)
    divide_cores(host)
    host.Free()
    if group.size > 1:
        _abort_on_errors(group)
    atexit.register(group.leave)
    _group = group


def _abort_on_errors(group: Group) -> None:
    report = sys.excepthook

    def abort(*error: Any) -> None:
        try:
            sys.stderr.write(f"rank {group.rank} failed:\n")
            report(*error)
        finally:
            group.abort()

    sys.excepthook = abort


def destroy_process_group(group: None = None) -> None:
    """Leave the group. It happens by itself when the program ends."""
    global _group
    leaving, _group = current("destroy_process_group", group), None
    if sys.exc_info()[0] is None:  # in a `finally`, the error should end the job without delay
        atexit.unregister(leaving.leave)
        leaving.leave()


def get_rank(group: None = None) -> int:
    """This process's number, from 0."""
    return current("get_rank", group).rank


def get_world_size(group: None = None) -> int:
    """How many processes there are."""
    return current("get_world_size", group).size
