"""Loading LAPACK, and keeping its threads from competing with OpenMP's.

NumPy's and SciPy's wheels each hold an OpenBLAS with its own workers. After a call these spin for
about 0.1 s, on the cores that our next kernels need. So each call sets how many threads the
libraries may use, which is usually one, and then restores the user's counts.
"""

from __future__ import annotations

import functools
import importlib
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from tinydnn import _core

# Matrices, vectors or numbers, with the batch as the first dim.
Stack = NDArray[Any]

# Work is counted in floating-point operations. A core does about 5e10 in a second.
_WORK_PER_THREAD = 1e8
_WORK_WORTH_SPINNING = 1e10
_WORK_PER_SLICE = 1e8
# OpenBLAS reads this once, when it is loaded. Idle workers sleep after 2 ** value clock cycles.
_TIMEOUT, _BRIEF = "OPENBLAS_THREAD_TIMEOUT", "20"


def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _load() -> list[tuple[Any, bool]]:
    """Each BLAS library, and whether its idle workers keep spinning."""
    earlier = {each.filepath for each in _libraries()}
    is_chosen = _TIMEOUT in os.environ
    os.environ.setdefault(_TIMEOUT, _BRIEF)
    try:
        importlib.import_module("scipy.linalg")
    finally:
        if not is_chosen:
            del os.environ[_TIMEOUT]
    is_brief = os.environ.get(_TIMEOUT) in [str(n) for n in range(1, int(_BRIEF) + 1)]
    return [
        (
            each,
            (each.internal_api, getattr(each, "threading_layer", None)) == ("openblas", "pthreads")
            and not is_brief
            and (is_chosen or each.filepath in earlier),
        )
        for each in _libraries()
    ]


_LIBRARIES = _load()
# The counts belong to the process, so Python's threads take turns.
_turn = threading.RLock()


@functools.cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "tinydnn-lapack")


# A child gets the user's counts and a free lock, but none of the workers.
os.register_at_fork(before=_turn.acquire, after_in_parent=_turn.release)
os.register_at_fork(after_in_child=_turn._at_fork_reinit)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=_workers.cache_clear)


def share(
    routine: Callable[..., None], stacks: Sequence[Stack], options: Sequence[bool], work: float
) -> None:
    """Run ``routine(*stacks, *options)``, which does `work` for each matrix.

    A large matrix gets LAPACK's threads. A large batch is cut into slices, one for each thread.
    """
    count, ours = len(stacks[0]), _core.num_threads()
    threads = max(int(min(ours, work / _WORK_PER_THREAD)), 1)
    slices = 1 if threads > 1 else int(min(ours, count, count * work / _WORK_PER_SLICE))
    with _turn:
        lowered = []
        try:
            for library, spins in _LIBRARIES:
                allowed = 1 if spins and work < _WORK_WORTH_SPINNING else threads
                if (before := library.get_num_threads() or 1) > allowed:
                    lowered.append((library, before))
                    library.set_num_threads(allowed)
            if slices > 1:
                _in_slices(routine, stacks, options, slices)
            else:
                _quietly(routine, *stacks, *options)
        finally:
            for library, before in lowered:
                library.set_num_threads(before)


def _quietly(routine: Callable[..., None], *arguments: object) -> None:
    with np.errstate(all="ignore"):
        routine(*arguments)


def _in_slices(
    routine: Callable[..., None], stacks: Sequence[Stack], options: Sequence[bool], slices: int
) -> None:
    first, *rest = zip(*(np.array_split(each, slices) for each in stacks), strict=True)
    started = []
    try:
        for each in rest:
            started.append(_workers().submit(_quietly, routine, *each, *options))
        _quietly(routine, *first, *options)
    finally:  # even after an interrupt, since the workers write to memory that is about to be freed
        wait(started)
    for future in started:
        future.result()
