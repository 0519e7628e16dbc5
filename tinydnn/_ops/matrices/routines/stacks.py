"""Declaring a routine, running it on stacks of matrices, and looking at those."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinydnn._ops.matrices.routines.threads import Stack, scipy_linalg, share

Routine = Callable[..., None]
# Beside its arithmetic, a small matrix costs about this many operations, and this many an element.
_WORK_PER_CALL, _WORK_PER_ELEMENT, _SMALL = 5000, 300, 64 * 64


class _Declared(NamedTuple):
    function: Routine
    results: int
    work: float
    fails: bool
    slices: int


_ROUTINES: dict[str, _Declared] = {}


def routine(
    results: int, work: float, *, fails: bool = False, slices: int = 1
) -> Callable[[Routine], Routine]:
    """Declare a routine that takes ``work * n ** 3`` operations for a matrix of size n.

    If it `fails`, its last result is INFO. Up to `slices` threads may share a batch, which pays
    only if it spends its time outside Python's lock and OpenBLAS's.
    """

    def register(function: Routine) -> Routine:
        _ROUTINES[function.__name__] = _Declared(function, results, work, fails, slices)
        return function

    return register


def run(name: str, stacks: Sequence[Stack], options: Sequence[bool]) -> tuple[int, int] | None:
    """Fill the results. If a matrix failed, return the first one's place and code."""
    if not (count := len(stacks[0])):
        return None
    function, results, factor, fails, slices = _ROUTINES[name]
    elements = max(stacks[0].size, stacks[results].size) // count
    # With the factors at hand, one right-hand side takes n * n steps.
    depth = min(stacks[results].shape[1:] + stacks[-1].shape[1:] * name.endswith("_solve"))
    work = factor * (elements * depth + _WORK_PER_ELEMENT * min(elements, _SMALL))
    share(function, stacks, options, work + _WORK_PER_CALL, slices)
    if fails and np.count_nonzero(info := stacks[results - 1]):
        place = int(np.flatnonzero(info)[0])
        return place, int(info[place])
    return None


@functools.cache
def fortran(name: str, kind: np.dtype[Any]) -> Any:
    library = scipy_linalg.blas if name in ("trsm", "trsv") else scipy_linalg.lapack
    return getattr(library, ("s" if kind == np.float32 else "d") + name)


def suits_numpy(A: Stack, largest: int = 32) -> bool:
    """SciPy's wrappers refuse empty matrices."""
    return not A.size or (len(A) > 2 and A.shape[-1] <= largest)


def flipped(A: Stack) -> Stack:
    return A.swapaxes(-1, -2)


def diagonals(A: Stack) -> Stack:
    return A.diagonal(0, -2, -1)


def are_finite(A: Stack) -> Stack:
    return np.asarray(np.isfinite(A).all((1, 2)))
