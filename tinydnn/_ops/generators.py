"""Streams of random numbers, and the default one."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from tinydnn import _core
from tinydnn._autograd.tape import wrap
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import unwrap
from tinydnn._types import Device, check_device
from tinydnn._types import device as DeviceType

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


class Generator:
    """A stream of random numbers. A seed gives the same stream at any number of threads."""

    device = DeviceType()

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
                "that tinydnn's get_state() returned. One from PyTorch cannot be used; set a seed"
            )
        _core.copy_into(self._state, array)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (), self.get_state()

    def __setstate__(self, state: Tensor) -> None:
        self.set_state(state)


default_generator = Generator()
default_generator.seed()
_core.set_random_state(default_generator._state)


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, and return it."""
    return default_generator.manual_seed(seed)


def initial_seed() -> int:
    """The default generator's seed."""
    return default_generator.initial_seed()


def seed() -> int:
    """Seed the default generator from the operating system, and return the seed."""
    return default_generator.seed()


def get_rng_state() -> Tensor:
    """The default generator's state."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Resume the default generator at a state from ``get_rng_state``."""
    default_generator.set_state(new_state)
