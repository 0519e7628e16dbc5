"""Random tensors and their generators."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tinydnn import _core
from tinydnn._core import Array, Distribution
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.creation import converted, leaf
from tinydnn._ops.write import copy_
from tinydnn._tape import wrap
from tinydnn._types import Device, check_device, sizes

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


class Generator:
    """A stream of random numbers. A seed gives the same stream at any number of threads."""

    def __init__(self, device: Device = None) -> None:
        check_device(device)
        self._state = _core.empty((2,), DType.int64)  # the seed, and how many draws it has given
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Generator:
        """Start the stream that `seed` names."""
        seed = int(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"manual_seed: {seed} does not fit in 64 bits")
        _core.fill(self._state.select(0, 0), (seed + 2**63) % 2**64 - 2**63)
        _core.fill(self._state.select(0, 1), 0)
        return self

    def seed(self) -> int:
        """Seed from the operating system, and return the seed."""
        return self.manual_seed(int.from_bytes(os.urandom(8), "little")).initial_seed()

    def initial_seed(self) -> int:
        """The seed of the current stream."""
        return int(self._state.select(0, 0).item()) % 2**64

    def get_state(self) -> Tensor:
        """A tensor from which ``set_state`` resumes the stream."""
        return wrap(self._state).clone()

    def set_state(self, new_state: Tensor) -> Generator:
        """Resume the stream at a state that ``get_state`` returned."""
        array = unwrap("set_state", new_state)
        if (array.shape, array.dtype) != ((2,), DType.int64):
            raise RuntimeError(
                f"set_state: a {array.dtype.name} tensor of shape {array.shape} is not a state "
                "that get_state() returned"
            )
        _core.copy_into(self._state, array)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (), self.get_state()

    def __setstate__(self, state: Tensor) -> None:
        self.set_state(state)


default_generator = Generator()
default_generator.seed()


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, and return it."""
    return default_generator.manual_seed(seed)


def draw(
    generator: Generator | None,
    distribution: Distribution,
    shape: Sequence[int],
    dtype: DType | None = None,
    bound: int = 0,
) -> Array:
    generator = generator or default_generator
    if not isinstance(generator, Generator):
        raise TypeError(f"random: expected a Generator, got {type(generator).__name__}")
    return _core.random(
        generator._state, distribution, shape, dtype or _core.default_float(), bound
    )


def rand(
    *shape: int | Sequence[int],
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform random numbers in [0, 1)."""
    array = draw(generator, Distribution.uniform, sizes(shape, size), dtype)
    return leaf(array, device, requires_grad)


def randn(
    *shape: int | Sequence[int],
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal random numbers with mean 0 and variance 1."""
    array = draw(generator, Distribution.normal, sizes(shape, size), dtype)
    return leaf(array, device, requires_grad)


def randint(
    low: int = 0,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Random integers in [low, high): ``randint(high, size)`` or ``randint(low, high, size)``."""
    if isinstance(high, Sequence):
        high, size = None, high
    if size is None:
        raise TypeError("randint: size is missing; it must be a tuple, such as (3,)")
    low, high = (0, int(low)) if high is None else (int(low), int(high))
    if not 0 < high - low < 2**63:
        raise RuntimeError(f"randint: cannot draw from low {low} up to high {high}")
    array = draw(generator, Distribution.integer, size, bound=high - low)
    if low:
        _core.add(array, low, array)
    return leaf(converted(array, dtype or DType.int64), device, requires_grad)


def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """The integers 0 to n - 1 in random order."""
    array = draw(generator, Distribution.permutation, (n,))
    return leaf(converted(array, dtype or DType.int64), device, requires_grad)


def rand_like(
    input: Tensor, *, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """``rand`` with the shape and dtype of `input`."""
    array = unwrap("rand_like", input)
    return rand(array.shape, dtype=dtype or array.dtype, device=device, requires_grad=requires_grad)


def randn_like(
    input: Tensor, *, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """``randn`` with the shape and dtype of `input`."""
    array = unwrap("randn_like", input)
    dtype = dtype or array.dtype
    return randn(array.shape, dtype=dtype, device=device, requires_grad=requires_grad)


def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """``randint`` with the shape and dtype of `input`."""
    array = unwrap("randint_like", input)
    dtype = dtype or array.dtype
    return randint(low, high, array.shape, dtype=dtype, device=device, requires_grad=requires_grad)


def _refill(
    input: Tensor, generator: Generator | None, kind: Distribution, shift: float, scale: float
) -> Tensor:
    precise = DType.float32 if input.dtype is DType.bfloat16 else input.dtype
    values = draw(generator, kind, input.shape, precise)
    return copy_(input, wrap(_core.add_product(float(shift), values, float(scale), values)))


def uniform_(
    input: Tensor, a: float = 0, b: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with uniform random numbers from `a` to `b`."""
    if a > b:
        raise RuntimeError(f"uniform_: the lower bound {a} exceeds the upper bound {b}")
    return _refill(input, generator, Distribution.uniform, a, b - a)


def normal_(
    input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with normal random numbers."""
    if std < 0:
        raise RuntimeError(f"normal_: std must not be negative, got {std}")
    return _refill(input, generator, Distribution.normal, mean, std)
