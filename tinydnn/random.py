"""The default generator's seed and state."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from tinydnn._ops.generators import get_rng_state, initial_seed, manual_seed, seed, set_rng_state

__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[object] | None = None, enabled: bool = True, *, device_type: str = "cuda"
) -> Iterator[None]:
    """Put the default generator's state back afterwards. There are no other devices to fork."""
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
