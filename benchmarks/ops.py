"""Race every op record of tests/records against PyTorch, forward and backward.

The libraries take short turns in one process, and a ratio is the median of each turn's ratio.
Memory is how far one call at the large size raises the peak resident size, from an emptied pool.
"""

from __future__ import annotations

import argparse
import ctypes
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from turns import peak_megabytes

sys.path.append(str(Path(__file__).parent.parent / "tests"))
records: Any = import_module("records")

# Most records take one tensor of this shape: as many elements as 32 x 32, and as 512 x 384.
SIZES = {"small": (4, 16, 16), "large": (48, 64, 64)}
DTYPES = ("float32", "float64")
TURN_SECONDS, WARM_UP_CALLS = 0.003, 5
LEAST_MEGABYTES = 1  # the resident size is too coarse to compare less


def step(lib: Any, case: Any, size: tuple[int, ...], dtype: str) -> Callable[[], object]:
    inputs = [
        lib.tensor(values, dtype=getattr(lib, dtype), requires_grad=case.orders > 0)
        for values in case.inputs(case.shapes(*size))
    ]

    def tracked() -> list[Any]:
        records.case.Library.current = lib
        return [out for out in records.case.outputs(case.op(*inputs)) if out.requires_grad]

    seeds = [lib.ones_like(out) for out in tracked()]
    return (lambda: lib.autograd.grad(tracked(), inputs, seeds)) if seeds else tracked


def seconds(run: Callable[[], object]) -> float:
    run()
    calls, start = 0, time.perf_counter()
    while (spent := time.perf_counter() - start) < TURN_SECONDS or not calls:
        run()
        calls += 1
    return spent / calls


def megabytes(run: Callable[[], object]) -> float:
    import_module("tinydnn._core").release_idle_memory()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = peak_megabytes()
    run()
    return peak_megabytes() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--turns", type=int, default=9)
    args = parser.parse_args()
    cases = [case for case in records.CASES if re.search(args.pattern, case.name)]
    if not cases:
        parser.error(f"no record's name matches {args.pattern!r}")
    warnings.simplefilter("ignore")
    libraries = [import_module(name) for name in ("tinydnn", "torch")]
    columns = [(size, dtype) for size in SIZES for dtype in DTYPES]
    print("Each cell has how many times faster tinydnn is, and its time in µs.\n")
    print(f"| op | {' | '.join(map(', '.join, columns))} | MB, tinydnn and PyTorch |")
    print(f"|---|{'--:|' * (len(columns) + 1)}")
    speed, memory = {}, {}
    for case in cases:
        cells, sizes = [], []
        for size, dtype in columns:
            steps = [step(lib, case, SIZES[size], dtype) for lib in libraries]
            for run in steps * WARM_UP_CALLS:
                run()
            turns = [[seconds(run) for run in steps] for _ in range(args.turns)]
            name = f"{case.name} ({size}, {dtype})"
            speed[name] = statistics.median(peer / own for own, peer in turns)
            cells.append(f"{speed[name]:.2f} ({statistics.median(t[0] for t in turns) * 1e6:.0f})")
            if size == "large":
                own, peer = (min(megabytes(run) for _ in range(2)) for run in steps)
                memory[name] = own / max(peer, LEAST_MEGABYTES)
                sizes.append(f"{own:.1f}, {peer:.1f}")
        print(f"| {case.name} | {' | '.join(cells)} | {'; '.join(sizes)} |", flush=True)
    mean = statistics.geometric_mean(speed.values())
    print(f"\nGeometric mean {mean:.2f} over {len(speed)} races, least {min(speed.values()):.2f}")
    print("Under 0.8:", "; ".join(f"{n} {r:.2f}" for n, r in speed.items() if r < 0.8) or "none")
    heavy = "; ".join(f"{name} {ratio:.1f}" for name, ratio in memory.items() if ratio > 2)
    print("Over twice the memory:", heavy or "none")


if __name__ == "__main__":
    main()
