"""Running one function in several processes, which all end when one of them fails."""

from __future__ import annotations

import contextlib
import multiprocessing
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from tinydnn._platform import end_with_parent

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "spawn",
    "start_processes",
]

_SECONDS_BEFORE_KILL = 30


class ProcessException(Exception):
    """The failure of process number `error_index`."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg)
        self.msg, self.error_index, self.error_pid = msg, error_index, error_pid

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.error_pid)


class ProcessRaisedException(ProcessException):
    """A process raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException):
    """A process exited with a code other than 0, or was ended by a signal."""

    def __init__(
        self,
        msg: str,
        error_index: int,
        error_pid: int,
        exit_code: int,
        signal_name: str | None = None,
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code, self.signal_name = exit_code, signal_name

    def __reduce__(self) -> tuple[Any, ...]:
        kind, arguments = super().__reduce__()
        return kind, (*arguments, self.exit_code, self.signal_name)


class ProcessContext:
    """The processes that ``spawn(..., join=False)`` has started."""

    def __init__(self, processes: list[BaseProcess], reports: list[Connection]) -> None:
        self.processes, self._reports = processes, reports
        self._running = set(range(len(processes)))

    def pids(self) -> list[int]:
        """The id of each process."""
        return [each.pid or 0 for each in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait until a process ends, and tell whether all have.

        If one has failed, the rest get `grace_period` seconds, are then ended, and this raises.
        """
        # A long traceback holds its process up until it is read, so reports are awaited too.
        ends = {i: (self.processes[i].sentinel, self._reports[i]) for i in sorted(self._running)}
        ready = wait([each for pair in ends.values() for each in pair], timeout) if ends else []
        for index, (sentinel, report) in ends.items():
            if sentinel in ready or report in ready:
                self._finish(index, grace_period)
        return not self._running

    def _finish(self, index: int, grace_period: float | None) -> None:
        process, trace = self.processes[index], None
        self._running.remove(index)
        with self._reports[index] as report, contextlib.suppress(EOFError, OSError):
            trace = report.recv() if report.poll() else None
        if trace is None:
            process.join()
            if not process.exitcode:
                return
        self._end_all(grace_period)
        pid, code = process.pid or 0, process.exitcode or 0
        if trace is not None:
            message = f"\n\n-- Process {index} terminated with the following error:\n{trace}"
            raise ProcessRaisedException(message, index, pid)
        name = {each.value: each.name for each in signal.Signals}.get(-code)
        cause = f"signal {name or -code}" if code < 0 else f"exit code {code}"
        message = f"process {index} terminated with {cause}"
        raise ProcessExitedException(message, index, pid, code, name)

    def _end_all(self, grace_period: float | None) -> None:
        self._join_within(grace_period or 0)
        for process in self.processes:
            process.terminate()
        self._join_within(_SECONDS_BEFORE_KILL if grace_period is None else grace_period)
        for process, report in zip(self.processes, self._reports, strict=True):
            process.kill()
            process.join()
            report.close()
        self._running.clear()

    def _join_within(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0))


class SpawnContext(ProcessContext):
    """The older name of ``ProcessContext``."""


def _run(fn: Callable[..., object], index: int, args: Iterable[Any], report: Connection) -> None:
    end_with_parent()
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass
    except Exception:
        trace = traceback.format_exc()
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()  # the report may lead to this process being ended at once
        report.send(trace)
        sys.exit(1)


def start_processes(
    fn: Callable[..., object],
    args: Iterable[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """``spawn``, with a choice of "spawn", "fork" or "forkserver"."""
    context: Any = multiprocessing.get_context(start_method)
    processes, reports, args = [], [], tuple(args)
    try:
        for index in range(nprocs):
            report, theirs = context.Pipe(duplex=False)
            with theirs:
                process = context.Process(
                    target=_run, args=(fn, index, args, theirs), daemon=daemon
                )
                process.start()
            processes.append(process)
            reports.append(report)
    except BaseException:
        ProcessContext(processes, reports)._end_all(None)
        raise
    started = ProcessContext(processes, reports)
    while join and not started.join():
        pass
    return None if join else started


def spawn(
    fn: Callable[..., object],
    args: Iterable[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call ``fn(i, *args)`` in each of `nprocs` new processes, and wait for them if `join`.

    If one fails, the others are ended and its error is raised here.
    """
    return start_processes(fn, args, nprocs, join, daemon, start_method)
