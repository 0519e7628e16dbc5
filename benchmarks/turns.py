"""Timing steps against each other.

Each runs in a process of its own. They take short turns, so that all meet the same noise, and the
idle ones are stopped, so that their spinning threads take nothing from the others.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import re
import signal
import statistics
import time
from collections.abc import Callable, Collection, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cases import Case

TURN_SECONDS = 0.1
WARM_UP_TURNS = 2
CHECKED_STEPS = 6  # a compiled step is fused from the fourth or fifth
# A peer leaves after so many turns if its best takes so many times the fastest peer's median.
TRIAL_TURNS, CLEARLY_SLOWER = 3, 1.3

# PyTorch and its compiler take seconds to import, so peers fork from a process that has done it.
WITH_PYTORCH = multiprocessing.get_context("forkserver")
WITH_PYTORCH.set_forkserver_preload(["torch", "torch._dynamo", "torch._inductor.compile_fx"])
_FRESH = multiprocessing.get_context("spawn")


class Step(NamedTuple):
    run: Callable[..., Any]
    inputs: tuple[Any, ...] = ()
    wait: Callable[[], object] = lambda: None  # for work that `run` only began
    flops: int = 0  # only of a yardstick, which computes something other than the case


Builder = Callable[[Case, int], Step]


def _values(result: Any) -> Any:
    if isinstance(result, list):  # of large arrays, so a sample of each must do
        return np.concatenate([_values(each).ravel()[::37] for each in result])
    return np.array(result.detach().float().numpy() if hasattr(result, "detach") else result)


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _serve(pipe: Connection, build: Builder, case: Case, threads: int, may_fail: bool) -> None:
    """Send the first steps' results; then, at each request, a step's seconds and peak memory."""
    try:
        run, inputs, wait, flops = build(case, threads)
        start = time.perf_counter()
        results = [] if flops else [_values(run(*inputs)) for _ in range(CHECKED_STEPS)]
    except Exception as error:
        if not may_fail:
            raise
        pipe.send(f"{type(error).__name__}: {error}".splitlines()[0])
        return
    pipe.send((results, time.perf_counter() - start, flops))
    while pipe.recv():
        run(*inputs)  # the other processes have emptied the caches
        wait()
        steps, start = 0, time.perf_counter()
        while time.perf_counter() - start < TURN_SECONDS:
            repeats = 1 + steps // 8
            for _ in range(repeats):
                run(*inputs)
            steps += repeats
        wait()
        pipe.send(((time.perf_counter() - start) / steps, peak_megabytes()))


class Runner:
    """A step's process, stopped except during its turns, and what it has measured."""

    def __init__(self, is_peer: bool, *arguments: Any) -> None:
        context = WITH_PYTORCH if is_peer else _FRESH
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, *arguments))
        self._process.start()
        theirs.close()
        self.times: list[float] = []
        self.failure = ""

    def prepare(self) -> None:
        answer = self._answer()
        if isinstance(answer, str):
            self.failure = answer
        else:
            self.results, self._first_seconds, self.flops = answer

    def _signal(self, number: int) -> None:
        assert self._process.pid is not None
        os.kill(self._process.pid, number)

    def _answer(self) -> Any:
        answer = self._pipe.recv()
        if not isinstance(answer, str):  # after a failure it is on its way out
            self._signal(signal.SIGSTOP)
        return answer

    def turn(self) -> float:
        self._signal(signal.SIGCONT)
        self._pipe.send(True)
        seconds, self.megabytes = self._answer()
        return float(seconds)

    def close(self) -> None:
        # Given the chance to end by itself, it removes the semaphores that libraries made.
        if self._process.is_alive():
            with contextlib.suppress(OSError):
                self._signal(signal.SIGCONT)
                self._pipe.send(False)
        self._process.join(2)
        self._process.kill()
        self._process.join()

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def start_up(self) -> float:
        """How much longer the first steps took than later ones."""
        return max(float(self._first_seconds) - CHECKED_STEPS * self.seconds, 0)

    def lead_over(self, other: Runner) -> float:
        """The median, over the turns that both took, of how many times faster it was."""
        return statistics.median(b / a for a, b in zip(self.times, other.times, strict=False))


class Race(NamedTuple):
    threads: int
    turns: int

    def run(
        self,
        case: Case,
        builders: Mapping[str, Builder],
        peers: Collection[str] = (),
        may_fail: Collection[str] = (),
        tolerance: float = 1e-4,
    ) -> dict[str, Runner]:
        """Check each step's results against the first's, and time them.

        Only the fastest of `peers` matters, so clearly slower ones leave early.
        """
        runners: dict[str, Runner] = {}
        with contextlib.ExitStack() as stack:
            for name, build in builders.items():
                runners[name] = Runner(name in peers, build, case, self.threads, name in may_fail)
                stack.callback(runners[name].close)
                runners[name].prepare()
            active = {name: runner for name, runner in runners.items() if not runner.failure}
            expected = next(iter(active.values())).results
            for name, runner in active.items():
                if not runner.flops:
                    bounds: dict[str, Any] = {"rtol": tolerance, "atol": tolerance / 10}
                    np.testing.assert_allclose(
                        runner.results,
                        expected,
                        **bounds,
                        equal_nan=False,
                        err_msg=f"{case}: {name}",
                    )
            for turn in range(-WARM_UP_TURNS, self.turns):
                if turn == TRIAL_TURNS:
                    _drop_slower(active, [name for name in peers if name in active])
                for runner in active.values():
                    seconds = runner.turn()
                    if turn >= 0:
                        runner.times.append(seconds)
        return runners


def _drop_slower(active: dict[str, Runner], peers: list[str]) -> None:
    fastest = min((active[name].seconds for name in peers), default=0)
    for name in peers:
        if min(active[name].times) > CLEARLY_SLOWER * fastest:
            del active[name]
