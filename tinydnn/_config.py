"""Threads, and a report of what tinydnn runs on."""

from __future__ import annotations

import os

from tinydnn import _core
from tinydnn._platform import cpu_quota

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
    version, state = _core.onednn_version(), "on" if _core.onednn_enabled() else "off"
    print(f"tinydnn {__version__}")
    print(f"oneDNN: {version}, {state}" if version else "oneDNN: not in this build")
    print(f"ISA: {_core.isa()}")
    print(f"bfloat16: {bf16}")
    print(f"threads: {get_num_threads()}{'' if _core.has_openmp() else ' (built without OpenMP)'}")


def set_float32_matmul_precision(precision: str) -> None:
    """Set the lowest precision allowed in float32 products. They always use full precision."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(
            f"set_float32_matmul_precision: {precision!r} is not 'highest', 'high' or 'medium'"
        )


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for repeatable results. At a given number of threads, they always are."""


def share_cores(cores: int, sharers: int, host_processes: int) -> None:
    """Take this process's share of its cores and of the quota, unless the user chose a count."""
    global _default
    if "OMP_NUM_THREADS" not in os.environ and get_num_threads() == _default:
        # Extra threads would use up the CPU quota by spinning, and all would then be throttled.
        share = min(cores / sharers, cpu_quota("/") / host_processes, _default)
        set_num_threads(max(int(share), 1))
        _default = get_num_threads()


_default = get_num_threads()
share_cores(_default, 1, 1)
