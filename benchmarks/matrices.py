"""Race linalg against PyTorch's: python benchmarks/matrices.py [threads]"""

from __future__ import annotations

import functools
import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

LIBRARIES: list[Any] = [importlib.import_module(name) for name in ("tinydnn", "torch")]
SHAPES = [(8, 8), (500, 500), (10000, 4, 4), (100, 64, 64)]
OPS: dict[str, Callable[[Any, Any, Any], object]] = {
    "cholesky": lambda linalg, A, B: linalg.cholesky(A),
    "solve_triangular": lambda linalg, A, B: linalg.solve_triangular(A, B, upper=False),
    "solve": lambda linalg, A, B: linalg.solve(A, B),
    "inv": lambda linalg, A, B: linalg.inv(A),
    "slogdet": lambda linalg, A, B: linalg.slogdet(A),
    "eigh": lambda linalg, A, B: linalg.eigh(A),
    "svd": lambda linalg, A, B: linalg.svd(A),
    "qr": lambda linalg, A, B: linalg.qr(A),
    "lstsq": lambda linalg, A, B: linalg.lstsq(A, B),
    "matrix_exp": lambda linalg, A, B: linalg.matrix_exp(A),
}


def race(calls: list[Callable[[], object]]) -> str:
    """Each call's best time in milliseconds. They take turns, so that all meet the same noise."""
    best = [float("inf")] * len(calls)
    for _ in range(3):
        for i, call in enumerate(calls):
            end = time.perf_counter() + 0.05
            while (start := time.perf_counter()) < end:
                call()
                best[i] = min(best[i], time.perf_counter() - start)
    return " / ".join(f"{seconds * 1e3:.3g}" for seconds in best)


def gaussian_process(library: Any, n: int) -> Callable[[], object]:
    """The gradient of the marginal likelihood, which alternates kernels with LAPACK."""
    X, y, noise = library.randn(n, 8), library.randn(n, 1), 0.1 * library.eye(n)
    scales = library.ones(8, requires_grad=True)

    def step() -> object:
        Z = X * scales
        squares = (Z * Z).sum(1)
        L = library.linalg.cholesky((Z @ Z.T - (squares[:, None] + squares) / 2).exp() + noise)
        loss = (y * y.cholesky_solve(L)).sum() / 2 + L.diagonal().log().sum()
        return library.autograd.grad(loss, scales)

    return step


def main() -> None:
    for library in LIBRARIES if sys.argv[1:] else ():
        library.set_num_threads(int(sys.argv[1]))
    print("ms, tinydnn / PyTorch", *SHAPES, sep=" | ")
    rng = np.random.default_rng(0)
    for name, op in OPS.items():
        row = []
        for shape in SHAPES:
            x, n = rng.standard_normal(shape, np.float32), shape[-1]
            A = x @ x.swapaxes(-1, -2) / n + np.eye(n, dtype=np.float32)
            operands = [
                (each.linalg, each.tensor(A), each.tensor(x[..., :3])) for each in LIBRARIES
            ]
            row.append(race([functools.partial(op, *each) for each in operands]))
        print(name, *row, sep=" | ")
    for n in 50, 300, 1500:
        print(f"Gaussian process, n = {n}:", race([gaussian_process(x, n) for x in LIBRARIES]))


if __name__ == "__main__":
    main()
