"""The cuDNN flags that programs set. As in PyTorch on a CPU, they have no effect."""

import contextlib
from collections.abc import Iterator

from tinydnn.cuda import is_available

__all__ = [
    "allow_tf32",
    "benchmark",
    "deterministic",
    "enabled",
    "flags",
    "is_available",
    "version",
]

allow_tf32 = True
benchmark = False
deterministic = False
enabled = True


def version() -> None:
    """None: there is no cuDNN."""


@contextlib.contextmanager
def flags(enabled: bool = False, benchmark: bool = False, **others: object) -> Iterator[None]:
    """Accept cuDNN's settings for a ``with`` block."""
    yield
