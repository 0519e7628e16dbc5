"""A captured training step on two ranks against one, on the same whole batch and the same cores."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import workloads
from contenders import whole_step

import tinydnn
from tinydnn import distributed

BATCHES = {"tiny_mlp": 32, "mlp": 128, "cnn": 64, "gpt": 16, "skipgram": 1024}
ROUNDS, SECONDS = 5, 0.4


def on_each_rank() -> None:
    distributed.init_process_group()
    ranks, found = distributed.get_world_size(), {}
    for name, batch in BATCHES.items():
        work = getattr(workloads, name)(tinydnn, batch=batch // ranks)
        if ranks > 1:
            whole: Any = tinydnn.nn.ModuleList([work.model])
            whole.forward = work.forward
            work.forward = tinydnn.nn.parallel.DistributedDataParallel(whole)
        step = tinydnn.capture(whole_step(tinydnn, work))
        for _ in range(6):
            start = time.perf_counter()
            step(*work.inputs)
        steps = tinydnn.tensor(int(SECONDS / (time.perf_counter() - start)) + 1)
        distributed.broadcast(steps, 0)
        start = time.perf_counter()
        for _ in range(steps):
            step(*work.inputs)
        seconds = (time.perf_counter() - start) / int(steps)
        grads = [p.grad for p in work.model.parameters() if p.grad is not None]
        found[name] = seconds, sum(4 * each.numel() for each in grads if not each.is_sparse)
    if distributed.get_rank() == 0:
        print(json.dumps(found))


def job(ranks: int, threads: int) -> Any:
    mpiexec = Path(sys.executable).parent / "mpiexec"
    command = [str(mpiexec), "-n", str(ranks), sys.executable, __file__, "rank"]
    variables = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    return json.loads(subprocess.check_output(command, env=variables))


def main() -> None:
    half = max(len(os.sched_getaffinity(0)) // 2, 1)
    rounds = [(job(1, half), job(1, 2 * half), job(2, half)) for _ in range(ROUNDS)]
    print(
        "| case | gradients, kB | one rank, half the cores, µs | all, µs | two ranks, µs | gain |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for name in BATCHES:
        times = [statistics.median(each[i][name][0] for each in rounds) for i in range(3)]
        gain = statistics.median(one[name][0] / two[name][0] for one, _, two in rounds)
        size = f"{rounds[0][0][name][1] / 1000:,.0f}" if rounds[0][0][name][1] else "sparse"
        print(f"| {name} | {size} | {' | '.join(f'{t * 1e6:,.0f}' for t in times)} | {gain:.2f} |")


if __name__ == "__main__":
    on_each_rank() if sys.argv[1:] == ["rank"] else main()
