"""Finding where a program's time goes: in each op, in copies, or in overhead."""

from __future__ import annotations

import contextlib
import enum
import json
import os
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

from tinydnn import _core
from tinydnn._display.timings import Averages, Kind, Span, spans_of

__all__ = ["ProfilerActivity", "profile", "record_function"]

# Kernels report to one queue for the whole process, so profiles that overlap share what it holds.
_running: list[profile] = []
_lock = threading.Lock()


class ProfilerActivity(enum.Enum):
    """The device to profile. Only ``CPU`` works; ``profile`` raises an error for ``CUDA``."""

    CPU = 0
    CUDA = 2


class profile:
    """Time every kernel on every thread, in a ``with`` block or from ``start`` to ``stop``.

        with profile() as prof:
            model(x)
        print(prof.table())

    Run the model once beforehand, because the first call with each shape includes one-time setup.
    `record_shapes` is ignored. Turning on PyTorch's other options, such as `schedule` or
    `profile_memory`, raises NotImplementedError.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        record_shapes: bool = False,
        **lacking: Any,
    ) -> None:
        for activity in activities or ():
            if not isinstance(activity, ProfilerActivity):
                raise TypeError(f"profile: expected a ProfilerActivity, got {activity!r}")
            if activity is not ProfilerActivity.CPU:
                raise RuntimeError(f"profile: tinydnn runs on the CPU only, not on {activity.name}")
        known = "schedule on_trace_ready profile_memory with_stack with_flops with_modules"
        _refuse("profile", lacking, known.split())
        self._events: list[_core.Event] = []
        self._regions: list[Span] = []
        self._start = self._end = 0

    def start(self) -> None:
        """Start profiling, and discard any earlier results of this profile."""
        with _lock:
            if self in _running:
                raise RuntimeError("profile: it is running already")
            _deliver()
            self._events, self._regions, self._end = [], [], 0
            _running.append(self)
            self._start = time.monotonic_ns()
            _core.set_profiling(True)

    def stop(self) -> None:
        """Stop profiling, so that the results can be read."""
        with _lock:
            if self not in _running:
                raise RuntimeError("profile: it is not running; call start() first")
            _core.set_profiling(len(_running) > 1)  # which runs the kernels that wait
            self._end = time.monotonic_ns()
            _deliver()
            _running.remove(self)

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self in _running:
            self.stop()

    def key_averages(self, **lacking: Any) -> Averages:
        """A list with a row for each op and implementation, the slowest first."""
        _refuse("key_averages", lacking, ["group_by_input_shape", "group_by_stack_n"])
        return Averages(self._spans(), self._end - self._start)

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """The results as a table of text, with a row for each op and implementation.

        `sort_by` is "count" or a time such as "cpu_time_total". A `row_limit` of -1 shows every
        row.
        """
        return self.key_averages().table(sort_by, row_limit)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the timeline as JSON for Perfetto or chrome://tracing, gzipped if it ends ".gz"."""
        events = [
            {
                "name": span.name,
                "cat": span.kind.value,
                "ph": "X",
                "ts": (span.start - self._start) / 1000,
                "dur": (span.end - span.start) / 1000,
                "pid": os.getpid(),
                "tid": span.thread,
                "args": {"implementation": span.implementation, "fused": span.fused},
            }
            for span in self._spans()
        ]
        data = json.dumps({"traceEvents": events}).encode()
        if os.fspath(path).endswith(".gz"):
            import gzip  # too slow to import for every program

            data = gzip.compress(data)
        with open(path, "wb") as file:
            file.write(data)

    def _repr_html_(self) -> str | None:
        return self.key_averages()._repr_html_() if self._end else None

    def _spans(self) -> list[Span]:
        if not self._end:
            raise RuntimeError("profile: there are no results until it has run and stopped")
        return spans_of(self._events, self._regions, self._start, self._end)


@contextlib.contextmanager
def record_function(name: str) -> Iterator[None]:
    """A context manager or decorator that gives a block of code a row of its own in profiles."""
    if not isinstance(name, str):
        raise TypeError(f"record_function: expected a name, got {type(name).__name__}")
    start = time.monotonic_ns()
    try:
        yield
    finally:
        for each in tuple(_running):
            thread, end = threading.get_native_id(), time.monotonic_ns()
            each._regions.append(Span(Kind.REGION, name, "", "", thread, start, end))


def _deliver() -> None:
    events = _core.take_events()
    for each in _running:
        each._events += events


def _refuse(function: str, options: dict[str, Any], pytorchs: list[str]) -> None:
    for name, value in options.items():
        if name not in pytorchs:
            raise TypeError(f"{function}: got an unexpected keyword argument {name!r}")
        if value:
            raise NotImplementedError(f"{function}: tinydnn lacks {name}")
