"""Time tinydnn beside PyTorch.

Each library runs in a process of its own. They take short turns, so that both meet the same noise,
and the idle one is stopped, so that its spinning threads take nothing from the other. The ratio is
the median over the turns of PyTorch's time over tinydnn's. Memory is each process's peak
resident size.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import multiprocessing
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import workloads

LIBRARIES = ("tinydnn", "torch")
TURN_SECONDS = 0.1
CHECKED_STEPS = 3


def mul(lib: Any, size: int = 16) -> Callable[[], Any]:
    a, b = lib.full((size,), 2.0), lib.full((size,), 3.0)
    return lambda: a * b


def mul_backward(lib: Any, size: int = 16) -> Callable[[], Any]:
    a, b = (lib.full((size,), value, requires_grad=True) for value in (2.0, 3.0))
    ones = lib.ones(size)

    def step() -> Any:
        a.grad = b.grad = None
        (a * b).backward(ones)
        return a.grad

    return step


# Each case's own shape, then its neighbours.
CASES: dict[str, list[dict[str, int]]] = {
    "mul": [{}, {"size": 1}, {"size": 1000}],
    "mul_backward": [{}, {"size": 1}, {"size": 1000}],
    "tiny_mlp": [{}, {"batch": 17, "width": 24}, {"batch": 64, "width": 50}],
    "mlp": [{}, {"batch": 64, "width": 200}, {"batch": 200, "width": 320}],
    "cnn": [{}, {"batch": 32, "width": 24}, {"batch": 100, "width": 48}],
    "gpt": [{}, {"batch": 8, "width": 96}, {"batch": 24, "width": 160}],
    "hardswish_detector": [{}, {"width": 24}, {"batch": 2, "width": 40}],
    "dual_path": [{}, {"width": 48}, {"batch": 2, "width": 80}],
    "softplus_tanh_neck": [{}, {"width": 48}, {"batch": 2, "width": 80}],
    "skipgram": [{}, {"batch": 500, "width": 64}, {"batch": 2048, "width": 128}],
}


def make_step(lib: Any, case: str, shape: dict[str, int]) -> Callable[[], Any]:
    if not hasattr(workloads, case):
        return {"mul": mul, "mul_backward": mul_backward}[case](lib, **shape)
    workload = getattr(workloads, case)(lib, **shape)
    if workload.optimizer is None:
        return lib.no_grad()(lambda: workload.forward(*workload.inputs))  # type: ignore[no-any-return]
    optimizer = workload.optimizer()

    def step() -> Any:
        optimizer.zero_grad()
        loss = workload.forward(*workload.inputs)
        loss.backward()
        optimizer.step()
        return loss

    return step


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def serve(pipe: Connection, library: str, threads: int, case: str, shape: dict[str, int]) -> None:
    """Send the first steps' results; then, at each request, a step's seconds and peak memory."""
    lib = importlib.import_module(library)
    lib.set_num_threads(threads)
    step = make_step(lib, case, shape)
    pipe.send([step().detach().numpy().copy() for _ in range(CHECKED_STEPS)])
    while pipe.recv():
        step()  # the other process has emptied the caches
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
            repeats = 1 + steps // 8
            for _ in range(repeats):
                step()
            steps += repeats
        pipe.send((elapsed / steps, peak_megabytes()))


class Worker:
    """A library's process, stopped except during its turns."""

    def __init__(self, *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, *arguments))
        self.process.start()
        theirs.close()
        self.results = self._answer()

    def _signal(self, number: int) -> None:
        assert self.process.pid is not None
        os.kill(self.process.pid, number)

    def _answer(self) -> Any:
        answer = self.pipe.recv()
        self._signal(signal.SIGSTOP)
        return answer

    def turn(self) -> float:
        self._signal(signal.SIGCONT)
        self.pipe.send(True)
        seconds, self.megabytes = self._answer()
        return float(seconds)

    def close(self) -> None:
        self.process.kill()
        self.process.join()


def compare(case: str, shape: dict[str, int], threads: int, turns: int) -> str:
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(contextlib.closing(Worker(library, threads, case, shape)))
            for library in LIBRARIES
        ]
        ours, theirs = (worker.results for worker in workers)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, err_msg=case)
        times = [[worker.turn() for worker in workers] for _ in range(turns + 2)][2:]
    medians = [f"{statistics.median(column) * 1e6:,.1f}" for column in zip(*times, strict=True)]
    ratio = statistics.median(theirs / ours for ours, theirs in times)
    label = " ".join([case, *(f"{name}={value}" for name, value in shape.items())])
    memory = " | ".join(f"{worker.megabytes:.0f}" for worker in workers)
    return f"| {label} | {' | '.join(medians)} | {ratio:.2f} | {memory} |"


def import_seconds() -> Iterator[float]:
    code = "import numpy, time; t = time.time(); import tinydnn; print(time.time() - t)"
    for _ in range(7):
        yield float(subprocess.check_output([sys.executable, "-I", "-c", code]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--no-neighbours", action="store_true", help="only each case's own shape")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")

    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    print(f"{cpu}; {args.threads} threads for each library", flush=True)
    subprocess.run([sys.executable, "-I", "-c", "import tinydnn as t; t.show_config()"], check=True)
    print(f"import tinydnn, after NumPy: {statistics.median(import_seconds()):.3f} s\n")
    print("| case | tinydnn, µs | PyTorch, µs | times faster | tinydnn, MB | PyTorch, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for case in args.cases or CASES:
        for shape in CASES[case][: 1 if args.no_neighbours else None]:
            print(compare(case, shape, args.threads, args.turns), flush=True)


if __name__ == "__main__":
    main()
