"""Time oneDNN's primitives beside our loops, on both sides of csrc/core/thresholds.h.

A ratio above 1 means that the primitive is faster. A choice that loses over a fifth is marked.
"""

from __future__ import annotations

import argparse
import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial

from ops import seconds

import tinydnn
from tinydnn import _core, nn, randn
from tinydnn.nn import functional as F

Work = Iterator[tuple[str, Callable[[], object]]]
TURNS, TOLERATED = 11, 1.2
COUNTS = (2048, 16_384, 131_072, 2_097_152)


def _backward(output: tinydnn.Tensor, *inputs: tinydnn.Tensor) -> Callable[[], object]:
    seed = tinydnn.ones_like(output)
    return lambda: tinydnn.autograd.grad(output, inputs, seed, retain_graph=True)


def activations() -> Work:
    for formula in _core.formulas():
        if formula.is_activation and formula.gradient:
            constants = (1.0, 20.0)[: formula.parameter_count]
            for name, inputs in ((formula.name, 1), (formula.gradient.name, 2)):
                for count in COUNTS:
                    arguments = (*(randn(count)._array for _ in range(inputs)), *constants)
                    yield f"{name} {count}", partial(getattr(_core, name), *arguments)


def elementwise() -> Work:
    for count in COUNTS[1:]:
        for row in (16, 64, 1024):
            x = randn(count // row, row, requires_grad=True)
            shape, y = f"{count // row} x {row}", x.detach()
            yield f"add a row {shape}", partial(tinydnn.add, y, randn(row))
            yield f"sum of rows {shape}", partial(y.sum, 1)
            yield f"its gradient {shape}", _backward(x.sum(1), x)
            yield f"cat {shape}", partial(tinydnn.cat, [y, y], 1)
            yield f"make dense {shape}", y[:, : row // 2].contiguous
        yield f"mul {count}", partial(tinydnn.mul, randn(count), randn(count))


def products() -> Work:
    sizes = [(n, n, n) for n in (32, 64, 128, 256, 512, 1024)]
    for m, k, n in [*sizes, (128, 784, 256), (2048, 128, 512), (2048, 512, 128), (16, 1024, 1024)]:
        shape = f"{m} x {k} x {n}"
        yield f"a @ b {shape}", partial(tinydnn.mm, randn(m, k), randn(k, n))
        yield f"a @ b.T {shape}", partial(tinydnn.mm, randn(m, k), randn(n, k).T)
        yield f"a.T @ b {shape}", partial(tinydnn.mm, randn(k, m).T, randn(k, n))
        if m * k * n <= 1 << 21:
            yield (
                f"bf16 {shape}",
                partial(tinydnn.mm, randn(m, k).bfloat16(), randn(k, n).bfloat16()),
            )


def _step(layer: nn.Module, x: tinydnn.Tensor) -> None:
    output = layer(x)
    (output[0] if isinstance(output, tuple) else output).sum().backward()


def layers() -> Work:
    for shape in ((8, 16, 8, 8), (32, 32, 16, 16), (32, 24, 16, 16), (64, 64, 32, 32)):
        x = randn(shape).contiguous(memory_format=tinydnn.channels_last).requires_grad_()
        norm = partial(F.batch_norm, x, None, None, training=True)
        yield f"batch norm {shape}", norm
        yield f"its gradient {shape}", _backward(norm(), x)
    for batch, hidden in ((1, 16), (8, 16), (1, 128), (16, 32), (32, 128), (64, 512)):
        lstm = nn.LSTM(hidden, hidden)
        yield f"LSTM of {hidden}, batch {batch}", partial(_step, lstm, randn(20, batch, hidden))


def _plans(run: Callable[[], object], preference: _core.Preference) -> set[str]:
    _core.set_preference(preference)
    _core.set_profiling(True)
    run()
    _core.set_profiling(False)
    return {event.implementation for event in _core.take_events()}


def _timed(run: Callable[[], object], preference: _core.Preference) -> float:
    _core.set_preference(preference)
    return seconds(run)


FAMILIES = {each.__name__: each for each in (activations, elementwise, products, layers)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help=f"picks among {', '.join(FAMILIES)}")
    pattern = parser.parse_args().pattern
    tinydnn.show_config()
    sides = (_core.Preference.onednn, _core.Preference.loop)
    print("\n| work | oneDNN, µs | loop, µs | ratio | chosen |\n|---|--:|--:|--:|---|")
    for family in filter(re.compile(pattern).search, FAMILIES):
        for name, run in FAMILIES[family]():
            plans = [_plans(run, side) for side in sides]
            if plans[0] == plans[1]:  # only one of them can do it
                continue
            takes_loop = not _plans(run, _core.Preference.faster) & (plans[0] - plans[1])
            turns = [[_timed(run, side) for side in sides] for _ in range(TURNS)]
            primitive, loop = (statistics.median(each) * 1e6 for each in zip(*turns, strict=True))
            ratio = statistics.median(b / a for a, b in turns)
            loses = (ratio if takes_loop else 1 / ratio) > TOLERATED
            chosen = ("loop" if takes_loop else "oneDNN") + ", slower" * loses
            print(
                f"| {name} | {primitive:,.1f} | {loop:,.1f} | {ratio:.2f} | {chosen} |", flush=True
            )


if __name__ == "__main__":
    main()
