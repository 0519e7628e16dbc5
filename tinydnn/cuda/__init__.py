"""Stand-ins for ``torch.cuda``, so that portable programs run. They report that there is no GPU."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

from tinydnn._types import Device

__all__ = [
    "BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "HalfTensor", "IntTensor",
    "LongTensor", "OutOfMemoryError", "current_device", "device_count", "empty_cache",
    "get_rng_state_all", "is_available", "is_bf16_supported", "is_initialized", "manual_seed",
    "manual_seed_all", "max_memory_allocated", "max_memory_reserved", "memory_allocated",
    "memory_reserved", "reset_peak_memory_stats", "set_device", "set_rng_state_all", "synchronize",
]  # fmt: skip

_NO_GPU = "tinydnn runs on the CPU only"


class OutOfMemoryError(RuntimeError):
    """A GPU's memory has run out. Programs may catch it, but nothing raises it."""


def is_available() -> bool:
    """False: tinydnn runs on the CPU only."""
    return False


def device_count() -> int:
    """0: tinydnn runs on the CPU only."""
    return 0


def manual_seed(seed: int) -> None:
    """Seed the current GPU. There is none, so as in PyTorch nothing happens."""


def manual_seed_all(seed: int) -> None:
    """Seed every GPU. There are none, so as in PyTorch nothing happens."""


def get_rng_state_all() -> list[Any]:
    """The state of every GPU's generator, which is an empty list."""
    return []


def set_rng_state_all(new_states: Iterable[Any]) -> None:
    """Restore every GPU's generator. There are none, so as in PyTorch nothing happens."""


def empty_cache() -> None:
    """Free the GPUs' cached memory. There are none, so as in PyTorch nothing happens."""


def is_initialized() -> bool:
    """False: tinydnn runs on the CPU only."""
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """False: there is no GPU to support it."""
    return False


def synchronize(device: Device = None) -> None:
    """Wait for a GPU's work. There is none, so it returns at once."""


def memory_allocated(device: Device = None) -> int:
    """0: no memory is on a GPU."""
    return 0


max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated


def reset_peak_memory_stats(device: Device = None) -> None:
    """Does nothing, since the peak is always 0."""


def current_device() -> NoReturn:
    """Raises an error: there is no GPU."""
    raise RuntimeError(f"cuda.current_device: {_NO_GPU}")


def set_device(device: Device) -> None:
    """Raises an error, unless the index is negative, which in PyTorch means no GPU."""
    if not isinstance(device, int) or device >= 0:
        raise RuntimeError(f"cuda.set_device: {_NO_GPU}")


class _GpuTensorType(type):
    def __call__(cls, *data: Any, **options: Any) -> NoReturn:
        raise RuntimeError(f"cuda.{cls.__name__}: {_NO_GPU}")

    @property
    def dtype(cls) -> NoReturn:  # which `Tensor.type` asks for
        raise RuntimeError(f"cuda.{cls.__name__}: {_NO_GPU}")


class FloatTensor(metaclass=_GpuTensorType):
    """A type that no tensor has. Calling it raises an error."""


class DoubleTensor(metaclass=_GpuTensorType):
    """A type that no tensor has. Calling it raises an error."""


class HalfTensor(metaclass=_GpuTensorType):
    """A type that no tensor has. Calling it raises an error."""


class LongTensor(metaclass=_GpuTensorType):
    """A type that no tensor has. Calling it raises an error."""


class IntTensor(metaclass=_GpuTensorType):
    """A type that no tensor has. Calling it raises an error."""


class ByteTensor(metaclass=_GpuTensorType):
    """A type that no tensor has. Calling it raises an error."""


class BoolTensor(metaclass=_GpuTensorType):
    """A type that no tensor has. Calling it raises an error."""
