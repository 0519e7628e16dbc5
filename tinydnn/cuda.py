"""What programs ask about CUDA before they settle for the CPU."""

from __future__ import annotations

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all"]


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


def empty_cache() -> None:
    """Free the GPUs' cached memory. There are none, so as in PyTorch nothing happens."""
