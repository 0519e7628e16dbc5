"""Time tinydnn beside PyTorch, JAX, ONNX Runtime and OpenVINO.

Times are medians over interleaved turns, and a ratio is the median of each turn's ratio. A time in
parentheses is a clearly slower peer's, which left after a few turns. "PyTorch tuned" has
channels-last images and a fused optimizer, as does torch.compile, which is frozen for inference.
Compiling is the extra time of the first calls. Memory is a process's peak resident size.
"""

from __future__ import annotations

import argparse
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from cases import SHAPES, Case
from tables import TABLES, Table
from turns import Race


def _python(code: str) -> str:
    return subprocess.check_output([sys.executable, "-I", "-c", code], text=True)


def import_seconds() -> float:
    code = "import numpy, time; t = time.time(); import tinydnn; print(time.time() - t)"
    return statistics.median(float(_python(code)) for _ in range(7))


def show(table: Table, cases: Sequence[Case], race: Race) -> None:
    print(f"\n## {table.title}\n", flush=True)
    notes: list[str] = []
    ratios = []
    for index, case in enumerate(cases):
        row = table.row(race, case, notes)
        if not index:
            print(f"| case | {' | '.join(row)} |\n|---|{'--:|' * len(row)}")
        print(f"| {case} | {' | '.join(row.values())} |", flush=True)
        ratios += [float(row["times faster"])] if "times faster" in row else []
    if ratios:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    for note in notes:
        print(f"\n{note}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(SHAPES)} (default: all)")
    parser.add_argument(
        "--table", action="append", choices=TABLES, help="may be repeated (default: all)"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--no-neighbours", action="store_true", help="only each case's own shape")
    args = parser.parse_args()
    tables = {name: TABLES[name] for name in args.table or TABLES}
    if unknown := set(args.cases).difference(*(table.cases for table in tables.values())):
        parser.error(f"not a case of {', '.join(tables)}: {', '.join(sorted(unknown))}")
    if min(args.threads, args.turns) < 1:
        parser.error("--threads and --turns must be at least 1")

    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    config = _python("import tinydnn; tinydnn.show_config()")
    print(f"{cpu}; {args.threads} threads for each library\n{config}", end="", flush=True)
    if "eager" in tables:
        print(f"import tinydnn, after NumPy: {import_seconds():.3f} s")
    for name, table in tables.items():
        cases = [
            Case(case, shape)
            for case in args.cases or table.cases
            if case in table.cases
            for shape in SHAPES[case][: 1 if args.no_neighbours else None]
        ]
        if cases and name == "bf16" and "bf16 primitives" not in config:
            print("\nThere is no bf16 table, since this CPU lacks the instructions.")
        elif cases:
            show(table, cases, Race(args.threads, args.turns))


if __name__ == "__main__":
    main()
