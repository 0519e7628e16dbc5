"""Epochs through a DataLoader with and without workers, beside PyTorch's.

Each library runs in a process of its own. A time is the least of its epochs, and includes starting
the workers.
"""

from __future__ import annotations

import argparse
import io
import os
import subprocess
import sys
import time
from importlib import import_module
from typing import Any

import numpy as np
from PIL import Image

EPOCHS = 3
CASES = (
    "TensorDataset, 20,000 rows",
    "a class that indexes two tensors",
    "decoding 512 JPEGs to 224 by 224",
    "the same while training a small CNN",
)


class Rows:
    def __init__(self, x: Any, y: Any) -> None:
        self.x, self.y = x, y

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.x[index], self.y[index]


class Photos:
    def __init__(self, torch: Any) -> None:
        coarse = np.random.default_rng(0).integers(256, size=(45, 60, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((500, 375)).save(file := io.BytesIO(), "JPEG", quality=90)
        self.torch, self.jpeg = torch, file.getvalue()

    def __len__(self) -> int:
        return 512

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = Image.open(io.BytesIO(self.jpeg)).resize((224, 224), Image.Resampling.BILINEAR)
        return self.torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous() / 255, index % 2


def measure(library: str, workers: int) -> None:
    """Print each case's milliseconds for an epoch."""
    torch, data = import_module(library), import_module(f"{library}.utils.data")
    nn, table = torch.nn, (torch.randn(20_000, 64), torch.zeros(20_000).long())
    layers = [nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    datasets = data.TensorDataset(*table), Rows(*table), Photos(torch), Photos(torch)
    for case, dataset in zip(CASES, datasets, strict=True):
        times = []
        for _ in range(EPOCHS):
            start = time.perf_counter()
            for x, y in data.DataLoader(dataset, 32, shuffle=True, num_workers=workers):
                if "training" in case:
                    optimizer.zero_grad()
                    nn.functional.cross_entropy(model(x), y).backward()
                    optimizer.step()
            times.append(time.perf_counter() - start)
        print(min(times) * 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=min(len(os.sched_getaffinity(0)), 8))
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(args.measure, args.workers)
    runs = [(library, count) for library in ("tinydnn", "torch") for count in (0, args.workers)]
    commands = [[sys.executable, __file__, f"--measure={a}", f"--workers={b}"] for a, b in runs]
    columns = [subprocess.check_output(command).split() for command in commands]
    print("| ms an epoch |", " | ".join(f"{a}, {b} workers" for a, b in runs), "|")
    print("|---|--:|--:|--:|--:|")
    for case, *times in zip(CASES, *columns, strict=True):
        print(f"| {case} |", " | ".join(f"{float(each):,.0f}" for each in times), "|")


if __name__ == "__main__":
    main()
