"""All that the Python code asks of Linux beyond POSIX. Elsewhere, each function does without."""

from __future__ import annotations

import contextlib
import fcntl
import math
import os
import signal
import stat
import sys
from collections.abc import Collection

_PR_SET_PDEATHSIG = 1


def allowed_cpus() -> set[int]:
    """The CPUs that the calling thread may run on."""
    if sys.platform == "linux":
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def run_in_background(cpus: Collection[int]) -> None:
    """Move to `cpus`, if there are any, and on waking preempt no other thread."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a refusal costs only speed
            if cpus:
                os.sched_setaffinity(0, cpus)
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def end_with_parent() -> None:
    """Have this process interrupted when its parent ends."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGINT)


def reopen_files() -> None:
    """Forked processes share a file's position, so one's seek would move another's read."""
    folder = "/proc/self/fd"
    for fd in map(int, os.listdir(folder) if os.path.isdir(folder) else ()):
        with contextlib.suppress(OSError):
            flags = fcntl.fcntl(fd, fcntl.F_GETFL)
            if stat.S_ISREG(os.fstat(fd).st_mode) and flags & os.O_ACCMODE == os.O_RDONLY:
                own = os.open(f"{folder}/{fd}", os.O_RDONLY)
                os.lseek(own, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, fd, os.get_inheritable(fd))
                os.close(own)


def _read(*parts: str) -> str:
    with open(os.path.join(*parts)) as file:  # importing pathlib would slow every start
        return file.read()


def cpu_quota(top: str) -> float:
    """How many cores' time a container allows: the least of our cgroups and their parents."""
    quotas = [math.inf]
    with contextlib.suppress(OSError):
        for line in _read(top, "proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            groups = path.split("/")
            for depth in range(len(groups)):
                folder = os.path.join(top, "sys/fs/cgroup", controllers, *groups[: depth + 1])
                with contextlib.suppress(OSError, ValueError):  # no such group here, or "max"
                    quota, period = " ".join(_read(folder, name) for name in names).split()
                    quotas += [int(quota) / int(period)] if int(quota) > 0 else []
    return min(quotas)
