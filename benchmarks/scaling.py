"""Time and memory at ten times the graph's length and at ten times the tensors' size."""

from __future__ import annotations

import multiprocessing
import time

from turns import peak_megabytes

import tinydnn


def measure(length: int, size: int, compiled: bool) -> tuple[float, float, float]:
    """The seconds of the first four steps together and of a later one, and the memory they add."""
    weight = tinydnn.ones(size, requires_grad=True)

    @tinydnn.compile(fullgraph=True, disable=not compiled)
    def step(y: tinydnn.Tensor) -> None:
        weight.grad = None
        for _ in range(length):
            y = (y * weight).sin()
        y.sum().backward()

    x, before, times = tinydnn.ones(size), peak_megabytes(), []
    for _ in range(60 if compiled and size < 100 else 9):
        start = time.perf_counter()
        step(x)
        times.append(time.perf_counter() - start)
    return sum(times[:4]), min(times[4:]), peak_megabytes() - before


def main() -> None:
    print("| | ops | elements | first four steps, s | a step, ms | MB |\n|---|--:|--:|--:|--:|--:|")
    for compiled, length in ((False, 10_000), (True, 250)):
        for shape in ((length, 8), (10 * length, 8), (5, 2_000_000), (5, 20_000_000)):
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                first, later, megabytes = fresh.apply(measure, (*shape, compiled))
            cells = ["compiled" if compiled else "eager", f"{2 * shape[0]:,}", f"{shape[1]:,}"]
            cells += [f"{first:.2f}", f"{later * 1e3:.2f}", f"{megabytes:.0f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
