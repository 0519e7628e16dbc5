"""What a record holds, and how its inputs are made."""

import contextlib
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import tinydnn

# The three sizes that a record's shapes are built from. LARGE reaches oneDNN and threads.
SMALL, LARGE = (2, 3, 4), (36, 40, 50)

# The sizes of what these records compute follow their values.
UNSTEADY = (
    "masked_select", "repeat_interleave each", "nonzero", "where alone", "unique", "bincount",
)  # fmt: skip


class Library:
    """Stands for tinydnn, or for PyTorch while that is the oracle."""

    current = tinydnn

    def __init__(self, path=""):
        self._path = path

    def __getattr__(self, name):
        return operator.attrgetter(self._path + name)(Library.current)


T, F = Library(), Library("nn.functional.")


@contextlib.contextmanager
def using(library):
    Library.current = library
    try:
        yield
    finally:
        Library.current = tinydnn


def one(a, b, c):
    return [(a, b, c)]


def pair(a, b, c):
    return [(a, b, c), (a, b, c)]


@functools.lru_cache(64)
def _drawn(high, shape):
    return np.random.default_rng(7).integers(high, size=shape)


def ids(high, *shape):
    """The same indices for every library, with repeats. A race should not time drawing them."""
    return _drawn(high, shape).copy()


@dataclass
class OpCase:
    name: str
    op: Callable
    reference: Callable  # in NumPy
    shapes: Callable = one
    domain: tuple = (-4, 4)
    kinks: tuple = ()
    elementwise: bool = False
    integers: bool = False  # whether it also takes integer tensors
    constant_inputs: bool = True  # whether it is well conditioned along a dim that is constant
    orders: int = 3  # of the derivatives that it has
    roundings: int = 1  # how many times a composed op rounds to its dtype on the way

    def inputs(self, shapes, seed=0):
        rng = np.random.default_rng(seed)
        values = [np.asarray(rng.uniform(*self.domain, shape)) for shape in shapes]
        for kink in self.kinks:
            values = [np.where(abs(x - kink) < 0.05, kink + 0.1, x) for x in values]
        return values


def outputs(result):
    return list(result) if isinstance(result, (tuple, list)) else [result]
