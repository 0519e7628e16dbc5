"""The threads that an epoch runs on. Their number adapts to the load and changes no result."""

from __future__ import annotations

import resource
import time
from typing import NamedTuple

from tinydnn import _core

_POLL_SECONDS, _RETRY_SECONDS = 0.1, 3.0
_MOST_PREEMPTIONS = 40  # per second; more suggests that other processes share our cores


class _Usage(NamedTuple):
    wall: float
    cpu: float
    preemptions: int

    @staticmethod
    def now() -> _Usage:
        used = resource.getrusage(resource.RUSAGE_SELF)
        return _Usage(time.monotonic(), time.process_time(), used.ru_nivcsw)


class Team:
    """Keeps this thread to our own loops, because oneDNN's sums depend on the thread count."""

    def __init__(self, workers: int) -> None:
        self._most = self.threads = min(workers, _core.num_threads())
        self._retry = 0.0

    def __enter__(self) -> None:
        self._last = _Usage.now()
        _core.confine(self._most, self.threads)

    def __exit__(self, *error: object) -> None:
        _core.confine(0, 0)

    def follow_load(self, now: float) -> None:
        """Each kernel waits for every thread, so one that shares its core stalls them all."""
        if now - self._last.wall < _POLL_SECONDS:
            return
        before, self._last = self._last, _Usage.now()
        wall, cpu, preemptions = (new - old for new, old in zip(self._last, before, strict=True))
        crowded = cpu < (self.threads - 0.3) * wall and preemptions > _MOST_PREEMPTIONS * wall
        if crowded:
            self.threads, self._retry = max(self.threads // 2, 1), now + _RETRY_SECONDS
        elif now > self._retry:
            self.threads = self._most
        _core.confine(self._most, self.threads)
