"""Common ops on 8 by 8 tensors that require gradients, beside PyTorch: the cost of the tape.

The libraries take short turns in one process. A time is the median of the turns, and a ratio is the
median of each turn's ratio.
"""

from __future__ import annotations

import statistics
import timeit
from importlib import import_module
from typing import Any

TURNS, CALLS = 21, 1000
OPS = [
    "x + y", "x - y", "x * y", "x / y", "x * 2.0", "1 - x", "-x", "x ** 2", "x @ y", "x.relu()",
    "lib.tanh(x)", "x.sigmoid()", "x.exp()", "F.relu(x)", "F.gelu(x)", "F.softmax(x, -1)",
    "x.sum()", "x.sum(1)", "x.mean()", "x.view(64)", "x.reshape(4, -1)", "x.flatten()", "x.t()",
    "x.T", "x.transpose(0, 1)", "x.permute(1, 0)", "x.unsqueeze(0)", "x[0]", "x[:, 2:5]",
    "x[..., None]", "lib.cat([x, y])", "lib.cat([x, y], dim=1)", "lib.stack([x, y])",
    "x.chunk(2)", "linear(x)",
]  # fmt: skip


def names(lib: Any) -> dict[str, Any]:
    x, y = (lib.randn(8, 8, requires_grad=True) for _ in range(2))
    return {"lib": lib, "F": lib.nn.functional, "x": x, "y": y, "linear": lib.nn.Linear(8, 8)}


def main() -> None:
    scopes = [names(import_module(name)) for name in ("tinydnn", "torch")]
    print("| op | tinydnn, µs | PyTorch, µs | times faster |\n|---|--:|--:|--:|")
    ratios = []
    for op in OPS:
        timers = [timeit.Timer(op, "import gc; gc.enable()", globals=scope) for scope in scopes]
        turns = [[timer.timeit(CALLS) / CALLS * 1e6 for timer in timers] for _ in range(TURNS)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        ratios.append(statistics.median(peer / own for own, peer in turns))
        print(f"| `{op}` | {ours:.2f} | {theirs:.2f} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
