"""Epochs of images through a DataLoader in one process, beside torchvision.

torchvision needs a PyTorch build of its own, so name a Python that has it with --peer. The
libraries take turns, and a time is the least of a library's epochs. The files are made up here.
"""

from __future__ import annotations

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

ROUNDS = 3
CASES = {
    "MNIST: ToTensor, Normalize": "datasets.MNIST(root, transform=tail(1))",
    "MNIST: Resize, ToTensor, Normalize": "datasets.MNIST(root, transform=tail(1, T.Resize(32)))",
    "MNIST: a lambda first, so one by one": "datasets.MNIST(root, transform=tail(1, lambda x: x))",
    "CIFAR: RandomCrop, flip, ToTensor, Normalize": "cifar(tail(3, T.RandomCrop(32, 4), flip))",
    "CIFAR: the same one by one": "cifar(tail(3, lambda x: x, T.RandomCrop(32, 4), flip))",
    "JPEG, 500 by 375: RandomResizedCrop, flip, ToTensor, Normalize": (
        "datasets.ImageFolder(root / 'photos', tail(3, T.RandomResizedCrop(224), flip))"
    ),
}


def write_files(root: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for folder in ("MNIST/raw", "cifar-10-batches-py", "photos/all"):
        (root / folder).mkdir(parents=True)
    for name, shape in (("images-idx3", (count, 28, 28)), ("labels-idx1", (count,))):
        header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
        for part in ("train", "t10k"):
            data = random.integers(256, size=shape, dtype=np.uint8).tobytes()
            (root / f"MNIST/raw/{part}-{name}-ubyte").write_bytes(header + data)
    pixels = random.integers(256, size=(count // 4, 3072), dtype=np.uint8)
    contents = {"data": pixels, "labels": [0] * len(pixels), "names": ["all"]}
    (root / "cifar-10-batches-py/all").write_bytes(pickle.dumps(contents, 4))
    for number in range(count // 100):
        coarse = Image.fromarray(random.integers(256, size=(45, 60, 3), dtype=np.uint8))
        coarse.resize((500, 375)).save(root / f"photos/all/{number}.jpg", quality=90)


def serve(library: str, root: Path) -> None:
    """For each case named on the input, print an epoch's microseconds for each image."""
    vision = import_module("tinydnn.vision" if library == "tinydnn" else "torchvision")
    loader, T = import_module(f"{library}.utils.data").DataLoader, vision.transforms

    def tail(channels: int, *first: Any) -> Any:
        return T.Compose([*first, T.ToTensor(), T.Normalize([0.5] * channels, [0.3] * channels)])

    def cifar(transform: Any) -> Any:
        meta = {"filename": "all", "key": "names", "md5": None}
        files = {"train_list": [["all", None]], "test_list": [], "meta": meta}
        return type("CIFAR", (vision.datasets.CIFAR10,), files)(root, transform=transform)

    names = {"datasets": vision.datasets, "flip": T.RandomHorizontalFlip(), **locals()}
    for line in sys.stdin:
        dataset = eval(CASES[line.strip()], names)
        start = time.perf_counter()
        count = sum(len(images) for images, _ in loader(dataset, batch_size=64, shuffle=True))
        print((time.perf_counter() - start) / count * 1e6, flush=True)


def ask(process: Any, case: str) -> float:
    print(case, file=process.stdin, flush=True)
    return float(process.stdout.readline() or sys.exit(f"{process.args[0]} could not run {case}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a Python that has torchvision")
    parser.add_argument("--images", type=int, default=60_000, help="of MNIST; the rest have fewer")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.serve[0], Path(args.serve[1]))
    with tempfile.TemporaryDirectory() as root:
        write_files(Path(root), args.images)
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes = [
            subprocess.Popen([python, __file__, "--serve", library, root], **pipes)
            for library, python in (("tinydnn", sys.executable), ("torch", args.peer))
            if python
        ]
        print("| pipeline | tinydnn, µs an image | torchvision | times faster |\n|---|--:|--:|--:|")
        for case in CASES:
            rounds = [[ask(process, case) for process in processes] for _ in range(ROUNDS)]
            ours, *peer = np.min(rounds, 0)
            beside = f"{peer[0]:,.1f} | {peer[0] / ours:.1f}" if peer else "|"
            print(f"| {case} | {ours:,.1f} | {beside} |", flush=True)
        for process in processes:
            process.communicate()


if __name__ == "__main__":
    main()
