"""What is timed: each case's shapes, and the two cases that are not models."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import training_loops
import unrepeated
import workloads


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
SHAPES: dict[str, list[dict[str, int]]] = {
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
OPS = {"mul": mul, "mul_backward": mul_backward}
MODELS = [name for name in SHAPES if name not in OPS]
LOOPS = {loop.__name__: loop for loop in (*training_loops.LOOPS, *unrepeated.LOOPS)}
SHAPES |= {name: [{}] for name in LOOPS}
SHAPES |= {
    "per_sample_mlp": [{}, {"batch": 16, "width": 50}, {"batch": 128, "width": 256}],
    "per_sample_cnn": [{}, {"batch": 20, "width": 8}, {"batch": 128, "width": 32}],
    "ensemble": [{}, {"batch": 8, "width": 20}, {"batch": 100, "width": 64}],
    "hessian": [{}, {"batch": 16, "width": 6}, {"batch": 300, "width": 20}],
}


class Case(NamedTuple):
    name: str
    shape: dict[str, int]

    def workload(self, lib: Any) -> workloads.Workload:
        built: workloads.Workload = getattr(workloads, self.name)(lib, **self.shape)
        return built

    def __str__(self) -> str:
        return " ".join([self.name, *(f"{name}={value}" for name, value in self.shape.items())])
