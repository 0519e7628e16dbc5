"""The one way to LAPACK: a kernel that calls back into Python, so a captured step replays it.

The kernel's operands are contiguous, results first. All have the same leading dims, the batch.
Its integers are

    len(batch), *batch, job, and for each operand: dtype, len(core), *core

where `core` is the operand's shape after the batch. A job stands for a routine with its options.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tinydnn import _core
from tinydnn._core import Array, dtype

if TYPE_CHECKING:
    from tinydnn._ops.matrices.threads import Stack

Shape = tuple[int, ...]
# The last result of a routine that can fail: for each matrix 0, or else LAPACK's code.
INFO: tuple[Shape, dtype] = ((), dtype.int32)
_NUMPY_TYPES = {each.value: np.dtype(each.name) for each in (dtype.float32, dtype.float64, INFO[1])}


class LinAlgError(RuntimeError):
    """A matrix is singular or not positive-definite, or could not be decomposed."""

    __module__ = "tinydnn.linalg"


class _Job(NamedTuple):
    routine: Callable[..., tuple[int, int] | None]  # gives the first failure's place and code
    options: tuple[bool, ...]
    failure: str | None


_jobs: list[_Job] = []
_adding = threading.Lock()


def lapack(
    routine: str,
    batch: Shape,
    inputs: Sequence[Array],
    results: Sequence[tuple[Shape, dtype]],
    *options: bool,
    failure: str | None = None,
) -> list[Array]:
    """The results of the function of routines.py that has this name.

    Each of `results` is a shape, less the batch, and a dtype. With `failure`, the last is ``INFO``,
    and a code other than 0 raises that message, with its {matrix} and {code} filled in.
    """
    outputs = [_core.empty(batch + core, kind) for core, kind in results]
    dense = [each if each.is_contiguous() else _core.contiguous(each) for each in inputs]
    rank = len(batch)
    integers = [rank, *batch, _job_number(routine, options, failure)]
    for array in (*outputs, *dense):
        core = array.shape[rank:]
        integers += (array.dtype.value, len(core), *core)
    _core.call_back(CALLBACK, outputs, dense, integers)
    return outputs


@functools.cache
def _job_number(routine: str, options: tuple[bool, ...], failure: str | None) -> int:
    from tinydnn._ops.matrices import routines  # with SciPy, which takes a while to load

    with _adding:
        _jobs.append(_Job(functools.partial(routines.run, routine), options, failure))
        return len(_jobs) - 1


def _stacks(memories: Sequence[memoryview], count: int, layouts: Shape) -> list[Stack]:
    """The operands as NumPy arrays, with the batch as one dim."""
    stacks, at = [], 0
    for memory in memories:
        end = at + 2 + layouts[at + 1]
        stacks.append(
            np.ndarray((count, *layouts[at + 2 : end]), _NUMPY_TYPES[layouts[at]], memory)
        )
        at = end
    return stacks


def _lapack(memories: Sequence[memoryview], rank: int, *integers: int) -> None:
    batch, job = integers[:rank], _jobs[integers[rank]]
    # No variable here holds the arrays, since a traceback would outlive their memory.
    failed = job.routine(_stacks(memories, math.prod(batch), integers[rank + 1 :]), job.options)
    if failed and job.failure:
        place = [int(each) for each in np.unravel_index(failed[0], batch)]
        matrix = f"the matrix at {place} in the batch" if batch else "the matrix"
        raise LinAlgError(job.failure.format(matrix=matrix, code=failed[1]))


CALLBACK = _core.add_callback("lapack", _lapack)
