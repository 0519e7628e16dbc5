"""Threads, and a report of what tinydnn runs on."""

from __future__ import annotations

import contextlib
import math
import os

from tinydnn import _core

__version__ = "0.1.0"


def get_num_threads() -> int:
    """How many threads a large op uses."""
    return _core.num_threads()


def set_num_threads(num: int) -> None:
    """Set how many threads a large op uses, for the whole process. Small ops always use one."""
    _core.set_num_threads(num)


def show_config() -> None:
    """Print the oneDNN version, the instruction set, how bf16 is computed, and the threads."""
    if not _core.onednn_enabled():
        bf16 = "loops that compute in float32"
    elif _core.onednn_has_bf16():
        bf16 = "bf16 primitives"
    else:
        bf16 = "float32 primitives between conversions"
    print(f"tinydnn {__version__}")
    print(f"oneDNN: {_core.onednn_version()}, {'on' if _core.onednn_enabled() else 'off'}")
    print(f"ISA: {_core.isa()}")
    print(f"bfloat16: {bf16}")
    print(f"threads: {get_num_threads()}")


def set_float32_matmul_precision(precision: str) -> None:
    """Set the lowest precision allowed in float32 products. They always use full precision."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(
            f"set_float32_matmul_precision: {precision!r} is not 'highest', 'high' or 'medium'"
        )


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for repeatable results. At a given number of threads, they always are."""


def _read(*parts: str) -> str:
    with open(os.path.join(*parts)) as file:  # importing pathlib would slow every start
        return file.read()


def _cpu_quota(top: str) -> float:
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


def share_cores(cores: int, sharers: int, host_processes: int) -> None:
    """Take this process's share of its cores and of the quota, unless the user chose a count."""
    global _default
    if "OMP_NUM_THREADS" not in os.environ and get_num_threads() == _default:
        # Extra threads would use up the CPU quota by spinning, and all would then be throttled.
        share = min(cores / sharers, _cpu_quota("/") / host_processes, _default)
        set_num_threads(max(int(share), 1))
        _default = get_num_threads()


_default = get_num_threads()
share_cores(_default, 1, 1)
