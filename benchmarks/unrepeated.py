"""Training loops whose shapes or graphs never come back, where replay can only cost time."""

from __future__ import annotations

import itertools
import random
from typing import Any

from training_loops import Iteration
from workloads import _labels, _normal, _seeded


def new_shapes(lib: Any, width: int = 32) -> Iteration:
    """Each batch has another shape, and layers of one size see it just often enough to record."""
    nn = lib.nn
    layers = [m for _ in range(3) for m in (nn.Linear(width, width), nn.LayerNorm(width))]
    model = _seeded(lib, nn.Sequential(*layers, nn.Linear(width, 5)))
    optimizer = lib.optim.Adam(model.parameters(), lr=1e-5)
    x, y = _normal(lib, 400, 40, width), _labels(lib, 5, 400)
    shapes = [(rows, length) for rows in range(1, 400) for length in range(1, 600 // rows + 1)]
    random.Random(0).shuffle(shapes)
    coming = itertools.cycle(shape for shape in shapes if shape[1] <= 40)

    def iteration() -> Any:
        rows, length = next(coming)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x[:rows, :length]).mean(1), y[:rows])
        loss.backward()
        optimizer.step()
        return loss.item()

    return iteration


def new_graphs(lib: Any, width: int = 32) -> Iteration:
    """A recursive network over a new tree each time, with a new number in every node."""
    join = _seeded(lib, lib.nn.Linear(2 * width, width))
    words, rng = _normal(lib, 100, width), random.Random(0)
    optimizer = lib.optim.SGD(join.parameters(), lr=1e-5)

    def tree(leaves: int) -> Any:
        if leaves == 1:
            return words[rng.randrange(100)]
        left = rng.randrange(1, leaves)
        return join(lib.cat([tree(left), tree(leaves - left)])).tanh() * rng.uniform(0.5, 1)

    def iteration() -> Any:
        optimizer.zero_grad()
        loss = tree(rng.randrange(10, 40)).square().mean()
        loss.backward()
        optimizer.step()
        return loss.item()

    return iteration


LOOPS = new_shapes, new_graphs
